"""`AsyncWorker`, which runs handlers on the caller's event loop until it is cancelled."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from sandtimer.worker.base import BaseWorker
from sandtimer.worker.handlers import log
from sandtimer.worker.task_pool import TaskPool


class AsyncWorker(BaseWorker):
    """Runs each topic's handler on its messages, as tasks on the event loop that awaits `run`.

    It has the options and the rules of `Worker`. A handler that outlasts `timeout` is cancelled, and has its message
    nacked. A handler that is not async runs on a thread. No signal handler is installed.
    """

    async def run(self, *, until_idle: bool = False) -> None:
        """Work until cancelled or `stop`, or with `until_idle` until each topic has had nothing due.

        Cancelling is a graceful stop, like `stop`, after which `CancelledError` is raised. A second cancel does not
        wait for the handlers. An outage is waited out. What waiting cannot cure stops the worker and is raised.
        """
        with self._running() as client:
            pool = TaskPool(client, self._settings, self._handlers, self._stop)
            ended = _start_thread(lambda: pool.run(until_idle=until_idle))
            cancelled: asyncio.CancelledError | None = None
            while not ended.done():
                try:
                    with _shield_from_anyio() if cancelled else nullcontext():
                        await asyncio.wait([ended])
                except asyncio.CancelledError as error:
                    self._stop.request(at_once=cancelled is not None)
                    cancelled = error
            with _shield_from_anyio():
                await pool.cancel_handlers()
        if failure := ended.exception():  # A service may not await the task until it shuts down.
            log.error("the worker has stopped: %s", failure)
        if cancelled:
            raise cancelled
        ended.result()


def _start_thread(function: Callable[[], None]) -> asyncio.Future[None]:
    """As `asyncio.to_thread`, but it does not hold one of the loop's few threads for the worker's whole life."""
    ended: Future[None] = Future()

    def call() -> None:
        try:
            function()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=call, name="sandtimer-pool", daemon=True).start()
    return asyncio.wrap_future(ended)


def _shield_from_anyio() -> AbstractContextManager[Any]:
    """An anyio task group repeats its one cancel at every await, which would pass for a second cancel."""
    anyio = sys.modules.get("anyio")
    return anyio.CancelScope(shield=True) if anyio else nullcontext()
