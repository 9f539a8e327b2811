"""Each topic's notification counters: one small item that changes when a watched partition gets work."""

from collections.abc import Collection

from pynamodb.expressions.operand import Path

from sandtimer.chunks import chunked
from sandtimer.store import keys
from sandtimer.store.table import Table
from sandtimer.store.topics import Topic

# Keeps an update inside DynamoDB's 4 KB for an expression.
_COUNTERS_AT_ONCE = 128


class NotificationCounters:
    """The item has a counter for each partition, named p0, p1 and so on."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def counts(self, topic: Topic, *, consistent: bool) -> dict[int, int]:
        """How often each partition has been notified."""
        raw = self._table.get_raw(keys.notifications(topic.uid), "bell", consistent=consistent) or {}
        return {int(name[1:]): int(value["N"]) for name, value in raw.items() if name[1:].isdigit()}

    def notify(self, topic: Topic, partitions: Collection[int]) -> None:
        """A retry may count twice, which does no harm."""
        for some in chunked(partitions, _COUNTERS_AT_ONCE):
            actions = [Path([f"p{partition}"]).add(1) for partition in some]
            self._table.change(keys.notifications(topic.uid), "bell", actions)
