"""Joins the single calls of threads into batches."""

import os
import threading
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Any

from sandtimer import limits
from sandtimer.client.batches import MOST_WAITING, Send, Waiting, fail, send_batch, take_batch
from sandtimer.client.forms import run_blocking


class BlockingBatcher:
    """Its coroutines block, and never suspend. A queue's thread lives only while it has something to send."""

    def __init__(self, linger_seconds: float = 0) -> None:
        self._linger_seconds = linger_seconds
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[Hashable, Waiting] = {}
        self._flushing = 0
        self._pid = os.getpid()

    async def submit(self, key: Hashable, item: bytes | str, send: Send) -> "Future[Any]":
        """Queue an item, waiting only if its queue is far behind."""
        if self._pid != os.getpid():  # A fork has its parent's queues, but not the threads that empty them.
            self._reset()
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._changed.wait_for(lambda: len(self._queues.get(key, ())) < MOST_WAITING)
            if key not in self._queues:
                threading.Thread(target=self._drain, args=(key, send), name="sandtimer-gather").start()
            waiting = self._queues.setdefault(key, [])
            waiting.append((item, future))
            if len(waiting) == limits.BATCH:
                self._changed.notify_all()
        return future

    async def call(self, key: Hashable, item: bytes | str, send: Send) -> Any:
        """Submit and wait. If the queue is idle, the caller's own thread sends, so that plain use starts no thread."""
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            if idle := key not in self._queues:
                self._queues[key] = []
        if not idle:
            return (await self.submit(key, item, send)).result()
        try:
            return (await send([item]))[0]
        finally:
            with self._changed:
                if self._queues[key]:
                    threading.Thread(target=self._drain, args=(key, send), name="sandtimer-gather").start()
                else:
                    del self._queues[key]

    async def flush(self) -> None:
        with self._changed:
            self._flushing += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: not self._queues)
            finally:
                self._flushing -= 1

    def _drain(self, key: Hashable, send: Send) -> None:
        while True:
            with self._changed:
                waiting = self._queues[key]
                if not waiting:
                    del self._queues[key]
                    self._changed.notify_all()
                    return
                self._changed.wait_for(
                    lambda: self._flushing or len(self._queues[key]) >= limits.BATCH, self._linger_seconds
                )
                batch = take_batch(waiting)
                self._changed.notify_all()
            try:
                run_blocking(send_batch(batch, send))
            except BaseException as error:
                fail(batch, error)
