"""`sandtimer dev --data`."""

import resource
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sandtimer import Client, Conflict, InvalidInput, NewMessage, Push, SandtimerError, Unavailable
from sandtimer.local import LocalServer
from sandtimer.local.dynamodb.database import FILE_NAME
from tests.local.dev_process import COMMAND, dev
from tests.support.client import wait_until


def test_every_kind_of_thing_outlives_kill_9(tmp_path):
    def everything(client):
        lists = client.list_topics(), client.browse("t"), client.list_timers("t"), client.list_dead("t", "g")
        return [*map(list, lists), client.get_group("t", "g").partitions[0].in_flight, client.get_entry("kv", "é")]

    with dev("--data", tmp_path / "new" / "folder") as first:
        client = first.client
        client.create_topic("t")
        client.set_group("t", "g", max_attempts=1, lease_seconds=600)
        client.produce_many("t", [NewMessage(value) for value in ("done", b"\xff\x00dead", "leased")])
        done, dead, leased = client.consume("t", "g")
        client.ack(done)
        client.nack(dead, reason="no")
        client.set_timer("t", "yearly", {"a": 1}, cron="0 0 1 7 *")
        client.create_topic("kv", kind="kv")
        client.put_entry("kv", "é", [1])
        before = everything(client)
        first.kill()
    with dev("--data", tmp_path / "new" / "folder") as second:
        assert all(before) and everything(second.client) == before
        assert second.client.consume("t", "g") == []
        assert second.client.ack(leased) == "ok"


def test_no_produce_that_was_answered_is_lost_to_kill_9(tmp_path):
    answered = []

    def produce(client):
        with suppress(Unavailable):
            while True:
                answered.extend(each.id for each in client.produce_many("t", [NewMessage("x")] * 7))

    for turn in range(1, 4):
        with dev("--data", tmp_path) as server, ThreadPoolExecutor() as pool:
            server.client.create_topic("t", partitions=3)
            producers = [pool.submit(produce, Client(server.client.url, max_attempts=1)) for _ in range(4)]
            wait_until(lambda: len(answered) > 500 * turn)  # noqa: B023
            server.kill()
        assert [producer.exception() for producer in producers] == [None] * 4
    with dev("--data", tmp_path) as server:
        missing = set(answered)
        while missing and (some := server.client.consume("t", "g", max_messages=500, wait_seconds=5)):
            missing -= {each.id for each in some}
    assert not missing


def test_pushes_resume_without_waiting_for_the_dead_dispatcher(tmp_path, hook):
    """Its hold lasts 100 seconds, its sends count for 45, and the lease here lasts an hour."""
    killed = threading.Event()
    hook.answer = lambda request: killed.wait(60) and (200, {})
    with dev("--data", tmp_path) as first:
        first.client.create_topic("t")
        push = Push(url=hook.url, concurrency=1, timeout_seconds=30)
        first.client.set_group("t", "g", push=push, lease_seconds=3600, max_attempts=1)
        first.client.produce_many("t", [NewMessage("in flight"), NewMessage("waiting")])
        wait_until(lambda: hook.requests)
        first.kill()
    killed.set()
    with LocalServer(data=tmp_path, test_clock=True) as second:
        second.advance("1s")
    sent = sorted((request.body["value"], request.body["attempt"]) for request in hook.requests)
    assert sent == [("in flight", 1), ("in flight", 1), ("waiting", 1)]


def test_a_restart_leaves_a_backoff_alone(tmp_path, hook):
    hook.answer = lambda request: (500, {})
    for _ in range(2):
        with LocalServer(data=tmp_path, test_clock=True) as server, Client(server.url) as client:
            client.create_topic("t")
            client.set_group("t", "g", push=Push(url=hook.url), backoff=3600)
            client.produce("t", "hi", dedupe_key="once")
            server.advance("10s")
    assert len(hook.requests) == 1


