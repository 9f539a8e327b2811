import logging
import os

import pytest

from tests.support.kafka_broker import Broker
from tests.support.servers import OFFLINE_ENVIRONMENT, Dynalite

for name in [name for name in os.environ if name.startswith(("AWS_", "SANDTIMER_", "GOHLAY_"))]:
    del os.environ[name]
os.environ.update(OFFLINE_ENVIRONMENT)


@pytest.fixture(scope="session")
def dynalite():
    with Dynalite() as server:
        yield server


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), secure=True) as started:
        yield started


@pytest.fixture(autouse=True)
def package_log_left_as_found():
    """A function takes over the package's logger as it starts, which would hide later tests' lines from caplog."""
    log = logging.getLogger("sandtimer")
    before = list(log.handlers), log.propagate, log.level
    yield
    log.handlers, log.propagate, level = before
    log.setLevel(level)
