"""A table's keys and global indexes, and what makes an item fit for them. A subclass stores the items."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from operator import itemgetter
from typing import Any, NamedTuple

from sandtimer.local.dynamodb.values import Attributes, Refused, Value, ordinal, stored, stored_item, text_bytes

ITEM_BYTES = 400 * 1024
_KEY_BYTES = (2048, 1024)

Key = tuple[Any, ...]  # A partition value and a sort value, which is 0 where there is no sort key.


class Row(NamedTuple):
    item: Attributes
    size: int


class KeyRange(NamedTuple):
    """What a query reads."""

    partition: Any
    comparison: str | None  # Of the sort value with `bounds`.
    bounds: list[Any]
    forward: bool
    after: tuple[Any, Key] | None = None  # The sort value and table key that the last page ended on.


class Order:
    """The key of the table itself, or of one of its indexes."""

    def __init__(self, key_schema: list[dict[str, str]], types: dict[str, str]) -> None:
        self.names = [key["AttributeName"] for key in sorted(key_schema, key=itemgetter("KeyType"))]
        self.types = [types[name] for name in self.names]
        self.projected: set[str] | None = None

    def key_value(self, position: int, value: Value) -> Any:
        """The ordinal of one part of a key, once it is known to be fit for that."""
        if self.types[position] not in value:
            raise Refused(f"the key attribute {self.names[position]} must be of type {self.types[position]}")
        text = value.get("S")
        if not 0 < (text_bytes(text) if isinstance(text, str) else stored(value)[1]) <= _KEY_BYTES[position]:
            raise Refused(f"the key attribute {self.names[position]} must have 1 to {_KEY_BYTES[position]} bytes")
        return text or ordinal(value)

    def checked_key(self, item: Attributes) -> Key | None:
        """None if the item lacks a part of this key."""
        parts = [self.key_value(position, item[name]) for position, name in enumerate(self.names) if name in item]
        return (*parts, 0)[:2] if len(parts) == len(self.names) else None

    def place(self, row: Row | None) -> Key | None:
        """As `checked_key`, for a row that has been checked."""
        if row is None or self.names[0] not in row.item or self.names[-1] not in row.item:
            return None
        return (*[ordinal(row.item[name]) for name in self.names], 0)[:2]

    def view(self, row: Row) -> Row:
        """The row as this index holds it."""
        if self.projected is None:
            return row
        return Row(*stored_item({name: value for name, value in row.item.items() if name in self.projected}))


class Table(ABC):
    def __init__(self, definition: dict[str, Any]) -> None:
        self.definition = definition
        types = {each["AttributeName"]: each["AttributeType"] for each in definition["AttributeDefinitions"]}
        self.order = Order(definition["KeySchema"], types)
        self.indexes: dict[str, Order] = {}
        for index in definition.get("GlobalSecondaryIndexes", []):
            order = self.indexes[index["IndexName"]] = Order(index["KeySchema"], types)
            if index["Projection"]["ProjectionType"] != "ALL":
                order.projected = {*self.order.names, *order.names, *index["Projection"].get("NonKeyAttributes", [])}

    @abstractmethod
    def get(self, key: Key) -> Row | None: ...

    @abstractmethod
    def store(self, key: Key, row: Row | None) -> None:
        """Put a row, or with None remove it."""

    @abstractmethod
    def read(self, order: Order, keys: KeyRange) -> Generator[Row, None, None]:
        """The rows in that range, each fetched only when it is asked for."""

    def key(self, attributes: Attributes) -> Key:
        if len(attributes) != len(self.order.names) or (key := self.order.checked_key(attributes)) is None:
            raise Refused("the key does not match the schema")
        return key

    def checked(self, item: Attributes) -> tuple[Key, Row]:
        """The key and row under which an item would be stored."""
        row = Row(*stored_item(item))
        if (key := self.order.checked_key(row.item)) is None:
            raise Refused("the item lacks part of its key")
        if row.size > ITEM_BYTES:
            raise Refused("the item is larger than 400 KB")
        for index in self.indexes.values():
            index.checked_key(row.item)
        return key, row
