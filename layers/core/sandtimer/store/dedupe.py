"""What each dedupe key stands for."""

from contextlib import suppress
from dataclasses import dataclass

from pynamodb.attributes import BooleanAttribute, JSONAttribute, NumberAttribute, UnicodeAttribute

from sandtimer.store import keys
from sandtimer.store.connection import ConditionFailed
from sandtimer.store.message import Address
from sandtimer.store.schema import QueueItem, ttl_after
from sandtimer.store.table import Key, Table
from sandtimer.store.topics import Topic


@dataclass(frozen=True)
class DedupePointer:
    address: Address
    until_ms: int
    token: str  # Tells the call that made the pointer from its repeats.
    verified: bool = False  # The message is stored, and readers will meet it.


class DedupeItem(QueueItem):
    address = JSONAttribute()
    until_ms = NumberAttribute()
    token = UnicodeAttribute()
    verified = BooleanAttribute()


class DedupePointers:
    def __init__(self, table: Table) -> None:
        self._table = table

    def get(self, topic: Topic, dedupe_key: str) -> DedupePointer | None:
        item = self._table.get(DedupeItem, *_key(topic, dedupe_key))
        return DedupePointer(Address(*item.address), int(item.until_ms), item.token, item.verified) if item else None

    def swap(self, topic: Topic, dedupe_key: str, pointer: DedupePointer, old: DedupePointer | None) -> bool:
        item = DedupeItem(*_key(topic, dedupe_key), ttl=ttl_after(pointer.until_ms), **vars(pointer))
        return self._table.swap(item, DedupeItem.token, old.token if old else None)

    def mark_verified(self, topic: Topic, dedupe_key: str, pointer: DedupePointer) -> None:
        with suppress(ConditionFailed):  # The key has run out and now stands for another message.
            unchanged = DedupeItem.token == pointer.token
            actions = [DedupeItem.verified.set(True), DedupeItem.address.set(pointer.address)]
            self._table.change(*_key(topic, dedupe_key), actions, unchanged)


def _key(topic: Topic, dedupe_key: str) -> Key:
    return keys.dedupe(topic.uid, dedupe_key), dedupe_key
