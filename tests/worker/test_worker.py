import signal
import subprocess
import sys
import threading
import uuid

import pytest

from sandtimer import InvalidInput, NotFound, Retry, Snooze, Worker
from tests.support.client import problem, wait_until
from tests.worker.running import fill, receipts_sent, running, unsettled


def test_each_topic_has_its_handler_and_acks_are_gathered(make_worker, gateway, client, new_topic):
    first, second, seen = new_topic(), new_topic(), []
    fill(client, first, 200)
    fill(client, second, 1)
    worker = make_worker(gateway.url)
    worker.subscribe(first, lambda message: seen.append(message.value))

    @worker.handler(second)
    async def handle(message):
        seen.append(-1)

    worker.run(until_idle=True)
    assert sorted(seen) == list(range(-1, 200))
    assert (unsettled(client, first), unsettled(client, second)) == (0, 0)
    assert len(gateway.sent_to("/ack")) < 50


def test_concurrency_is_reached_and_kept_beside_an_idle_topic(make_worker, client, new_topic):
    busy, idle, together, active, peaks = new_topic(), new_topic(), threading.Barrier(3), set(), []
    fill(client, busy, 9)

    def handle(message):
        active.add(message.id)
        together.wait(30)
        peaks.append(len(active))
        together.wait(30)
        active.remove(message.id)

    worker = make_worker(client.url, concurrency=3, wait_seconds=0.2)
    worker.subscribe(idle, handle)
    worker.subscribe(busy, handle)
    with running(worker):
        wait_until(lambda: len(peaks) == 9)
    assert peaks == [3] * 9


def test_an_exception_nacks_with_its_reason(make_worker, client, topic):
    client.set_group(topic, "g", max_attempts=3, backoff=0.01)
    client.produce(topic, "x")

    def handle(message):
        raise [Retry("not yet", delay="10ms"), SystemExit(), ValueError("no such user")][message.attempt - 1]

    worker = make_worker(client.url, wait_seconds=0.2)
    worker.subscribe(topic, handle)
    with running(worker):
        (dead,) = wait_until(lambda: list(client.list_dead(topic, "g")))
    assert (dead.attempt, dead.reason) == (3, "ValueError: no such user")


def test_the_lease_is_extended_while_the_handler_runs(make_worker, gateway, client, topic):
    fill(client, topic, 1)
    attempts = []

    def handle(message):
        attempts.append(message.attempt)
        wait_until(lambda: len(gateway.sent_to("/extend")) >= 4)

    worker = make_worker(gateway.url, lease_seconds=2, wait_seconds=0.2)
    worker.subscribe(topic, handle)
    with running(worker):
        wait_until(lambda: not unsettled(client, topic))
    assert (attempts, unsettled(client, topic)) == ([1], 0)


def test_an_outage_is_waited_out_and_acks_survive_it(make_worker, gateway, client, topic):
    fill(client, topic, 1)
    seen = []

    def fail_each_route_twice(request):
        return problem(503, "unavailable") if len(gateway.sent_to(request.path)) <= 2 else gateway.forward(request)

    gateway.answer = fail_each_route_twice
    worker = make_worker(gateway.url, {"max_attempts": 1}, wait_seconds=0.2)
    worker.subscribe(topic, seen.append)
    with running(worker):
        wait_until(lambda: not unsettled(client, topic))
    assert len(seen) == 1


def test_uuids_name_the_topic_the_group_and_the_consumer(client):
    name, seen = uuid.uuid4(), []
    client.create_topic(name)
    client.produce(name, 1)
    wait_until(lambda: client.set_group(name, name).lag)
    worker = Worker(client, name, consumer=name)
    worker.subscribe(name, seen.append)
    with pytest.raises(InvalidInput, match="one handler"):
        worker.subscribe(str(name), print)
    worker.run(until_idle=True)
    assert ([(m.topic, m.group) for m in seen], client.get_group(name, name).in_flight) == ([(str(name),) * 2], 0)


def test_a_missing_topic_stops_the_worker(make_worker, client):
    worker = make_worker(client.url)
    worker.subscribe("missing", print)
    with pytest.raises(NotFound):
        worker.run()


def test_a_handler_that_outlasts_the_shutdown_is_not_acked(make_worker, client, topic):
    fill(client, topic, 1)
    release = threading.Event()
    worker = make_worker(client.url, shutdown_seconds=0.1)
    worker.subscribe(topic, lambda _: (worker.stop(), release.wait(60)))
    worker.run(until_idle=True)
    release.set()
    assert client.get_group(topic, "g").in_flight == 1


