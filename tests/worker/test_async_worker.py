"""What is particular to `AsyncWorker`. The other files test the rules that it shares with `Worker` on both."""

import asyncio
import contextvars
import signal
import threading
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest

from sandtimer import AsyncClient, AsyncWorker, InvalidInput, NotFound, Retry, Snooze, Worker
from tests.support.client import wait_until
from tests.worker.running import attempts_left_in, fill, running, unsettled


def worker_of(url, topic, handler, **options):
    worker = AsyncWorker(AsyncClient(url), "g", wait_seconds=0.2, **options)
    worker.subscribe(topic, handler)
    return worker


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


@asynccontextmanager
async def as_a_task(worker):
    task = asyncio.create_task(worker.run())
    try:
        yield task
    finally:
        if not task.cancelling():
            task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


def reasons(client, topic):
    return [letter.reason for letter in client.list_dead(topic, "g")]


def test_a_thousand_handlers_wait_at_once_with_no_thread_each(server, client, topic):
    fill(client, topic, 1000)
    together, threads = asyncio.Barrier(1000), []

    async def handle(message):
        await together.wait()
        threads.append(sum(thread.name == "sandtimer-worker" for thread in threading.enumerate()))

    before = sum(thread.name == "sandtimer-worker" for thread in threading.enumerate())
    asyncio.run(worker_of(server.url, topic, handle, concurrency=1000).run(until_idle=True))
    assert (len(threads), unsettled(client, topic)) == (1000, 0)
    assert max(threads) <= before


@pytest.mark.parametrize("wrap", [lambda handle: handle, lambda handle: lambda m: handle(m)], ids=["async", "lambda"])
def test_handlers_have_the_callers_loop_context_and_signal_handlers(server, client, topic, wrap):
    fill(client, topic, 4)
    variable, seen = contextvars.ContextVar("variable"), []

    def surroundings():
        return asyncio.get_running_loop(), variable.get(), *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))

    async def main():
        async def handle(message):
            (await shared.get(f"{server.url}/topics/{topic}")).raise_for_status()
            seen.append(surroundings())
            variable.set("one handler's own")

        variable.set("the caller's")
        expected = surroundings()
        async with httpx.AsyncClient(trust_env=False) as shared:
            await worker_of(server.url, topic, wrap(handle), concurrency=1).run(until_idle=True)
        assert seen == [expected] * 4

    asyncio.run(main())


def test_a_plain_handler_does_not_block_the_loop(server, client, topic):
    fill(client, topic, 1)
    started, go_on, released = threading.Event(), threading.Event(), []

    async def main():
        async with as_a_task(worker_of(server.url, topic, lambda _: (started.set(), released.append(go_on.wait(60))))):
            await until(started.is_set)
            go_on.set()

    asyncio.run(main())
    assert (released, unsettled(client, topic)) == ([True], 0)


def test_the_lease_is_extended_while_a_handler_blocks_the_loop(gateway, client, topic):
    fill(client, topic, 1)

    async def handle(message):
        wait_until(lambda: gateway.sent_to("/extend"))

    asyncio.run(worker_of(gateway.url, topic, handle, lease_seconds=3).run(until_idle=True))
    assert (unsettled(client, topic), gateway.sent_to("/nack")) == (0, [])


class Hanging:
    """The first message is quick, so a worker with one place fetches ahead. The second waits for `go_on`."""

    def __init__(self):
        self.finished, self.cancelled, self.hangs, self.go_on = [], [], asyncio.Event(), asyncio.Event()

    async def handle(self, message):
        if message.value == 1:
            self.hangs.set()
            try:
                await self.go_on.wait()
            except asyncio.CancelledError:
                await asyncio.sleep(0)  # Cleaning up may take a turn of the loop.
                self.cancelled.append(message.value)
                raise
        self.finished.append(message.value)


@asynccontextmanager
async def in_an_anyio_group(worker):
    async def run():
        async with anyio.create_task_group() as group:
            group.start_soon(worker.run)
            groups.append(group)

    groups = []
    task = asyncio.create_task(run())
    await until(lambda: groups)
    yield groups[0].cancel_scope
    await task


@pytest.mark.parametrize("start", [as_a_task, in_an_anyio_group])
def test_a_cancel_finishes_what_runs_and_releases_the_rest(gateway, client, topic, start):
    fill(client, topic, 50)
    hanging = Hanging()

    async def main():
        async with start(worker_of(gateway.url, topic, hanging.handle, concurrency=1)) as run:
            await hanging.hangs.wait()
            await until(lambda: client.get_group(topic, "g").in_flight > 2)
            run.cancel()
            await until(lambda: gateway.sent_to("/release") and client.get_group(topic, "g"))
            hanging.go_on.set()

    asyncio.run(main())
    assert (hanging.finished, unsettled(client, topic), attempts_left_in(client, topic)) == ([0, 1], 48, [1] * 48)


