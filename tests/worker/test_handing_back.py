"""Messages that a worker took and did not start, with a stack that has release and with one that has not."""

import threading

import pytest

from sandtimer import Client, Snooze
from sandtimer.runtime import Runtime
from tests.format.release import rolled_back
from tests.support.client import Gateway, problem, wait_until
from tests.support.memory_dynamodb import MemoryDynamoDB
from tests.support.stack import Stack
from tests.worker.running import attempts_left_in, fill, receipts_sent, running, unsettled

# As IAM, API Gateway and the local server answer.
refusals = pytest.mark.parametrize(
    "refusal",
    [(403, {"message": "Forbidden"}), (404, {"message": "Not Found"}), problem(404, "route_not_found")],
    ids=["403", "404", "local 404"],
)


def refuse_release(gateway, refusal):
    gateway.answer = lambda request: refusal if request.path.endswith("/release") else gateway.forward(request)


class Hanging:
    """A worker with one place. Its first message is quick, so it fetches ahead, and its second hangs."""

    def __init__(self, make_worker, gateway, topic, **options):
        self.seen, self.hangs, self.go_on = [], threading.Event(), threading.Event()
        self.worker = make_worker(gateway.url, {"sign": False}, concurrency=1, wait_seconds=0.2, **options)
        self.worker.subscribe(topic, self.handle)

    def handle(self, message):
        self.seen.append(message.value)
        if message.value == 1:
            self.hangs.set()
            self.go_on.wait(60)


def test_a_stop_releases_what_was_fetched_ahead(make_worker, gateway, client, topic):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 50)
    hanging = Hanging(make_worker, gateway, topic)
    with running(hanging.worker):
        wait_until(lambda: hanging.hangs.is_set() and client.get_group(topic, "g").in_flight > 2)
        hanging.worker.stop()
        wait_until(lambda: gateway.sent_to("/release"))
        hanging.go_on.set()
    assert (hanging.seen, attempts_left_in(client, topic)) == ([0, 1], [1] * 48)
    assert client.get_group(topic, "g").dead == 0


def test_a_stop_with_no_time_to_spare_releases_too(make_worker, gateway, client, topic):
    client.set_group(topic, "g", max_attempts=1)
    fill(client, topic, 50)
    hanging = Hanging(make_worker, gateway, topic, shutdown_seconds=0)
    with running(hanging.worker):
        assert hanging.hangs.wait(60)
    hanging.go_on.set()
    assert (attempts_left_in(client, topic), client.get_group(topic, "g").dead) == ([1] * 48, 0)


def test_an_idle_worker_gets_what_waits_behind_a_hanging_handler(make_worker, gateway, client, topic):
    client.set_group(topic, "g", max_attempts=1)  # So a lease that ran out would show as a dead letter.
    fill(client, topic, 50)
    hanging, idle, rest = (
        Hanging(make_worker, gateway, topic, lease_seconds=3),
        make_worker(client.url, wait_seconds=0.2),
        [],
    )
    idle.subscribe(topic, lambda message: rest.append(message.value))
    with running(hanging.worker):
        assert hanging.hangs.wait(60)
        wait_until(lambda: gateway.sent_to("/release"))
        consumes, extends = len(gateway.sent_to("/consume")), len(gateway.sent_to("/extend"))
        with running(idle):
            wait_until(lambda: len(rest) == 48 and len(gateway.sent_to("/extend")) > extends)
        assert len(gateway.sent_to("/consume")) == consumes, "a stuck worker fetches nothing"
        hanging.go_on.set()
    assert (sorted(rest), client.get_group(topic, "g").dead) == (list(range(2, 50)), 0)
    assert len(set(receipts_sent(gateway, "extend"))) == 1


@refusals
def test_without_release_a_stop_runs_what_was_fetched(make_worker, gateway, client, topic, refusal):
    refuse_release(gateway, refusal)
    fill(client, topic, 10)
    hanging = Hanging(make_worker, gateway, topic)
    with running(hanging.worker):
        assert hanging.hangs.wait(60)
        hanging.worker.stop()
        wait_until(lambda: gateway.sent_to("/release"))
        hanging.go_on.set()
    assert (hanging.seen, unsettled(client, topic)) == (list(range(10)), 0)


@refusals
def test_without_release_a_stop_nacks_what_it_has_no_time_for(make_worker, gateway, client, topic, refusal):
    refuse_release(gateway, refusal)
    fill(client, topic, 10)
    hanging = Hanging(make_worker, gateway, topic, shutdown_seconds=0.2)
    with running(hanging.worker):
        assert hanging.hangs.wait(60)
    hanging.go_on.set()
    assert attempts_left_in(client, topic) == [2] * 8


def test_without_release_a_stuck_worker_nacks(make_worker, gateway, client, topic):
    refuse_release(gateway, (403, {"message": "Forbidden"}))
    fill(client, topic, 10)
    hanging = Hanging(make_worker, gateway, topic, lease_seconds=2)
    with running(hanging.worker):
        wait_until(lambda: gateway.sent_to("/nack"))
        assert wait_until(lambda: attempts_left_in(client, topic)) == [2] * 8
        hanging.go_on.set()


def test_the_first_release_of_the_stack_is_asked_once_for_what_it_lacks(make_worker):
    stack, one_at_a_time, attempts = rolled_back(Stack(MemoryDynamoDB(), Runtime())), threading.Lock(), []

    def answer(request):
        with one_at_a_time:
            return stack.call(request.method, request.path, request.data.decode() or None)[:2]

    def handle(message):
        attempts.append(message.attempt)
        if message.attempt < 3:
            raise Snooze(0.01)

    with Gateway() as gateway:
        gateway.answer = answer
        client = Client(gateway.url)
        client.create_topic("old")
        fill(client, "old", 1)
        worker = make_worker(client.url, wait_seconds=0.02)
        worker.subscribe("old", handle)
        with running(worker):
            wait_until(lambda: len(attempts) == 3)
        assert (attempts, unsettled(client, "old")) == ([1, 2, 3], 0)
    assert sum(bool({"isolate", "ack"} & set(request.body)) for request in gateway.sent_to("/consume")) == 1
    assert len(gateway.sent_to("/release")) == 1
    assert [(r.body["delay"], r.body["reason"]) for r in gateway.sent_to("/nack")] == [(0.01, "snoozed")] * 2
