"""Taking over the pushes of a server that has stopped."""

from dataclasses import replace

from sandtimer.local.groups import all_groups, open_claims
from sandtimer.queue import Queue


def resume_pushes(queue: Queue) -> None:
    """End the holds and leases of its dispatchers, which would otherwise be waited out for up to 100 seconds.

    This is sound only while nothing else uses the data, so that each of those dispatchers is known to be dead.
    """
    store, now_ms = queue.context.store, queue.runtime.now_ms()
    for topic, group in all_groups(queue):
        if group.push and (wakeup := store.next_wakeups.get(topic.uid, group.name)):
            for claim in open_claims(queue, topic, group):
                if ended := [slot._replace(visible_ms=now_ms) for slot in claim.slots if slot.leased_at(now_ms)]:
                    store.claims.rewrite(group, claim, ended)
            store.next_wakeups.swap(replace(wakeup, wake_ms=now_ms, holder=None, held_until_ms=0, draining=()))
