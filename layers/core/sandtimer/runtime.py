"""Time, randomness and concurrency, passed in so that tests and the simulation can replace them."""

import contextvars
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from random import Random, SystemRandom
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

MAX_PARALLEL_CALLS = 16
# Maps nest, and Lambda allows 1,024 threads and sockets. When these are all taken, a map's caller does the work alone.
_spare_threads = threading.Semaphore(60)
# Says how many milliseconds are left of some span.
Countdown = Callable[[], float]
_deadline: contextvars.ContextVar[Countdown] = contextvars.ContextVar("deadline", default=lambda: math.inf)
# A server that can tell sets this for each request. On Lambda, nothing says that the caller has gone.
hang_up_probe: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("hang_up", default=lambda: False)


class Runtime:
    """The real world. A substitute overrides `now_ms`, `monotonic_ms`, `sleep_ms`, `map`, `start` and `random`."""

    random: Random = SystemRandom()

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def monotonic_ms(self) -> int:
        """A clock that is never set back. It may stand still while Lambda is frozen."""
        return time.monotonic_ns() // 1_000_000

    def caller_hung_up(self) -> bool:
        return hang_up_probe.get()()

    def sleep_ms(self, duration_ms: float) -> None:
        if duration_ms > 0:
            time.sleep(duration_ms / 1000)

    def map(self, function: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
        """Call `function` on the items side by side, and raise the first failure.

        No call is left running afterwards: Lambda would freeze it, and thaw it in the middle of a later request.
        """
        waiting = deque(enumerate(items))
        results: dict[int, _R] = {}
        failures: dict[int, BaseException] = {}

        def work() -> None:
            with suppress(IndexError):  # Nothing is left.
                while True:
                    index, item = waiting.popleft()
                    try:
                        results[index] = function(item)
                    except BaseException as failure:
                        failures[index] = failure
                        waiting.clear()

        def help_out() -> None:
            try:
                work()
            finally:
                _spare_threads.release()

        helpers = []
        for _ in range(min(len(waiting), MAX_PARALLEL_CALLS) - 1):
            if waiting and _spare_threads.acquire(blocking=False):
                helpers.append(threading.Thread(target=contextvars.copy_context().run, args=[help_out], daemon=True))
                helpers[-1].start()
        work()
        for helper in helpers:
            helper.join()
        if failures:
            raise failures[min(failures)]
        return [results[index] for index in range(len(results))]

    def start(self, function: Callable[[], None]) -> None:
        """Run `function` beside the caller, who must see it end before returning to Lambda."""
        threading.Thread(target=contextvars.copy_context().run, args=[function], daemon=True).start()

    def token(self) -> str:
        """Sixty-four random bits as text, by which a write recognises itself after a lost answer."""
        return f"{self.random.getrandbits(64):016x}"

    def countdown(self, span_ms: float) -> Countdown:
        """It is over when either clock says so, since one can be set back and the other can stand still."""
        began_ms, began_monotonic_ms = self.now_ms(), self.monotonic_ms()
        return lambda: span_ms - max(self.now_ms() - began_ms, self.monotonic_ms() - began_monotonic_ms)

    @contextmanager
    def deadline(self, budget_ms: float) -> Iterator[None]:
        """Within this block, give up retrying once `budget_ms` has passed, or an outer deadline has."""
        reset = _deadline.set(self.countdown(min(budget_ms, self.remaining_ms())))
        try:
            yield
        finally:
            _deadline.reset(reset)

    def remaining_ms(self) -> float:
        return _deadline.get()()

    def back_off(self, attempt: int, base_ms: float, cap_ms: float) -> None:
        self.sleep_ms(min(self.backoff_ms(attempt, base_ms, cap_ms), self.remaining_ms()))

    def backoff_ms(self, attempt: int, base_ms: float, cap_ms: float) -> float:
        """A random part of a pause that doubles with each attempt, counted from 0."""
        pause_ms = min(cap_ms, base_ms * 2 ** min(attempt, 30))
        return self.random.uniform(pause_ms / 4, pause_ms)
