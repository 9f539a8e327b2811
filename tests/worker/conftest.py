import asyncio

import pytest

from sandtimer import AsyncClient, AsyncWorker, Client, Worker
from tests.support.client import cli, client, gateway, new_topic, no_pauses, server, topic  # noqa: F401


class OnItsOwnLoop(AsyncWorker):
    def run(self, **options):
        asyncio.run(super().run(**options))


@pytest.fixture(params=["Worker", "AsyncWorker"])
def make_worker(request):
    """Makes a worker for a URL. A test that takes this runs with each kind of worker, and its kind of client."""
    kind, connect = (Worker, Client) if request.param == "Worker" else (OnItsOwnLoop, AsyncClient)
    return lambda url, connecting=(), group="g", **options: kind(connect(url, **dict(connecting)), group, **options)
