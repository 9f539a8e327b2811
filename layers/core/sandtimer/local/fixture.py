"""What the `sandtimer_server` fixture gives a test."""

from functools import cached_property

from sandtimer.client.async_client import AsyncClient
from sandtimer.client.client import Client
from sandtimer.local.server import LocalServer


class FixtureServer(LocalServer):
    """An empty server in memory, with a test clock and clients that call it."""

    def __init__(self) -> None:
        super().__init__(test_clock=True)

    @cached_property
    def client(self) -> Client:
        return self._running.enter_context(Client(self.url))

    @cached_property
    def async_client(self) -> AsyncClient:
        """Its connections close with the event loop that opened them."""
        return AsyncClient(self.url)
