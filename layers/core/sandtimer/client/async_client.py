"""`AsyncClient`, whose calls are awaited."""

from typing import Self

from sandtimer.client.async_batcher import AsyncBatcher
from sandtimer.client.async_transport import AsyncTransport
from sandtimer.client.base import BaseClient
from sandtimer.client.forms import Awaited
from sandtimer.client.gatherer import AsyncGatherer
from sandtimer.client.settings import Settings


class AsyncClient(BaseClient, Awaited):
    """Sandtimer's API for asyncio, with the arguments and methods of `Client`. Make one, and share it between tasks.

    Its methods are awaited, except that `browse` and the `list_` methods return async iterators. It can be made outside
    an event loop, and used on several. A `token` function is called on a thread. A `stack` is looked up by the first
    call, also on a thread; reading `url` before then looks it up at once.
    """

    _transport: AsyncTransport

    def _set_up(self, settings: Settings) -> None:
        self._transport, self._batcher = AsyncTransport(settings), AsyncBatcher()

    def _make_batcher(self, linger_seconds: float) -> AsyncBatcher:
        return AsyncBatcher(linger_seconds)

    def gather(self, *, linger_seconds: float = 0.05) -> AsyncGatherer:
        """Produce and ack without waiting. A batch goes out when it is full, or after `linger_seconds`."""
        return AsyncGatherer(self, linger_seconds=linger_seconds)

    async def aclose(self) -> None:
        """Close this event loop's idle connections. The client can still be used."""
        await self._transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        settings = self._transport.settings
        return f"AsyncClient({self.url!r})" if settings.address else f"AsyncClient(stack={settings.stack!r})"
