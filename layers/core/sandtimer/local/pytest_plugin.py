"""The `sandtimer_server` fixture. Every run of pytest loads this file, so it imports nothing until a test asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from sandtimer.local.fixture import FixtureServer


@pytest.fixture
def sandtimer_server() -> Iterator["FixtureServer"]:
    """An empty Sandtimer for this test, with `url`, `client`, `async_client`, `now` and `advance(duration)`."""
    from sandtimer.local.fixture import FixtureServer

    with FixtureServer() as server:
        yield server
