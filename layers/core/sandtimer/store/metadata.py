"""What the items of topics and groups share: a format, a version, and deletion in two steps."""

from pynamodb.attributes import BooleanAttribute, NumberAttribute, UnicodeAttribute

from sandtimer.store import keys
from sandtimer.store.schema import QueueItem, ttl_after
from sandtimer.store.table import Table

# How long a deleted topic or group keeps its item: far longer than a write that timed out can take to land.
_GONE_MS = 86_400_000


class MetadataItem(QueueItem):
    format = NumberAttribute()
    uid = UnicodeAttribute(attr_name="incarnation")
    secret = UnicodeAttribute()
    created_ms = NumberAttribute()
    deleting = BooleanAttribute()
    gone = BooleanAttribute()
    version = UnicodeAttribute()

    def swap(self, table: Table, old_version: str | None) -> bool:
        """Store this item unless the stored one has left `old_version`. With none, it must be new.

        After False, the caller may refuse the request because of the rival's settings, so it must have changed nothing.
        """
        if self.gone:
            self.ttl = ttl_after(table.runtime.now_ms() + _GONE_MS)
        elif self.deleting:  # Listed as garbage in the same write, in case the delete dies here.
            self.due_pk, self.due_ms = keys.TRASH, table.runtime.now_ms()
        return table.swap(self, MetadataItem.version, old_version, sure=True)
