"""Going through every group, as only a local server can afford to."""

from collections.abc import Iterator
from functools import partial

from sandtimer.queue import Queue
from sandtimer.queue.consume import offsets
from sandtimer.queue.paging import every
from sandtimer.store.claims import Claim
from sandtimer.store.groups import Group
from sandtimer.store.topics import Topic


def all_groups(queue: Queue) -> Iterator[tuple[Topic, Group]]:
    for topic in every(queue.topics.listing):
        yield from ((topic, group) for group in every(partial(queue.groups.listing, topic)))


def open_claims(queue: Queue, topic: Topic, group: Group) -> Iterator[Claim]:
    """The group's records that have a message in flight. Of very many, the first few hundred in each partition."""
    for partition in range(topic.partitions):
        yield from offsets.in_flight(queue.context.store, group, partition).unsettled