def test_a_second_server_on_the_folder_is_refused_until_the_first_has_stopped(tmp_path):
    with LocalServer(data=tmp_path) as first:
        refusal = subprocess.run([*COMMAND, "--data", tmp_path], capture_output=True, text=True, timeout=60)
        assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
        assert "another server is using the data" in refusal.stderr
        with pytest.raises(Conflict, match="another server"):
            LocalServer(data=tmp_path)
        Client(first.url).create_topic("t")
    with dev("--data", tmp_path) as second:
        assert second.client.get_topic("t").name == "t"


def test_a_server_that_cannot_have_its_port_lets_go_of_the_folder(tmp_path):
    with LocalServer() as other, pytest.raises(SandtimerError, match="cannot listen") as refusal:
        LocalServer(data=tmp_path, port=int(other.url.rpartition(":")[2]))
    with LocalServer(data=tmp_path):
        assert refusal.value  # Its traceback still holds the first attempt's objects.


def test_what_has_expired_leaves_the_disk_and_the_clock_stays_ahead(tmp_path):
    with LocalServer(data=tmp_path, test_clock=True) as server, Client(server.url) as client:
        client.create_topic("t", retention_seconds=3600)
        client.produce_many("t", [NewMessage("x" * 5000)] * 1200)
        client.produce("t", "kept", delay="30d")
    assert (tmp_path / FILE_NAME).stat().st_size > 6_000_000
    with LocalServer(data=tmp_path, test_clock=True) as server:
        server.advance("1d")
    assert (tmp_path / FILE_NAME).stat().st_size < 200_000
    with dev("--data", tmp_path) as server:
        assert [message.value for message in server.client.browse("t")] == ["kept"]
        assert server.client.produce("t", "now").deliver_at > datetime.now(UTC) + timedelta(hours=23)
        assert "clock ahead" in [server.stdout.readline() for _ in range(3)][-1]


def test_a_full_disk_fails_the_call_and_loses_nothing_that_was_answered(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    answered = []
    with dev("--data", tmp_path, preexec_fn=limit_file_size) as full:
        client = Client(full.client.url, max_attempts=1)
        client.create_topic("t")
        with pytest.raises(Unavailable, match="check the disk"):
            for _ in range(100):
                answered.append(client.produce("t", "x" * 100_000, delay="1h").id)
    with LocalServer(data=tmp_path) as server:
        assert answered and {message.id for message in Client(server.url).browse("t")} >= set(answered)


def test_a_place_that_holds_something_else_is_refused_and_left_alone(tmp_path):
    file = tmp_path / FILE_NAME
    file.write_text("not a database\n" * 100)
    for place in (tmp_path, file):
        with pytest.raises(SandtimerError, match="cannot keep data in"):
            LocalServer(data=place)
    assert file.read_text() == "not a database\n" * 100


def test_an_empty_name_is_not_taken_for_the_current_folder(tmp_path):
    refusal = subprocess.run([*COMMAND, "--data", ""], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert ("name is empty" in refusal.stderr, list(tmp_path.iterdir())) == (True, [])


def test_data_of_a_newer_release_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(Conflict, match="newer release"):
        LocalServer(data=tmp_path)


@pytest.mark.parametrize("option", [{"data": "unused"}, {"test_clock": True}])
def test_a_given_dynamodb_goes_with_neither_a_folder_nor_a_test_clock(option):
    with pytest.raises(InvalidInput, match="DynamoDB"):
        LocalServer(dynamodb_endpoint="not even a URL", **option)


def test_a_folder_in_the_first_layout_opens(tmp_path):
    """layout-1.sql stands for the folders that users have, and is never made again."""
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript(Path(__file__).with_name("layout-1.sql").read_text())
    with LocalServer(data=tmp_path, test_clock=True) as server, Client(server.url) as client:
        assert server.now > datetime.now(UTC) + timedelta(hours=23)
        assert [timer.name for timer in client.list_timers("t")] == ["yearly"]
        server.advance(datetime(2100, 1, 2, tzinfo=UTC) - server.now)
        assert [message.value for message in client.consume("t", "g")] == [b"\xff\x00", "é"]
