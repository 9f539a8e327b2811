"""Keeping a push group's sends busy: consume as places come free, and ack or nack as sends end."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from sandtimer import limits
from sandtimer.chunks import chunked
from sandtimer.errors import InvalidInput, NotFound, Unavailable
from sandtimer.push.aws_targets import is_fifo
from sandtimer.push.outcome import Outcome
from sandtimer.queue import Queue, Wakeup
from sandtimer.queue.consume.batch import Delivery
from sandtimer.queue.consume.long_poll import ConsumeRequest
from sandtimer.runtime import Countdown
from sandtimer.store.groups import Group, Push
from sandtimer.store.next_wakeups import Draining, NextWakeup

# While sends are in flight and nothing else is due, the queue is polled this often.
_POLL_MS = 250
TICK_MS = 10
# A lease outlasts the send's timeout by this much, so that there is time to record how it ended.
_SETTLE_MS = 15_000


class Sender(Protocol):
    def batch_size(self, push: Push) -> int: ...

    def send(self, group: Group, deliveries: Sequence[Delivery]) -> list[Outcome]: ...


class SendLoop:
    """It uses the calls that any consumer does, so leases, backoff, dead letters, pause and seek are the same."""

    def __init__(self, queue: Queue, sender: Sender, wakeup: Wakeup, held: NextWakeup) -> None:
        self._queue = queue
        self._runtime = queue.runtime
        self._sender = sender
        self._wakeup = wakeup
        self._held = held
        self._inherited = sum(each.sends for each in held.draining)  # Earlier dispatchers' sends that may be in flight.
        self._sending = 0
        self._last_end_ms = 0  # Every send that has been begun is over by then.
        self._ended: deque[list[tuple[Delivery, Outcome]]] = deque()

    @property
    def has_sent(self) -> bool:
        return self._last_end_ms > 0

    def run(self, wait_ms: int, work_left: Countdown) -> None:
        """Wait that long for work, and go on while there is any. When time is up, return even with sends in flight."""
        until_poll = self._runtime.countdown(0)
        while work_left() > 0:
            if self._settle() or until_poll() <= 0:
                began = self._begin_sends(wait_ms)
                if not (self._sending or self._inherited):
                    return
                wait_ms, until_poll = 0, self._runtime.countdown(TICK_MS if began else _POLL_MS)
            if not self._ended:
                self._runtime.sleep_ms(TICK_MS)
        self.drain(within_ms=_POLL_MS)  # Most sends are quick, and then the next dispatcher need not count them.

    def draining(self) -> Draining:
        return Draining(self._held.holder or "", self._sending, self._last_end_ms)

    def drain(self, tell: Callable[[Draining], None] | None = None, within_ms: float = math.inf) -> None:
        """See the sends out, and `tell` how many are left whenever some have ended."""
        time_left = self._runtime.countdown(min(within_ms, self._runtime.remaining_ms()))
        while self._sending and time_left() > 0:
            if not self._settle():
                self._runtime.sleep_ms(TICK_MS)
            elif tell:
                with suppress(Unavailable):  # The count lapses by itself.
                    tell(self.draining())

    def _begin_sends(self, wait_ms: int) -> bool:
        if self._inherited:
            self._inherited = self._queue.wakeups.still_draining(self._held)
        group = self._group()
        if group is None or group.push is None:
            return False
        # One batch at a time keeps a FIFO queue in the log's order.
        free = (1 if is_fifo(group.push) else group.push.concurrency) - self._sending - self._inherited
        if free <= 0:
            return False
        size = self._sender.batch_size(group.push)
        lease_ms = max(group.lease_ms, group.push.timeout_ms + _SETTLE_MS)
        request = ConsumeRequest(min(free * size, limits.BATCH), wait_ms, lease_ms, pushing=True)
        deliveries = self._queue.consumer.consume(*self._wakeup, request)
        latest = self._group()  # Its target or secret may have changed during the wait.
        for some in chunked(deliveries, size):
            self._begin(latest if latest and latest.push else group, some)
        return bool(deliveries)

    def _group(self) -> Group | None:
        topic = self._queue.metadata.find_topic(self._wakeup.topic)
        return self._queue.metadata.find_group(topic, self._wakeup.group) if topic else None

    def _begin(self, group: Group, deliveries: list[Delivery]) -> None:
        def send() -> None:
            try:
                outcomes = self._sender.send(group, deliveries)
            except Exception as error:
                logging.getLogger("sandtimer").exception("a push failed unexpectedly")
                outcomes = [Outcome(f"the send failed: {type(error).__name__}")] * len(deliveries)
            self._ended.append(list(zip(deliveries, outcomes, strict=True)))

        self._sending += 1
        timeout_ms = group.push.timeout_ms if group.push else 0
        self._last_end_ms = max(self._last_end_ms, self._runtime.now_ms() + timeout_ms + _SETTLE_MS)
        self._runtime.start(send)

    def _settle(self) -> bool:
        """Record the sends that have ended, all of one outcome in one call. Says whether there were any."""
        receipts: dict[Outcome, list[str]] = defaultdict(list)
        while self._ended:
            self._sending -= 1
            for delivery, outcome in self._ended.popleft():
                receipts[outcome].append(delivery.receipt)
        for outcome, some in receipts.items():
            self._queue.count("PushesFailed" if outcome.failure else "PushesDelivered", len(some))
            try:
                if outcome.failure:
                    self._queue.settler.nack(*self._wakeup, some, outcome.retry_after_ms, outcome.failure)
                else:
                    self._queue.settler.ack(*self._wakeup, some)
            except (NotFound, InvalidInput, Unavailable):
                pass  # The group is gone; or else the leases will run out, and the messages be sent again.
        return bool(receipts)
