"""`Worker`, which runs handlers on threads until a signal stops it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sandtimer.worker.base import BaseWorker
from sandtimer.worker.thread_pool import ThreadPool


class Worker(BaseWorker):
    """Runs each topic's handler on its messages, at most `concurrency` at a time over all topics.

    A handler that returns acks its message, and one that raises nacks it. The lease is extended while it runs, so
    `lease_seconds` is only how soon the message comes back if this process dies. Quick handlers get up to `prefetch`
    messages fetched ahead. One that outlasts `timeout` has its message nacked, and its thread is left to itself.

    An async handler gets a new event loop for each message. To share connections between them, use `AsyncWorker`.
    """

    def run(self, *, until_idle: bool = False) -> None:
        """Work until `stop`, SIGTERM or SIGINT, or with `until_idle` until each topic has had nothing due.

        An outage is waited out. What waiting cannot cure, such as a missing topic, stops the worker and is raised.
        """
        with self._running() as client, self._stopping_on_signals():
            ThreadPool(client, self._settings, self._handlers, self._stop).run(until_idle=until_idle)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def on_signal(*_: object) -> None:
            self._stop.request(at_once=self._stop.requested)

        numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
