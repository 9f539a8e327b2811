"""`AsyncClient`'s transport. Whatever could block is done on a thread."""

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from sandtimer.client.settings import Settings
from sandtimer.client.transport import Request, Response, Transport

if TYPE_CHECKING:
    from sandtimer.client.async_connections import Connections

_T = TypeVar("_T")


class AsyncTransport(Transport):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._connections: Connections | None = None
        self._making = threading.Lock()

    async def aclose(self) -> None:
        if self._connections:
            await self._connections.close_idle()

    async def _send(self, request: Request) -> Response:
        connections = self._connections or await self._run_slow(self._make_connections)
        return await connections.send(request)

    def _make_connections(self) -> "Connections":
        """httpx is slow to import, and a program that makes no async call should not pay for it."""
        with self._making:
            from sandtimer.client.async_connections import Connections

            self._connections = self._connections or Connections(self.settings.find_address())
            return self._connections

    async def _sleep_ms(self, duration_ms: float) -> None:
        await asyncio.sleep(duration_ms / 1000)

    async def _run_slow(self, function: Callable[[], _T]) -> _T:
        return await asyncio.to_thread(function)
