"""What is particular to `AsyncClient`: event loops, cancelling, and never blocking."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from sandtimer import AsyncClient, NotFound
from sandtimer.client import async_connections
from sandtimer.client.batches import MOST_WAITING
from tests.client.test_transport import TOPIC, gateway, produce_all  # noqa: F401
from tests.support.client import wait_until

# ruff: noqa: F811


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


def values_sent(gateway):
    return [[message["value"] for message in request.body["messages"]] for request in gateway.sent_to("/messages")]


def hold_answers(gateway, answer):
    go_on = threading.Event()
    gateway.answer = lambda request: go_on.wait(60) and answer(request)
    return go_on


def note_connections(gateway):
    """The gateway serves each connection on a thread, which ends when the connection closes."""
    threads = set()
    gateway.answer = lambda _: threads.add(threading.current_thread()) or (200, TOPIC)
    return threads


def test_one_client_serves_loops_in_turn_and_side_by_side(gateway):
    gateway.answer = produce_all
    client = AsyncClient(gateway.url, max_attempts=1)
    for number in range(3):
        asyncio.run(client.produce("t", number))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: asyncio.run(client.produce("t", number)), range(3, 20)))
    assert sorted(values_sent(gateway)) == [[number] for number in range(20)]


def test_a_connection_is_reused_until_aclose_or_the_end_of_its_loop(gateway):
    client, connections = AsyncClient(gateway.url), note_connections(gateway)

    async def main():
        async with client:
            await client.get_topic("t")
            await client.get_topic("t")
        (first,) = connections
        await until(lambda: not first.is_alive())
        await client.get_topic("t")

    asyncio.run(main())
    assert len(connections) == 2
    wait_until(lambda: not any(thread.is_alive() for thread in connections))


def test_a_client_that_is_never_closed_causes_no_warning(gateway):
    gateway.script((200, TOPIC))
    program = f"""
import asyncio, gc, sandtimer
client = sandtimer.AsyncClient({gateway.url!r})
for _ in range(2):
    asyncio.run(client.get_topic("t"))
    asyncio.run(sandtimer.AsyncClient(client.url).get_topic("t"))
    gc.collect()
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_aclose_breaks_no_call_that_is_under_way(gateway):
    client, go_on = AsyncClient(gateway.url), hold_answers(gateway, produce_all)

    async def main():
        produced = asyncio.create_task(client.produce("t", 1))
        await until(lambda: gateway.requests)
        await client.aclose()
        go_on.set()
        return await produced

    assert asyncio.run(main()).partition == 0


def test_many_calls_share_few_connections_and_long_polls_keep_none_waiting(gateway, monkeypatch):
    monkeypatch.setattr(async_connections, "MOST_REQUESTS", 3)
    client, connections, go_on = AsyncClient(gateway.url), note_connections(gateway), threading.Event()
    get_topic = gateway.answer
    gateway.answer = lambda r: go_on.wait(60) and (200, {"messages": []}) if r.method == "POST" else get_topic(r)

    async def main():
        polls = asyncio.gather(*(client.consume("t", "g", wait_seconds=20) for _ in range(4)))
        await until(lambda: len(gateway.requests) == 4)
        await asyncio.gather(*(client.get_topic("t") for _ in range(100)))
        assert not polls.done()
        go_on.set()
        await polls

    asyncio.run(main())
    assert len(connections) == 3


def test_calls_that_tasks_make_together_share_requests(gateway):
    gateway.answer = produce_all
    client = AsyncClient(gateway.url)

    async def main():
        await asyncio.gather(*(client.produce("t", number) for number in range(600)))

    asyncio.run(main())
    assert values_sent(gateway) == [list(range(500)), list(range(500, 600))]


