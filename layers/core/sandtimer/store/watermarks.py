"""Each partition's watermark: an id that only rises, and that no reader has read beyond."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pynamodb.attributes import BooleanAttribute, UnicodeAttribute

from sandtimer.store import keys
from sandtimer.store.connection import ConditionFailed
from sandtimer.store.schema import QueueItem
from sandtimer.store.table import Key, Table
from sandtimer.store.topics import Topic


@dataclass(frozen=True)
class Watermark:
    """One reading of a watermark. An old reading stays true: the watermark is at least that high.

    No message up to `id` is cancelled above `cancels_through`, so readers need not look for tombstones there.
    """

    id: str = ""
    cancels_through: str = ""
    watch: str | None = None  # Set by an idle consumer: the next writer must notify the partition.
    closed: bool = False  # The topic has been deleted.


class WatermarkItem(QueueItem):
    id = UnicodeAttribute(null=True)
    cancels_through = UnicodeAttribute(null=True)
    watch = UnicodeAttribute(null=True)
    closed = BooleanAttribute(null=True)


class Watermarks:
    def __init__(self, table: Table) -> None:
        self._table = table

    def read(self, topic: Topic, partitions: Iterable[int]) -> dict[int, Watermark]:
        """Strongly consistent: a stale watermark would tell a writer that nobody has passed its message."""
        wanted = {partition: _key(topic, partition) for partition in partitions}
        if len(wanted) == 1:
            return {partition: _watermark(self._table.get(WatermarkItem, *key)) for partition, key in wanted.items()}
        found = self._table.get_many(WatermarkItem, wanted.values())
        return {partition: _watermark(found.get(key)) for partition, key in wanted.items()}

    def raise_to(self, topic: Topic, partition: int, id: str) -> Watermark:
        return self._raise(topic, partition, WatermarkItem.id, id)

    def note_cancel(self, topic: Topic, partition: int, id: str) -> Watermark:
        """Make every reader that has yet to pass `id` look for its tombstone, and return the watermark as of then."""
        return self._raise(topic, partition, WatermarkItem.cancels_through, id)

    def watch(self, topic: Topic, partition: int) -> None:
        token = self._table.runtime.token()
        self._table.change(*_key(topic, partition), [WatermarkItem.watch.set(token)])

    def unwatch(self, topic: Topic, partition: int, watch: str) -> None:
        with suppress(ConditionFailed):  # Another consumer has begun to watch since we notified.
            unchanged = WatermarkItem.watch == watch
            self._table.change(*_key(topic, partition), [WatermarkItem.watch.remove()], unchanged)

    def close(self, topic: Topic) -> None:
        closed = (WatermarkItem(*_key(topic, partition), closed=True) for partition in range(topic.partitions))
        self._table.put_many(closed)

    def _raise(self, topic: Topic, partition: int, attribute: UnicodeAttribute, id: str) -> Watermark:
        lower = attribute.does_not_exist() | (attribute < id)
        try:
            return _watermark(self._table.update(WatermarkItem, *_key(topic, partition), [attribute.set(id)], lower))
        except ConditionFailed:
            return self.read(topic, [partition])[partition]


def _key(topic: Topic, partition: int) -> Key:
    return keys.watermark(topic.uid, partition), "seal"


def _watermark(item: WatermarkItem | None) -> Watermark:
    return Watermark(item.id or "", item.cancels_through or "", item.watch, bool(item.closed)) if item else Watermark()
