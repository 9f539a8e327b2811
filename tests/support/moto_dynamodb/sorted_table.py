"""A moto table that keeps its keys in order, so that a Query costs what it returns.

moto's own table sorts all of its items for each Query, which makes a queue of any length crawl.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from moto.dynamodb.exceptions import MockValidationException
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.dynamodb.models.table import Table

_PAGE_BYTES = 1024 * 1024
_Key = tuple[Any, Any]
# The range key of the table or index, then the item's own key.
_Entry = tuple[Any, _Key]


class _Order:
    """The items of the table or of one index: for each hash key, a sorted list."""

    def __init__(self, schema: list[dict[str, str]]) -> None:
        names = {key["KeyType"]: key["AttributeName"] for key in schema}
        self.hash_name, self.range_name = names["HASH"], names["RANGE"]
        self._lists: dict[Any, list[_Entry]] = defaultdict(list)
        self._places: dict[_Key, tuple[Any, _Entry]] = {}

    def place(self, key: _Key, item: Item | None) -> None:
        """Move the key to where the item now belongs, which is nowhere if it is gone or lacks our attributes."""
        if old := self._places.pop(key, None):
            entries = self._lists[old[0]]
            del entries[bisect_left(entries, old[1])]
        if item is not None and self.hash_name in item.attrs and self.range_name in item.attrs:
            hash_value, entry = item.attrs[self.hash_name].cast_value, (item.attrs[self.range_name].cast_value, key)
            self._places[key] = hash_value, entry
            insort(self._lists[hash_value], entry)

    def keys(
        self, hash_value: Any, comparison: str | None, bounds: list[Any], after: _Entry | None, forward: bool
    ) -> Iterator[_Key]:
        entries = self._lists.get(hash_value, [])
        low, high = _span(entries, comparison, bounds)
        if after and forward:
            low = max(low, bisect_right(entries, after))
        elif after:
            high = min(high, bisect_left(entries, after))
        return (entries[at][1] for at in (range(low, high) if forward else range(high - 1, low - 1, -1)))


def _span(entries: list[_Entry], comparison: str | None, bounds: list[Any]) -> tuple[int, int]:
    if comparison is None:
        return 0, len(entries)
    if comparison == "BEGINS_WITH":
        first = bisect_left(entries, bounds[0], key=itemgetter(0))
        return first, bisect_right(entries, bounds[0], key=lambda entry: entry[0][: len(bounds[0])])
    if bounds[0] > bounds[-1]:
        raise MockValidationException("The BETWEEN operator requires upper bound to be at least the lower bound")
    first = bisect_left(entries, bounds[0], key=itemgetter(0))
    end = bisect_right(entries, bounds[-1], key=itemgetter(0))
    spans = {"<": (0, first), "<=": (0, end), ">": (end, len(entries)), ">=": (first, len(entries))}
    return {**spans, "=": (first, end), "BETWEEN": (first, end)}[comparison]


class SortedTable(Table):
    """For tables and indexes that have both a hash key and a range key."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._by_key: dict[_Key, Item] = {}
        self._orders: dict[str | None, _Order] = {None: _Order(self.schema)}
        self._orders |= {index.name: _Order(index.schema) for index in self.all_indexes()}
        self.instances_tracked.clear()  # type: ignore[attr-defined]

    def put_item(self, *args: Any, **kwargs: Any) -> Item:
        item = super().put_item(*args, **kwargs)
        self.reorder(item.hash_key, item.range_key)
        return item

    def delete_item(self, hash_key: DynamoType, range_key: DynamoType | None) -> Item | None:
        item = super().delete_item(hash_key, range_key)
        self.reorder(hash_key, range_key)
        return item

    def reorder(self, hash_key: DynamoType, range_key: DynamoType | None) -> None:
        assert range_key is not None
        key, item = (hash_key.cast_value, range_key.cast_value), self.get_item(hash_key, range_key)
        if item is None:
            self._by_key.pop(key, None)
        else:
            self._by_key[key] = item
        for order in self._orders.values():
            order.place(key, item)

    def query(  # type: ignore[override]
        self,
        hash_key: DynamoType,
        range_comparison: str | None,
        range_objs: list[DynamoType],
        limit: int | None,
        exclusive_start_key: dict[str, Any] | None,
        scan_index_forward: bool,
        projection_expressions: list[list[str]] | None,
        index_name: str | None,
        consistent_read: bool,
        filter_expression: Any,
        **_: Any,
    ) -> tuple[list[Item], int, dict[str, Any] | None]:
        if index_name and consistent_read:
            raise MockValidationException("Consistent reads are not supported on global secondary indexes")
        order, after = self._orders[index_name], None
        if exclusive_start_key:
            start = {name: DynamoType(value).cast_value for name, value in exclusive_start_key.items()}
            after = start[order.range_name], (start[self.hash_key_attr], start[str(self.range_key_attr)])
        bounds = [bound.cast_value for bound in range_objs]
        read, size, last = [], 0, None
        for key in order.keys(hash_key.cast_value, range_comparison, bounds, after, scan_index_forward):
            item = self._by_key[key]
            read.append(self.get_index(index_name).project(item) if index_name else item)
            size += read[-1].size()
            # Like DynamoDB, a full page does not look whether anything follows.
            if len(read) == limit or size >= _PAGE_BYTES:
                last = self._get_last_evaluated_key(item, index_name)
                break
        found = [item for item in read if filter_expression.expr(item)]
        if projection_expressions:
            found = [_project(item, projection_expressions) for item in found]
        return found, len(read), last


def _project(item: Item, paths: list[list[str]]) -> Item:
    if any(len(path) > 1 or "[" in path[0] for path in paths):
        return item.project(paths)
    projected = Item(item.hash_key, item.range_key, {})
    dict.update(projected.attrs, {name: item.attrs[name] for (name,) in paths if name in item.attrs})
    return projected


class SortedBackend(DynamoDBBackend):
    def create_table(self, name: str, *args: Any, **definition: Any) -> Table:
        super().create_table(name, *args, **definition)
        table = SortedTable(name, self.account_id, self.region_name, *args, **definition)  # type: ignore[abstract]
        self.tables[name] = table
        return table

    def update_item(self, table_name: str, key: dict[str, dict[str, Any]], *args: Any, **kwargs: Any) -> Item:
        item = super().update_item(table_name, key, *args, **kwargs)
        table = self.get_table(table_name)
        assert isinstance(table, SortedTable)
        table.reorder(item.hash_key, item.range_key)
        return item
