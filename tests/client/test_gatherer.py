import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandtimer import InvalidInput, NotFound
from tests.support.client import wait_until


def waiting(client):
    return sum(len(getattr(queue, "waiting", queue)) for queue in list(client._batcher._queues.values()))


def test_produces_that_wait_on_one_request_share_the_next(connect, gateway, topic):
    client, release = connect(gateway.url), threading.Event()
    gateway.answer = lambda request: release.wait(60) and gateway.forward(request)
    with ThreadPoolExecutor(20) as pool:
        futures = [pool.submit(client.produce, topic, 0)]
        wait_until(lambda: gateway.requests)
        futures += [pool.submit(client.produce, topic, number) for number in range(1, 20)]
        wait_until(lambda: waiting(client) == 19)
        release.set()
    assert [len(request.body["messages"]) for request in gateway.requests] == [1, 19]
    values = {message.id: message.value for message in client.browse(topic)}
    assert [values[future.result().id] for future in futures] == list(range(20))


def test_one_thread_gathers_produces_and_acks_in_order(connect, gateway, topic):
    client = connect(gateway.url)
    with client.gather(linger_seconds=60) as gathered:
        produced = [gathered.produce(topic, number) for number in range(120)]
    deliveries = []
    while len(deliveries) < 120:
        deliveries += client.consume(topic, "g", max_messages=500, wait_seconds=5)
    assert [(d.id, d.value) for d in deliveries] == [(future.result().id, n) for n, future in enumerate(produced)]
    with client.gather(linger_seconds=60) as gathered:
        acked = [gathered.ack(delivery) for delivery in deliveries[1:]]
        nacked = gathered.nack(deliveries[0], delay=3600)
    assert {future.result() for future in [*acked, nacked]} == {"ok"}
    assert [len(gateway.sent_to(route)) for route in ("/messages", "/ack", "/nack")] == [1, 1, 1]
    assert client.get_group(topic, "g").in_flight == 1


def test_a_lone_message_goes_out_with_no_flush(client, topic):
    assert client.gather().produce(topic, "alone").result(60).partition == 0


def test_one_bad_message_fails_alone(client, topic):
    with pytest.raises(InvalidInput, match="partition"), client.gather(linger_seconds=60) as gathered:
        futures = [gathered.produce(topic, number, partition=7 if number == 3 else 0) for number in range(8)]
    assert [number for number, future in enumerate(futures) if future.exception()] == [3]
    assert sorted(message.value for message in client.browse(topic)) == [0, 1, 2, 4, 5, 6, 7]


def test_a_failure_is_raised_even_if_no_future_is_read(client):
    with pytest.raises(NotFound), client.gather() as gathered:
        gathered.produce("missing", 1)