def test_a_cancelled_call_fails_no_other_and_is_not_sent_if_it_still_waits(gateway):
    client, go_on = AsyncClient(gateway.url), hold_answers(gateway, produce_all)

    async def main():
        calls = [asyncio.create_task(client.produce("t", number)) for number in (0, 1)]
        await until(lambda: gateway.requests)
        calls += [asyncio.create_task(client.produce("t", number)) for number in (2, 3)]
        await asyncio.sleep(0)
        calls[0].cancel()
        calls[2].cancel()
        go_on.set()
        await asyncio.gather(calls[1], calls[3])

    asyncio.run(main())
    assert values_sent(gateway) == [[0, 1], [3]]


def test_a_loop_that_ended_in_the_middle_of_a_call_does_not_hold_up_the_next(gateway):
    client, go_on = AsyncClient(gateway.url), hold_answers(gateway, produce_all)

    async def leave_early():
        call = asyncio.create_task(client.produce("t", 0))
        await until(lambda: gateway.requests)
        return call

    assert asyncio.run(leave_early()).cancelled()
    go_on.set()
    asyncio.run(client.produce("t", 1))
    assert values_sent(gateway) == [[0], [1]]


def test_a_gatherer_makes_its_caller_wait_when_it_is_far_behind(gateway):
    go_on, futures = hold_answers(gateway, produce_all), []

    async def produce():
        async with AsyncClient(gateway.url).gather(linger_seconds=60) as gathered:
            for number in range(3000):
                futures.append(await gathered.produce("t", number))

    async def main():
        producing = asyncio.create_task(produce())
        await until(lambda: gateway.requests)
        assert len(futures) == MOST_WAITING + 500
        go_on.set()
        await producing

    asyncio.run(main())
    assert [value for batch in values_sent(gateway) for value in batch] == list(range(3000))


def test_the_pause_before_a_retry_is_awaited(gateway, monkeypatch):
    gateway.script((429, {}, {"Retry-After": "7"}), (200, TOPIC))
    sleep, pauses = asyncio.sleep, []
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    asyncio.run(AsyncClient(gateway.url).get_topic("t"))
    assert [int(seconds) for seconds in pauses if seconds] == [7]


def test_tokens_credentials_certificates_and_stacks_are_fetched_off_the_loop(gateway, monkeypatch):
    gateway.script((200, TOPIC))
    threads = {}

    def noting(name, function):
        return lambda *args, **kwargs: (threads.update({name: threading.current_thread()}), function(*args, **kwargs))[
            1
        ]

    session = boto3.Session("AKIDEXAMPLE", "secret", region_name="eu-west-1")
    session.get_credentials = noting("credentials", session.get_credentials)
    monkeypatch.setattr("sandtimer.client.aws.Aws.stack_url", noting("stack", lambda *_: gateway.url))
    monkeypatch.setattr(async_connections, "_tls_context", noting("TLS", async_connections._tls_context))

    async def main():
        by_stack = AsyncClient(stack="prod", session=session, sign=True)
        assert repr(by_stack) == "AsyncClient(stack='prod')"
        await by_stack.get_topic("t")
        await AsyncClient(gateway.url, token=noting("token", lambda: "jwt")).get_topic("t")

    asyncio.run(main())
    assert threads.keys() == {"credentials", "stack", "TLS", "token"}
    assert threading.current_thread() not in threads.values()


def test_tasks_that_share_a_listing_get_each_item_once(gateway):
    gateway.answer = lambda request: (
        200,
        {
            "topics": [TOPIC | {"name": request.query.get("page", "a")}],
            "next_page": "page" not in request.query and "b",
        },
    )

    async def main():
        listing = AsyncClient(gateway.url).list_topics()
        return await asyncio.gather(*(anext(listing, None) for _ in range(3)))

    assert sorted(topic.name for topic in asyncio.run(main()) if topic) == ["a", "b"]


def test_a_gatherer_with_many_failures_raises_one_and_logs_none(server, caplog):
    async def main():
        async with AsyncClient(server.url).gather() as gathered:
            for number in range(3):
                await gathered.produce("missing", number)

    with pytest.raises(NotFound):
        asyncio.run(main())
    assert [record for record in caplog.records if record.name == "asyncio"] == []
