"""The test clock, through the fixture that users get."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
import urllib3
from standardwebhooks import Webhook, WebhookVerificationError

from sandtimer import Backoff, InvalidInput, Push, Worker
from sandtimer.api.routes import ROUTES
from sandtimer.local import LocalServer
from tests.support.client import wait_until

DAY = timedelta(days=1)


@pytest.fixture
def server(sandtimer_server):
    sandtimer_server.client.create_topic("t", retention_seconds=400 * 86400)
    return sandtimer_server


@pytest.fixture
def client(server):
    return server.client


def values(messages):
    return [message.value for message in messages]


def pushed(hook):
    return [request.body["value"] for request in hook.requests]


@pytest.mark.parametrize("turn", range(2))
def test_each_test_starts_empty_and_at_the_real_time(sandtimer_server, turn):
    assert list(sandtimer_server.client.list_topics()) == []
    assert sandtimer_server.now <= datetime.now(UTC)
    sandtimer_server.client.create_topic("left-behind")
    sandtimer_server.advance("1 week")


def test_the_async_client_calls_the_same_server(server, client):
    asyncio.run(server.async_client.produce("t", "hi", delay="1h"))
    server.advance("1h")
    assert values(asyncio.run(server.async_client.consume("t", "g"))) == ["hi"]


def test_a_message_comes_when_the_clock_reaches_it_and_not_before(server, client):
    produced = client.produce("t", "hi", delay="24h")
    server.advance("23h")
    assert client.consume("t", "g") == []
    assert server.advance(timedelta(hours=1)) >= produced.deliver_at
    assert values(client.consume("t", "g")) == ["hi"]


def test_a_lease_runs_out_and_a_retry_comes_due(server, client):
    client.produce("t", "hi")
    client.consume("t", "g", lease_seconds=3600)
    server.advance(3600)
    [second] = client.consume("t", "g")
    client.nack(second, delay="2d")
    server.advance("1d")
    assert client.consume("t", "g") == []
    server.advance("1d")
    assert [(each.value, each.attempt) for each in (second, *client.consume("t", "g"))] == [("hi", 2), ("hi", 3)]


def test_a_last_lease_makes_its_dead_letter_on_the_way_before_the_message_expires(server, client):
    client.create_topic("short", retention_seconds=86400)
    client.set_group("short", "g", max_attempts=1, lease_seconds=3600)
    client.produce("short", "hi")
    client.consume("short", "g")
    server.advance("10d")
    [letter] = client.list_dead("short", "g")
    assert (letter.value, letter.reason) == ("hi", "the lease ran out")
    assert letter.dead_at < server.now - 9 * DAY
    server.advance("10d")
    assert list(client.list_dead("short", "g")) == []


def test_what_outlives_its_retention_is_gone_even_from_flight(server, client):
    client.create_topic("short", retention_seconds=86400)
    client.produce("short", "taken")
    client.nack(client.consume("short", "g"), delay="1h")
    client.produce("short", "never taken")
    server.advance("2d")
    status = client.get_group("short", "g")
    assert (status.lag, status.in_flight, status.dead, client.consume("short", "g")) == (0, 0, 0, [])


@pytest.mark.parametrize("catch_up", ["none", "one"])
def test_a_year_past_a_daily_timer_gives_365_messages(server, client, catch_up):
    client.set_timer("t", "daily", "tick", cron="0 9 * * *", catch_up=catch_up)
    server.advance("365d")
    times = [message.deliver_at for message in client.consume("t", "g", max_messages=500)]
    assert len(times) == 365
    assert {later - earlier for earlier, later in pairwise(times)} == {DAY}


def test_no_occurrence_of_a_timer_for_every_minute_is_missed(server, client):
    client.set_timer("t", "minutely", "tick", cron="* * * * *", catch_up="none")
    end = server.advance("3h")
    times = [message.deliver_at for message in client.consume("t", "g", max_messages=500)]
    assert len(times) >= 180 and times[-1] > end - timedelta(minutes=1)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(minutes=1)}


def test_pushes_arrive_in_order_each_at_its_time_and_are_settled_on_return(server, client, hook):
    lateness = []

    def receive(request):
        lateness.append(server.now - datetime.fromisoformat(request.body["deliver_at"]))
        return 200, {}

    hook.answer = receive
    client.create_topic("other", partitions=4)
    for topic in ("t", "other"):
        client.set_group(topic, "g", push=Push(url=hook.url))
    for hour in (5, 2, 8, 1, 7, 4, 30):
        client.produce("t" if hour % 2 else "other", hour, delay=f"{hour}h")
    server.advance("8h")
    assert pushed(hook) == [1, 2, 4, 5, 7, 8]
    assert all(timedelta(0) <= each < timedelta(minutes=10) for each in lateness)
    assert [client.get_group(topic, "g").in_flight for topic in ("t", "other")] == [0, 0]


def test_a_backlog_that_falls_due_at_the_very_end_is_pushed_whole(server, client, hook):
    client.set_group("t", "g", push=Push(url=hook.url, concurrency=2))
    due = server.now + DAY
    for number in range(40):
        client.produce("t", number, deliver_at=due)
    server.advance(due - server.now)
    assert sorted(pushed(hook)) == list(range(40))


def test_a_recurring_timer_is_pushed_for_each_occurrence(server, client, hook):
    client.set_group("t", "g", push=Push(url=hook.url))
    client.set_timer("t", "daily", "tick", cron="0 9 * * *")
    server.advance("30d")
    assert [request.body["attempt"] for request in hook.requests] == [1] * 30


def test_a_failing_webhook_goes_through_its_backoff_to_a_dead_letter(server, client, hook):
    hook.answer = lambda request: (500, {})
    backoff = Backoff(initial_seconds=3600, multiplier=2, max_seconds=86400)
    client.set_group("t", "g", push=Push(url=hook.url), max_attempts=4, backoff=backoff)
    client.produce("t", "hi")
    server.advance("4h")
    assert len(hook.requests) == 3
    server.advance("4h")
    assert [(letter.attempt, letter.reason) for letter in client.list_dead("t", "g")] == [(4, "HTTP 500")]


def test_a_webhook_may_schedule_the_next_step(server, client, hook):
    def receive(request):
        client.produce("t", request.body["value"] + 1, delay="1d")
        return 200, {}

    hook.answer = receive
    client.set_group("t", "g", push=Push(url=hook.url))
    client.produce("t", 1, delay="1d")
    server.advance("5d 12h")
    assert pushed(hook) == [1, 2, 3, 4, 5]


def test_slow_pushes_do_not_carry_the_advance_on_to_later_ones(server, client, hook):
    times = []

    def receive(request):
        threading.Event().wait(0.6)
        times.append(server.now)
        return 200, {}

    hook.answer = receive
    client.set_group("t", "g", push=Push(url=hook.url))
    due = server.now + DAY
    for number in range(5):
        client.produce("t", number, deliver_at=due + timedelta(seconds=0.3 * number))
    server.advance(due - server.now)
    assert len(times) == 1 and times[0] < due + timedelta(seconds=0.3)
    wait_until(lambda: len(hook.requests) == 5)


def test_a_wakeup_that_came_while_the_clock_waited_for_a_slow_push_is_not_lost(server, client, hook):
    hook.answer = lambda request: threading.Event().wait(3 * (request.body["value"] == "slow")) or (200, {})
    client.create_topic("other")
    due = server.now + DAY
    for topic, value, seconds in (("t", "slow", 0), ("other", "next", 2.5)):
        client.set_group(topic, "g", push=Push(url=hook.url))
        client.produce(topic, value, deliver_at=due + timedelta(seconds=seconds))
    server.advance(due - server.now)
    assert pushed(hook) == ["slow"]
    server.advance(3)
    assert pushed(hook) == ["slow", "next"]


def test_a_webhook_may_consume_without_waiting(server, client, hook):
    got = []
    hook.answer = lambda request: got.extend(client.consume("t", "pulled")) or (200, {})
    client.set_group("t", "g", push=Push(url=hook.url), max_attempts=1)
    client.produce("t", "hi", delay="1h")
    server.advance("2h")
    assert (values(got), client.get_group("t", "g").dead) == (["hi"], 0)


def test_a_paused_push_group_does_not_hold_the_clock_up(server, client, hook):
    client.set_group("t", "g", push=Push(url=hook.url), paused=True)
    client.produce("t", "hi", delay="1h")
    server.advance("365d")
    assert (pushed(hook), client.get_group("t", "g").lag) == ([], 1)


def test_a_signature_is_dated_by_the_real_clock_and_an_old_secret_ends_by_the_servers(server, client, hook):
    old = client.set_group("t", "g", push=Push(url=hook.url)).push.secret
    new = client.rotate_secret("t", "g")
    client.produce("t", "hi", delay="30d")
    server.advance("30d")
    [request] = hook.requests
    assert Webhook(new).verify(request.data, request.headers)["value"] == "hi"
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(request.data, request.headers)


def test_a_waiting_consume_takes_nothing_on_the_way_and_everything_at_the_end(server, client, hook):
    client.set_group("t", "slow", push=Push(url=hook.url))
    hook.answer = lambda request: threading.Event().wait(0.3) or (200, {})  # Long enough for the consume to poll.
    for day in (1, 2, 3):
        client.produce("t", day, delay=day * DAY)
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(client.consume, "t", "g", wait_seconds=20)
        wait_until(lambda: len(list(client.list_groups("t"))) == 2)
        server.advance("4d")
        assert [(each.value, each.attempt) for each in poll.result()] == [(1, 1), (2, 1), (3, 1)]


def test_a_running_worker_gets_each_message_once(server, client):
    seen = []
    worker = Worker(client, "g")
    worker.subscribe("t", lambda message: seen.append((message.value, message.attempt)))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.run)
        try:
            for day in range(3):
                client.produce("t", day, delay="1d")
                server.advance("1d")
                wait_until(lambda: len(seen) > day)  # noqa: B023
                wait_until(lambda: client.get_group("t", "g").in_flight == 0)
        finally:
            worker.stop()
        running.result()
    assert seen == [(0, 1), (1, 1), (2, 1)]


@pytest.mark.parametrize(
    ("duration", "complaint"),
    [("-1h", "negative"), (timedelta(hours=-1), "negative"), ("soon", "not a duration"), ("36526d", "100 years")],
)
def test_a_bad_duration_is_refused_and_moves_nothing(server, duration, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        server.advance(duration)
    assert server.now <= datetime.now(UTC)


def test_other_languages_advance_the_clock_over_http(server, client):
    produced = client.produce("t", "hi", delay="24h")
    answer = urllib3.request("POST", f"{server.url}/_test/clock?from=test", json={"advance": "24h"})
    assert (answer.status, list(answer.json())) == (200, ["now"])
    assert datetime.fromisoformat(answer.json()["now"]) >= produced.deliver_at
    assert values(client.consume("t", "g")) == ["hi"]


@pytest.mark.parametrize("body", ["", "{", "[]", '{"advance": null}', '{"advance": -1}', '{"advanse": 1}'])
def test_the_route_refuses_a_bad_body(server, body):
    answer = urllib3.request("POST", f"{server.url}/_test/clock", body=body)
    assert (answer.status, answer.json()["code"]) == (400, "invalid_json" if body == "{" else "invalid_input")


def test_without_a_test_clock_there_is_no_such_route():
    assert not [route for route in ROUTES if "_test" in route.path]
    with LocalServer() as server:
        answer = urllib3.request("POST", f"{server.url}/_test/clock", json={"advance": "24h"})
        assert (answer.status, answer.json()["code"]) == (404, "route_not_found")
        with pytest.raises(InvalidInput, match="test_clock=True"):
            server.advance("24h")