def test_sigterm_lets_the_running_handler_finish_and_ack(server, client, topic):
    fill(client, topic, 1)
    program = f"""
from sandtimer import Worker, Client, Worker
worker = Worker(Client({server.url!r}), "g", concurrency=1, wait_seconds=0.2)
worker.subscribe({topic!r}, lambda message: (print("started", flush=True), input()))
worker.run()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            process.send_signal(signal.SIGTERM)
            process.communicate(b"\n", timeout=60)
        finally:
            process.kill()
    assert (process.returncode, unsettled(client, topic)) == (0, 0)


def test_a_snooze_spends_no_attempt(make_worker, gateway, client, topic):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 1)
    attempts = []

    def handle(message):
        attempts.append(message.attempt)
        if len(attempts) < 3:
            raise Snooze("50ms")

    worker = make_worker(gateway.url, wait_seconds=0.2)
    worker.subscribe(topic, handle)
    with running(worker):
        wait_until(lambda: len(attempts) == 3)
    assert (attempts, unsettled(client, topic), client.get_group(topic, "g").dead) == ([1, 1, 1], 0, 0)
    assert [request.body["delay"] for request in gateway.sent_to("/release")] == [0.05, 0.05]


@pytest.mark.parametrize("late", [lambda: None, lambda: 1 / 0], ids=["returns", "raises"])
def test_a_timeout_nacks_and_frees_the_place_and_a_late_end_changes_nothing(make_worker, client, topic, late):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 2)
    unblock, threads = threading.Event(), {}

    def handle(message):
        threads[message.value] = threading.current_thread()
        if message.value == 0:
            unblock.wait(60)
            late()

    worker = make_worker(client.url, concurrency=1, timeout="500ms", wait_seconds=0.2)
    worker.subscribe(topic, handle)
    with running(worker):
        wait_until(lambda: 1 in threads and not unsettled(client, topic))
        unblock.set()
        wait_until(lambda: not threads[0].is_alive())
        client.produce(topic, 2)
        wait_until(lambda: 2 in threads)
    dead = [(letter.value, letter.reason) for letter in client.list_dead(topic, "g")]
    assert (dead, unsettled(client, topic)) == ([(0, "the handler timed out after 0.5 s")], 0)


def test_without_prefetch_only_free_places_are_filled_and_acks_ride_along(make_worker, gateway, client, topic):
    fill(client, topic, 30)
    worker = make_worker(gateway.url, concurrency=1, prefetch=0)
    worker.subscribe(topic, lambda _: None)
    worker.run(until_idle=True)
    consumes = [request.body for request in gateway.sent_to("/consume")]
    carried = [receipt for body in consumes for receipt in body.get("ack", ())]
    assert {body["max_messages"] for body in consumes} == {1}
    assert (len(carried) + len(receipts_sent(gateway, "ack")), unsettled(client, topic)) == (30, 0)
    assert len(carried) > len(gateway.sent_to("/ack"))


def test_an_ack_does_not_wait_for_the_poll_under_way(make_worker, gateway, client, topic):
    fill(client, topic, 1)
    polling, answer = threading.Event(), threading.Event()

    def hold_later_polls(request):
        if request.path.endswith("/consume") and len(gateway.sent_to("/consume")) > 1:
            polling.set()
            answer.wait(120)
        return gateway.forward(request)

    gateway.answer = hold_later_polls
    worker = make_worker(gateway.url, {"timeout_seconds": 120}, wait_seconds=0.2)
    worker.subscribe(topic, lambda _: polling.wait(60))
    with running(worker):
        wait_until(lambda: not unsettled(client, topic))
        answer.set()
    assert len(receipts_sent(gateway, "ack")) == 1


@pytest.mark.parametrize("failure", [problem(503, "unavailable"), problem(400, "invalid_receipt")], ids=["503", "400"])
def test_a_consume_that_fails_with_its_acks_does_not_stop_the_worker(make_worker, gateway, client, topic, failure):
    fill(client, topic, 5)
    gateway.answer = lambda request: failure if "ack" in request.body else gateway.forward(request)
    seen = []
    worker = make_worker(gateway.url, {"max_attempts": 1}, concurrency=1, prefetch=0, wait_seconds=0.2)
    worker.subscribe(topic, lambda message: seen.append(message.value))
    with running(worker):
        wait_until(lambda: not unsettled(client, topic))
    assert seen == [0, 1, 2, 3, 4]
    assert any("ack" in request.body for request in gateway.requests)
    assert all(request.body["isolate"] for request in gateway.sent_to("/consume"))


@pytest.mark.parametrize(
    "options",
    [{"prefetch": -1}, {"prefetch": 501}, {"prefetch": 1.5}, {"timeout": 0}, {"timeout": "soon"}, {"group": ".."}],
)
def test_bad_options_are_refused(make_worker, client, options):
    with pytest.raises(InvalidInput):
        make_worker(client.url, **options)
