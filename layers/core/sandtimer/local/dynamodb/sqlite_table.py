"""One DynamoDB table as a SQLite table, with a pair of columns for its key and for each index's."""

import base64
import json
import sqlite3
from collections.abc import Generator
from contextlib import closing
from decimal import Decimal
from typing import Any

from sandtimer.local.dynamodb.table import Key, KeyRange, Order, Row, Table
from sandtimer.local.dynamodb.values import ordinal

_TTL_ATTRIBUTE = "ttl"
# No attribute or type has an empty name, so an object with just that name can stand for bytes.
_encode = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=lambda data: {"": base64.b64encode(data).decode()}
).encode
_decode = json.JSONDecoder(object_hook=lambda found: base64.b64decode(found[""]) if "" in found else found).decode


class SqliteTable(Table):
    """SQLite compares text as UTF-8 bytes, as DynamoDB does. Numbers in keys are exact up to 64 bits."""

    def __init__(self, connection: sqlite3.Connection, number: int, definition: dict[str, Any]) -> None:
        super().__init__(definition)
        self._connection = connection
        self._name = name = f"items{number}"
        self._columns = {order: (f"pk{at}", f"sk{at}") for at, order in enumerate([self.order, *self.indexes.values()])}
        columns = ["pk0", "sk0", *(column for index in self.indexes.values() for column in self._columns[index])]
        columns += ["ttl", "size", "item"]
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns[2:])
        self._put = f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))}) ON CONFLICT DO UPDATE SET {changes}"
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(columns)}, UNIQUE (pk0, sk0))")
        for first, *rest in [("ttl",), *((*self._columns[index], "pk0", "sk0") for index in self.indexes.values())]:
            on = f"{name} ({', '.join([first, *rest])}) WHERE {first} IS NOT NULL"
            connection.execute(f"CREATE INDEX IF NOT EXISTS {name}_{first} ON {on}")

    def get(self, key: Key) -> Row | None:
        query = f"SELECT item, size FROM {self._name} WHERE pk0 = ? AND sk0 = ?"
        found = self._connection.execute(query, _bound(*key)).fetchone()
        return Row(_decode(found[0]), found[1]) if found else None

    def store(self, key: Key, row: Row | None) -> None:
        if row is None:
            self._connection.execute(f"DELETE FROM {self._name} WHERE pk0 = ? AND sk0 = ?", _bound(*key))
            return
        places = [part for index in self.indexes.values() for part in index.place(row) or (None, None)]
        ttl = ordinal(row.item[_TTL_ATTRIBUTE]) if "N" in row.item.get(_TTL_ATTRIBUTE, ()) else None
        self._connection.execute(self._put, _bound(*key, *places, ttl, row.size, _encode(row.item)))

    def read(self, order: Order, keys: KeyRange) -> Generator[Row, None, None]:
        pk, sk = self._columns[order]
        sorting = [sk] if order is self.order else [sk, "pk0", "sk0"]
        limits = _limits(keys)
        terms = [(f"{pk} = ?", [keys.partition])]
        if keys.after is not None:
            # It takes the place of the limit on its side. Given both, SQLite may start each page from the limit.
            sign, after = ">" if keys.forward else "<", [keys.after[0], *keys.after[1]][: len(sorting)]
            limits = [(comparison, bound) for comparison, bound in limits if comparison[0] != sign]
            terms.append((f"({', '.join(sorting)}) {sign} ({', '.join('?' * len(after))})", after))
        terms += [(f"{sk} {comparison} ?", [bound]) for comparison, bound in limits]
        where = " AND ".join(term for term, _ in terms)
        by = ", ".join(column if keys.forward else f"{column} DESC" for column in sorting)
        query = f"SELECT item, size FROM {self._name} WHERE {where} ORDER BY {by}"
        with closing(self._connection.execute(query, _bound(*(v for _, values in terms for v in values)))) as found:
            yield from (Row(_decode(item), size) for item, size in found)

    def remove_expired(self, before_s: int, limit: int) -> int:
        expired = f"SELECT rowid FROM {self._name} WHERE ttl < ? LIMIT ?"
        return self._connection.execute(
            f"DELETE FROM {self._name} WHERE rowid IN ({expired})", (before_s, limit)
        ).rowcount


def _limits(keys: KeyRange) -> list[tuple[str, Any]]:
    """The condition on the sort key, as a lower limit, an upper one, both or neither."""
    if keys.comparison == "begins_with":
        raise NotImplementedError("the local DynamoDB has no begins_with in a query: give a range")
    if keys.comparison in ("=", "between"):
        return [(">=", keys.bounds[0]), ("<=", keys.bounds[-1])]
    return [(keys.comparison, keys.bounds[0])] if keys.comparison else []


def _bound(*values: Any) -> list[Any]:
    return [float(value) if type(value) is Decimal else value for value in values]
