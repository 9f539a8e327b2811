"""The ids that producers have chosen themselves.

They are kept for as long as the topic is. Once a message is gone its id is refused as too old, but retention can be
raised at any time, and a repeat of the id would then pass for a new message.
"""

import json
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from pynamodb.attributes import NumberAttribute

from sandtimer.store import keys
from sandtimer.store.message import Address
from sandtimer.store.schema import QueueItem
from sandtimer.store.table import Table
from sandtimer.store.topics import Topic


class Sent(NamedTuple):
    partition: int
    id: str
    key: str | None


class OwnIdItem(QueueItem):
    expires_ms = NumberAttribute(attr_name="x")
    key_checksum = NumberAttribute(attr_name="k")  # The key itself is the user's data, and goes with the message.


class OwnIds:
    def __init__(self, table: Table) -> None:
        self._table = table

    def record(self, topic: Topic, address: Address, key: str | None) -> Address:
        """The address as the first call with this id gave it: no repeat changes when the message expires."""
        first = [(OwnIdItem.expires_ms, address.expires_ms), (OwnIdItem.key_checksum, _checksum(key))]
        actions = [attribute.set(attribute | value) for attribute, value in first]  # `|` is if_not_exists.
        item = self._table.update(OwnIdItem, keys.own_ids(topic.uid, address.partition), address.id, actions)
        return address._replace(expires_ms=int(item.expires_ms))

    def recorded(self, topic: Topic, candidates: Iterable[Sent]) -> set[Sent]:
        """Those of the candidates that some call has sent."""
        places = {sent: (keys.own_ids(topic.uid, sent.partition), sent.id) for sent in candidates}
        found = self._table.get_many(OwnIdItem, places.values())
        return {sent for sent, at in places.items() if at in found and found[at].key_checksum == _checksum(sent.key)}


def _checksum(key: str | None) -> int:
    return zlib.crc32(json.dumps(key).encode())
