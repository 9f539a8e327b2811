"""Joins the single calls of tasks into batches."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from sandtimer import limits
from sandtimer.client.batches import MOST_WAITING, Send, Waiting, send_batch, take_batch


class AsyncBatcher:
    """Each event loop has its own queues. A queue's own task sends, so that cancelling one caller fails no other."""

    def __init__(self, linger_seconds: float = 0) -> None:
        self._linger_seconds = linger_seconds
        self._queues: dict[tuple[asyncio.AbstractEventLoop, Hashable], _Queue] = {}

    async def submit(self, key: Hashable, item: bytes | str, send: Send) -> asyncio.Future[Any]:
        while (queue := self._open_queue(key)) and len(queue.waiting) >= MOST_WAITING:
            queue.shrank.clear()
            await queue.shrank.wait()
        return self._add(key, item, send)

    async def call(self, key: Hashable, item: bytes | str, send: Send) -> Any:
        return await self._add(key, item, send)

    async def flush(self) -> None:
        loop = asyncio.get_running_loop()
        if queues := [queue for (owner, _), queue in self._queues.copy().items() if owner is loop]:
            for queue in queues:
                queue.flush()
            await asyncio.wait([queue.task for queue in queues])

    def _open_queue(self, key: Hashable) -> "_Queue | None":
        queue = self._queues.get((asyncio.get_running_loop(), key))
        return queue if queue and not queue.task.done() else None

    def _add(self, key: Hashable, item: bytes | str, send: Send) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        if queue := self._open_queue(key):
            queue.add(item, future)
        else:
            made = self._queues[loop, key] = _Queue([(item, future)], send, self._linger_seconds)
            made.task.add_done_callback(lambda _: self._forget((loop, key), made))
        return future

    def _forget(self, place: tuple[asyncio.AbstractEventLoop, Hashable], queue: "_Queue") -> None:
        if self._queues.get(place) is queue:
            del self._queues[place]


class _Queue:
    """Its task ends when nothing waits."""

    def __init__(self, waiting: Waiting, send: Send, linger_seconds: float) -> None:
        self.waiting, self._send, self._linger_seconds = waiting, send, linger_seconds
        self._sending: Waiting = []
        self.shrank, self._due = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._drain(), name="sandtimer-gather")
        self.task.add_done_callback(self._cancel_unanswered)

    def add(self, item: bytes | str, future: asyncio.Future[Any]) -> None:
        self.waiting.append((item, future))
        if len(self.waiting) == limits.BATCH:
            self._due.set()

    def flush(self) -> None:
        self._linger_seconds = 0
        self._due.set()

    async def _drain(self) -> None:
        while self.waiting:
            if self._linger_seconds and len(self.waiting) < limits.BATCH:
                self._due.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._linger_seconds):
                        await self._due.wait()
            self._sending = take_batch(self.waiting)
            self.shrank.set()
            await send_batch(self._sending, self._send)

    def _cancel_unanswered(self, _: object) -> None:
        """The task is cancelled when its loop ends, and must leave no caller waiting for ever."""
        for _, future in self._sending + self.waiting:
            future.cancel()
        self.shrank.set()