@pytest.mark.parametrize(("shutdown_seconds", "cancels"), [(0.1, 1), (3600, 2)], ids=["grace ends", "second cancel"])
def test_a_handler_that_outlasts_the_stop_is_cancelled_and_not_settled(
    gateway, client, topic, shutdown_seconds, cancels
):
    fill(client, topic, 2)
    hanging = Hanging()
    worker = worker_of(gateway.url, topic, hanging.handle, concurrency=1, shutdown_seconds=shutdown_seconds)

    async def main():
        async with as_a_task(worker) as task:
            await hanging.hangs.wait()
            for _ in range(cancels):
                task.cancel()
                await asyncio.sleep(0)
        assert (hanging.cancelled, asyncio.all_tasks()) == ([1], {asyncio.current_task()})

    asyncio.run(main())
    assert (client.get_group(topic, "g").in_flight, gateway.sent_to("/nack")) == (1, [])


def test_a_timeout_cancels_the_handler_and_frees_its_place(server, client, topic):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 3)
    hanging = Hanging()

    async def main():
        async with as_a_task(worker_of(server.url, topic, hanging.handle, concurrency=1, timeout="1s")):
            await until(lambda: hanging.cancelled and not unsettled(client, topic))

    asyncio.run(main())
    assert (hanging.finished, reasons(client, topic)) == ([0, 2], ["the handler timed out after 1 s"])


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Retry("not yet"), "not yet"),
        (ValueError("no such user"), "ValueError: no such user"),
        (SystemExit(), "SystemExit"),
        (asyncio.CancelledError(), "the handler was cancelled"),
    ],
)
def test_a_snooze_spends_no_attempt_and_any_other_exception_nacks(server, client, topic, error, reason):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 1)
    errors = [error, Snooze("10ms")]

    async def handle(message):
        raise errors.pop()

    async def main():
        async with as_a_task(worker_of(server.url, topic, handle)):
            assert await until(lambda: reasons(client, topic)) == [reason]

    asyncio.run(main())


def test_it_runs_once_at_a_time_and_again_on_another_loop(server, client, topic):
    seen = []

    async def handle(message):
        with pytest.raises(InvalidInput, match="one `run` at a time"):
            await worker.run()
        seen.append(message.value)
        worker.stop()

    worker = worker_of(server.url, topic, handle)
    for value in "ab":
        client.produce(topic, value)
        asyncio.run(worker.run())
    assert (seen, unsettled(client, topic)) == (["a", "b"], 0)


def test_a_stack_is_looked_up_off_the_loop_and_its_absence_is_raised_and_logged(monkeypatch, caplog):
    threads = []

    def stack_url(self, stack):
        threads.append(threading.current_thread())
        raise NotFound("there is no stack")

    monkeypatch.setattr("sandtimer.client.aws.Aws.stack_url", stack_url)
    worker = AsyncWorker(AsyncClient(stack="prod"), "g")
    worker.subscribe("t", print)
    with pytest.raises(NotFound, match="no stack"):
        asyncio.run(worker.run())
    assert threads and threading.current_thread() not in threads
    assert "the worker has stopped: there is no stack" in caplog.messages


def test_either_worker_takes_either_client(server, client, topic):
    seen = []
    for worker in (Worker(AsyncClient(server.url), "g"), AsyncWorker(client, "g")):
        fill(client, topic, 1)
        worker.subscribe(topic, seen.append)
        if run := worker.run(until_idle=True):
            asyncio.run(run)
    assert (len(seen), unsettled(client, topic)) == (2, 0)


def test_a_plain_handler_that_gets_no_thread_is_nacked(server, client, topic, monkeypatch):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 1)
    start = threading.Thread.start

    def start_all_but_handlers(thread):
        if thread.name == "sandtimer-worker":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_all_but_handlers)
    asyncio.run(worker_of(server.url, topic, print).run(until_idle=True))
    assert reasons(client, topic) == ["RuntimeError: can't start new thread"]


def test_under_worker_a_shared_httpx_client_fails_with_a_reason_that_names_async_worker(server, client, topic):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 2)
    shared = httpx.AsyncClient(trust_env=False, limits=httpx.Limits(keepalive_expiry=None))

    async def handle(message):
        await shared.get(f"{server.url}/topics/{topic}")

    worker = Worker(client, "g", concurrency=1)
    worker.subscribe(topic, handle)
    worker.run(until_idle=True)
    (reason,) = reasons(client, topic)
    assert reason.startswith("RuntimeError: Event loop is closed") and reason.endswith("use AsyncWorker)")


@pytest.mark.parametrize(
    ("cause", "is_advised"),
    [("Event loop is closed", True), ("<Lock> is bound to a different event loop", True), ("no such user", False)],
)
def test_the_advice_outlasts_wrapping_and_a_long_reason(client, topic, caplog, cause, is_advised):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 1)

    async def handle(message):
        raise ValueError("é" * 600) from RuntimeError(cause)

    worker = Worker(client, "g", wait_seconds=0.2)
    worker.subscribe(topic, handle)
    with running(worker):
        (reason,) = wait_until(lambda: reasons(client, topic))
    logged = any("AsyncWorker" in line for line in caplog.messages)
    assert (reason.endswith("use AsyncWorker)"), logged) == (is_advised, is_advised)
