"""`AsyncClient` behind `Client`'s interface, so that one test drives either."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import contextmanager

from sandtimer import AsyncGatherer

_END = object()


@contextmanager
def background_loop():
    started = Future()

    async def serve():
        ended = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), ended))
        await ended.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    loop, ended = started.result()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(ended.set)
        thread.join()


class OnALoop:
    """Awaits each call of a client or a gatherer on a loop that runs in another thread."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.ismethod(member):
            return member
        return lambda *args, **kwargs: self._blocking(member(*args, **kwargs))

    def __enter__(self):
        return self._blocking(self._target.__aenter__())

    def __exit__(self, *failure):
        return self._blocking(self._target.__aexit__(*failure))

    def _blocking(self, result):
        if inspect.iscoroutine(result):
            result = self._start(result).result()
            if result is self._target:
                return self
            return self._start(result) if asyncio.isfuture(result) else result
        if isinstance(result, AsyncIterator):
            return iter(lambda: self._start(anext(result, _END)).result(), _END)
        assert isinstance(result, AsyncGatherer), f"{result!r} came without being awaited"
        return OnALoop(result, self._loop)

    def _start(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop)
