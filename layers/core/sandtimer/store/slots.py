"""A slot: one message's place in a claim record. A record stores all of its slots as one compressed attribute."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

# Each ack or nack writes its whole record, at a write unit a kilobyte. Slots of this `weight` stay within one, and
# a batch of 100 from one or two requests still fits.
MAX_WEIGHT = 104
_BYTES_A_WEIGHT = 7
_FORMAT_1_FIELDS = 6  # The later ones are stored only where they are set.


class State(IntEnum):
    OPEN = 0  # Leased, or waiting for a retry.
    DEAD_LETTERING = 1  # Out of attempts, and its dead letter may not be written yet.
    SETTLED = 2
    RELEASED = 3  # Handed back, and its next delivery repeats the attempt. Format 2.


class Slot(NamedTuple):
    """One message in a claim record."""

    id: str
    answer_bytes: int
    attempt: int
    visible_ms: int
    state: State = State.OPEN
    reason: str | None = None  # What this attempt's nack said, or None if it has had none.
    releases: int = 0  # How many of its deliveries spent no attempt. Format 2.
    reason_apart: bool = False  # The nack's reason is an item of its own. Format 2.
    still_suspect: bool = False  # It came isolated, was released, and must come alone again. Format 2.

    @property
    def delivery(self) -> int:
        """Tells this delivery from the ones before it, in the 16 bits that a receipt has for that."""
        return (self.attempt + self.releases) % 65536

    @property
    def in_play(self) -> bool:
        """Its last receipt still works, and it may be delivered again."""
        return self.state in (State.OPEN, State.RELEASED)

    @property
    def suspect(self) -> bool:
        """For a slot that has become visible: its lease ran out, so it may have killed its consumer."""
        return self.still_suspect if self.state is State.RELEASED else self.reason is None and self.attempt > 0

    def leased_at(self, now_ms: int) -> bool:
        """A consumer holds it: it has been handed out, and neither handed back nor kept past its lease."""
        return self.state is State.OPEN and self.reason is None and self.attempt > 0 and self.visible_ms > now_ms

    def leased_again(self, visible_ms: int) -> "Slot":
        released = self.state is State.RELEASED
        attempt, releases = self.attempt + (not released), self.releases + released
        return Slot(self.id, self.answer_bytes, attempt, visible_ms, releases=releases)

    def settle(self) -> "Slot":
        """Just the id is kept, by which a later pointer to the message is known for a repeat."""
        return Slot(self.id, 0, 0, 0, State.SETTLED)


def weight(ids: Sequence[str]) -> int:
    """About how much room these messages take: one each, and two more for each produce request that they came from.

    A request's ids share their worker and random bits, which are these characters, and so compress well.
    """
    return len(ids) + 2 * len({id[10:16] + id[-5:] for id in ids})


def spare_bytes(ids: Sequence[str]) -> int:
    return (MAX_WEIGHT - weight(ids)) * _BYTES_A_WEIGHT


def count_fitting(ids: Sequence[str]) -> int:
    """How many of these, from the first on, go in one record."""
    return bisect_right(range(1, min(len(ids), MAX_WEIGHT) + 1), MAX_WEIGHT, key=lambda count: weight(ids[:count]))


def pack(slots: Iterable[Slot]) -> bytes:
    rows = [slot if any(slot[_FORMAT_1_FIELDS:]) else slot[:_FORMAT_1_FIELDS] for slot in slots]
    return zlib.compress(json.dumps(rows, ensure_ascii=False, separators=(",", ":")).encode())


def unpack(packed: bytes) -> list[Slot]:
    rows = json.loads(zlib.decompress(packed))
    return [Slot(id, size, attempt, visible, State(state), *rest) for id, size, attempt, visible, state, *rest in rows]
