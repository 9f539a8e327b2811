"""A test that takes `client` or `connect` runs once with `Client`, and once with `AsyncClient`."""

import pytest

from sandtimer import AsyncClient, Client
from sandtimer.client.async_transport import AsyncTransport
from sandtimer.client.blocking_transport import BlockingTransport
from tests.client.on_a_loop import OnALoop, background_loop
from tests.support.client import gateway, new_topic, server, topic  # noqa: F401
from tests.support.clock import ManualRuntime


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request):
    if request.param == "Client":
        yield Client
    else:
        with background_loop() as loop:
            yield lambda *args, **options: OnALoop(AsyncClient(*args, **options), loop)


@pytest.fixture
def client(connect, server):  # noqa: F811
    with connect(server.url) as made:
        yield made


@pytest.fixture
def no_pauses(monkeypatch):
    """A pause between retries only moves the client's clock."""
    monkeypatch.setattr("sandtimer.client.transport.Runtime", ManualRuntime)
    monkeypatch.setattr(AsyncTransport, "_sleep_ms", BlockingTransport._sleep_ms)
