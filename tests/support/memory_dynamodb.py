"""The local DynamoDB on tables in memory, which are fast enough to simulate on, with a meter of its capacity."""

import threading
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter

from sandtimer.local.dynamodb.operations import Operations
from sandtimer.local.dynamodb.table import Table

_sort_value = itemgetter(0)


@dataclass
class Meter:
    """What the calls so far would be billed. Index writes and failed conditions count."""

    calls: Counter = field(default_factory=Counter)
    read_units: float = 0
    write_units: int = 0

    @property
    def requests(self):
        return self.calls.total()

    def reset(self):
        self.calls.clear()
        self.read_units = self.write_units = 0


class MemoryDynamoDB(Operations):
    """Stands in for a botocore client."""

    def __init__(self):
        super().__init__()
        self.meter = Meter()
        self._lock = threading.Lock()

    def items(self, table_name):
        """Every item of a table in key order, free of charge."""
        with self._lock:
            return [dict(row.item) for _, row in sorted(self.tables[table_name].rows.items())]

    def remove_expired(self, now_ms, attribute="ttl"):
        """Do what TTL does, to every item that expired before `now_ms`. Returns how many went."""
        with self._lock:
            expired = [
                (table, key)
                for table in self.tables.values()
                for key, row in table.rows.items()
                if float(row.item.get(attribute, {}).get("N", "inf")) * 1000 < now_ms
            ]
            for table, key in expired:
                table.store(key, None)
            return len(expired)

    def _make_api_call(self, operation, request):
        with self._lock:
            self.meter.calls[operation] += 1
            return self._call(operation, request)

    def _new_table(self, definition):
        return MemoryTable(definition)

    def _store(self, table, key, row):
        old = table.get(key)
        table.store(key, row)
        self.meter.write_units += _write_units(old, row)
        self.meter.write_units += sum(_index_write_units(index, old, row) for index in table.indexes.values())

    def _bill_read(self, size, request):
        self.meter.read_units += max(1, -(-size // 4096)) * (1 if request.get("ConsistentRead") else 0.5)

    def _bill_refusal(self, row):
        self.meter.write_units += _write_units(row)


def _write_units(*rows):
    return max([1, *[-(-row.size // 1024) for row in rows if row]])


def _index_write_units(index, old, new):
    before, after = index.place(old), index.place(new)
    if before != after:
        return sum(_write_units(index.view(row)) for row, place in ((old, before), (new, after)) if place)
    changed = before and index.view(old) != index.view(new)
    return _write_units(index.view(old), index.view(new)) if changed else 0


class MemoryTable(Table):
    def __init__(self, definition):
        super().__init__(definition)
        self.rows = {}
        # For the table and each index: by partition, a sorted list of (sort value, table key).
        self._entries = {order: {} for order in (self.order, *self.indexes.values())}

    def get(self, key):
        return self.rows.get(key)

    def store(self, key, row):
        old = self.rows.pop(key, None)
        if row:
            self.rows[key] = row
        for order, partitions in self._entries.items():
            _move(partitions, key, order.place(old), order.place(row))

    def read(self, order, keys):
        entries = self._entries[order].get(keys.partition, [])
        start, end = _span(entries, keys.comparison, keys.bounds)
        if keys.after is not None and keys.forward:
            start = bisect_right(entries, keys.after)
        elif keys.after is not None:
            end = bisect_left(entries, keys.after)
        positions = range(start, end) if keys.forward else range(end - 1, start - 1, -1)
        return (self.rows[entries[at][1]] for at in positions)


def _move(partitions, key, old, new):
    if old == new:
        return
    if old:
        entries = partitions[old[0]]
        del entries[bisect_left(entries, (old[1], key))]
        if not entries:
            del partitions[old[0]]
    if new:
        insort(partitions.setdefault(new[0], []), (new[1], key))


def _span(entries, comparison, bounds):
    start, end = 0, len(entries)
    if comparison in ("=", ">=", "between", "begins_with"):
        start = bisect_left(entries, bounds[0], key=_sort_value)
    elif comparison == ">":
        start = bisect_right(entries, bounds[0], key=_sort_value)
    if comparison in ("=", "<=", "between"):
        end = bisect_right(entries, bounds[-1], key=_sort_value)
    elif comparison == "<":
        end = bisect_left(entries, bounds[0], key=_sort_value)
    elif comparison == "begins_with":
        end = bisect_right(entries, bounds[0], key=lambda entry: entry[0][: len(bounds[0])])
    return start, end
