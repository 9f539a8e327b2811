import logging
import uuid

import pytest
from click.testing import CliRunner

from sandtimer.cli import main
from sandtimer.cli.kafka import config, invocation
from sandtimer.kafka.report import log
from sandtimer.runtime import Runtime
from sandtimer.store.schema import Item
from sandtimer.store.table import Table
from tests.support.kafka_lab import MODES, Lab


@pytest.fixture(params=MODES)
def mode(request):
    """With no index, with one, and with one that each run rebuilds."""
    return request.param


@pytest.fixture
def lab(broker, mode):
    return Lab(broker, mode)


@pytest.fixture
def indexed(broker):
    return Lab(broker, "index")


@pytest.fixture(autouse=True)
def fresh_log():
    """The command line and the function each take over the scheduler's logger."""
    yield
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def gohlay(broker, tmp_path, monkeypatch):
    """Runs `sandtimer kafka` with none of this machine's settings, and with the test's broker as its default."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(config, "SYSTEM_FOLDER", tmp_path / "etc")
    monkeypatch.setattr(invocation, "DEFAULT_BROKER", broker.address)

    def invoke(*words, status=0, **options):
        result = CliRunner().invoke(main, ["kafka", *map(str, words)], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def table(dynalite, monkeypatch):
    """A Kafka table on dynalite, which the environment points to."""
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", dynalite.url)
    made = Table(f"kafka-{uuid.uuid4().hex}", Runtime(), model=Item)
    made.create_if_missing()
    return made
