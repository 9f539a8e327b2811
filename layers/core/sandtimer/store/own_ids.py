"""Where the first message under each of the producers' own ids went, and when it expires.

This is kept for as long as the topic is. Once a message is gone its id is refused as too old, but retention can be
raised at any time, and a repeat of the id would then pass for a new message.
"""

from typing import NamedTuple

from pynamodb.attributes import JSONAttribute

from sandtimer.store import keys
from sandtimer.store.schema import QueueItem
from sandtimer.store.table import Table
from sandtimer.store.topics import Topic


class Use(NamedTuple):
    """The first use of an id in one partition."""

    partition: int
    expires_ms: int
    # None if the producer named the partition. The key itself is the user's data, and goes with the message.
    key_checksum: int | None


class OwnIdItem(QueueItem):
    uses = JSONAttribute(attr_name="u")


class OwnIds:
    def __init__(self, table: Table) -> None:
        self._table = table

    def uses(self, topic: Topic, id: str) -> list[Use]:
        item = self._table.get(OwnIdItem, keys.own_id(topic.uid, id), id)
        return [Use(*use) for use in item.uses] if item else []

    def add(self, topic: Topic, id: str, use: Use, known: list[Use]) -> bool:
        """Whether the use is known to have been added. It is not if the id has others than those `known`."""
        unchanged = OwnIdItem.uses == known if known else OwnIdItem.pk.does_not_exist()
        return self._table.put_if(OwnIdItem(keys.own_id(topic.uid, id), id, uses=[*known, use]), unchanged)
