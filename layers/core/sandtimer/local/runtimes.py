"""The local functions' time and threads, by the server's clock."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from sandtimer.local.clock import Clock
from sandtimer.runtime import Countdown, Runtime

_T = TypeVar("_T")
_R = TypeVar("_R")


class _LocalRuntime(Runtime):
    """Calls to a DynamoDB in this process have no network to wait for, so threads would only slow them down."""

    def __init__(self, clock: Clock, *, parallel: bool) -> None:
        self._clock = clock
        self._parallel = parallel

    def now_ms(self) -> int:
        return self._clock.now_ms()

    def map(self, function: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
        return super().map(function, items) if self._parallel else [function(item) for item in items]


class BackgroundRuntime(_LocalRuntime):
    """For the housekeeper and the dispatcher, whose waits are skipped when the clock is advanced."""

    def monotonic_ms(self) -> int:
        return self._clock.monotonic_ms()

    def sleep_ms(self, duration_ms: float) -> None:
        self._clock.sleep_ms(duration_ms)

    def start(self, function: Callable[[], None]) -> None:
        self._clock.start(partial(contextvars.copy_context().run, function))


class RequestRuntime(_LocalRuntime):
    """For a call of the API. Its caller lives in real time, so its waits and deadlines do too."""

    def sleep_ms(self, duration_ms: float) -> None:
        self._clock.stopped.wait(max(duration_ms, 0) / 1000)
        self._clock.check_running()

    def countdown(self, span_ms: float) -> Countdown:
        end_ms = self.monotonic_ms() + span_ms
        return lambda: end_ms - self.monotonic_ms()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with self._clock.busy():
            yield


class LongPollRuntime(RequestRuntime):
    """For a consume that waits. One that took a message halfway through an advance would lose its lease."""

    def __init__(self, clock: Clock, *, parallel: bool) -> None:
        super().__init__(clock, parallel=parallel)
        self._gate = threading.Lock()

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Within this block none begins, and none that is waiting polls again."""
        with self._gate:
            yield

    def sleep_ms(self, duration_ms: float) -> None:
        self._clock.add_busy(-1)
        try:
            super().sleep_ms(duration_ms)
        finally:
            self._pass_gate()

    @contextmanager
    def serving(self) -> Iterator[None]:
        self._pass_gate()
        try:
            yield
        finally:
            self._clock.add_busy(-1)

    def _pass_gate(self) -> None:
        with self._gate:
            self._clock.add_busy(1)
