"""The log of `sandtimer dev`, and whom it answers and pushes to."""

import re
import socket

import pytest
import urllib3

from sandtimer import Client, InvalidInput, Push, SandtimerError
from sandtimer.local import LocalServer, loopback
from tests.local.dev_process import dev


def use(server, hook):
    """A push that is delivered, and one that dies."""
    client = server.client
    hook.answer = lambda request: (200 if request.body["value"] == "secret good" else 500, {})
    client.create_topic("t")
    client.set_group("t", "g", push=Push(url=f"{hook.url}/?token=secret"), max_attempts=1)
    ids = [client.produce("t", f"secret {kind}", headers={"h": "secret"}, delay="1h").id for kind in ("good", "bad")]
    urllib3.request("POST", f"{client.url}/_test/clock", json={"advance": "1h"})
    urllib3.request("GET", f"{client.url}/topics/t/timers?prefix=secret", headers={"Authorization": "secret"})
    return ids


def test_each_request_push_and_dead_letter_has_a_line_with_no_query_header_or_body(hook):
    with dev("--test-clock") as server:
        good, bad = use(server, hook)
    lines = [re.fullmatch(r"\d\d:\d\d:\d\d (.*?)(, \d+ ms)?", line)[1] for line in server.log.splitlines()]
    assert sorted(lines) == [
        "GET /topics/t/timers 200",
        "POST /_test/clock 200",
        *["POST /topics/t/messages 200"] * 2,
        "PUT /topics/t 201",
        "PUT /topics/t/groups/g 201",
        f"dead letter t/g {bad}, attempt 1: 'HTTP 500'",
        *sorted([f"push t/g {good}, attempt 1: delivered", f"push t/g {bad}, attempt 1: failed: 'HTTP 500'"]),
    ]


def test_quiet_logs_none_of_them(hook):
    with dev("--test-clock", "--quiet") as server:
        use(server, hook)
    assert (server.log, server.returncode) == ("", 0)


def test_a_path_or_a_reason_cannot_forge_a_line_or_steer_the_terminal():
    with dev() as server:
        server.client.create_topic("t")
        server.client.set_group("t", "g", max_attempts=1)
        server.client.produce("t", 1)
        server.client.nack(server.client.consume("t", "g"), reason="one\ntwo\x1b[2J")
        with socket.create_connection(("127.0.0.1", int(server.client.url.rpartition(":")[2]))) as raw:
            raw.sendall(b"GET /\x1b[2J\xff HTTP/1.1\r\nHost: localhost\r\n\r\n")
            raw.recv(100)
    assert r"'one\ntwo\x1b[2J'" in server.log
    assert "GET /%1B%5B2J%FF 404" in server.log


def test_a_log_that_nobody_reads_stops_neither_the_server_nor_its_exit():
    with dev() as server, urllib3.PoolManager(timeout=30, retries=False) as http:
        statuses = {http.request("GET", f"{server.client.url}/{'x' * 300}").status for _ in range(600)}
    assert (statuses, server.returncode) == ({404}, 0)


def test_an_allowed_host_is_answered_with_a_warning_and_no_other_is():
    with dev("--allow-host", "Sandtimer", "--allow-host", "[fd00::1]", "--quiet") as server:
        statuses = {
            host: urllib3.request("GET", f"{server.client.url}/topics", headers={"Host": host}).status
            for host in ("sandtimer:7170", "[fd00::1]", "localhost", "sandtimer.evil.example", "10.0.0.5:7170")
        }
        headers = {"Host": "sandtimer", "Origin": "http://evil.example"}
        assert urllib3.request("GET", f"{server.client.url}/topics", headers=headers).status == 403
    assert list(statuses.values()) == [200, 200, 200, 403, 403]
    assert "no authentication" in server.log


def test_it_listens_on_the_given_address():
    with dev("--host", "127.0.0.2") as server:
        assert server.client.url.startswith("http://127.0.0.2:")
        assert list(server.client.list_topics()) == []
    assert "no authentication" in server.log


@pytest.mark.parametrize("name", ["", "*", "app:8000", "http://app", "a,b"])
def test_what_is_not_a_host_is_refused(name):
    for option in ({"host": name}, {"allow_hosts": [name]}):
        with pytest.raises(SandtimerError, match="is not a host"):
            LocalServer(**option)


def test_off_loopback_it_pushes_to_a_private_address_only_if_that_host_is_listed(monkeypatch, hook):
    # The server believes that it is on every address, and is on loopback all the same.
    monkeypatch.setattr(loopback, "ip_address", lambda _, real=loopback.ip_address: real("0.0.0.0"))
    monkeypatch.setenv("SANDTIMER_PUSH_HOSTS", "billing")
    with LocalServer(allow_hosts=["localhost"], test_clock=True) as server, Client(server.url) as client:
        client.create_topic("t")
        client.create_topic("empty")
        for url in (hook.url, "http://10.0.0.5/", "http://app:8000/"):
            with pytest.raises(InvalidInput) as refusal:
                client.set_group("empty", "g", push=Push(url=url))
            assert refusal.value.code == "target_not_allowed"
        client.set_group("empty", "g", push=Push(url="http://billing/"))
        client.set_group("t", "g", push=Push(url=hook.url.replace("127.0.0.1", "localhost")))
        client.produce("t", "hi")
        server.advance("1s")
    assert [request.body["value"] for request in hook.requests] == ["hi"]
