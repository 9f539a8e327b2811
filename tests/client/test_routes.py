"""Each of the client's calls, against the local server."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from sandtimer import Backoff, Conflict, InvalidInput, NewEntry, NewMessage, NotFound, Receipt
from tests.support.client import HANG_UP

LATER = datetime.now(UTC).replace(microsecond=0) + timedelta(days=400)


def test_topics(client):
    made = client.create_topic("orders", partitions=2, retention_seconds=3600, dedupe_seconds=60)
    assert (made.kind, made.partitions, made.retention_seconds, made.dedupe_seconds) == ("timer", 2, 3600, 60)
    assert client.get_topic("orders") == made
    assert made in list(client.list_topics())
    with pytest.raises(Conflict) as caught:
        client.create_topic("orders", partitions=3)
    assert caught.value.code == "topic_exists"
    assert client.update_topic("orders", partitions=3).partitions == 3
    client.delete_topic("orders")
    with pytest.raises(NotFound):
        client.get_topic("orders")


def test_values_come_back_equal(connect, server, topic):
    client = connect(server.url, parse_float=Decimal)
    values = [None, "", b"", b"\xff\x00", {"é": [1, True]}, 10**30, Decimal("0.10000000000000000001")]
    client.produce_many(topic, [NewMessage(value, key="k", headers={"h": "1"}) for value in values])
    deliveries = client.consume(topic, "g", wait_seconds=5)
    assert [(d.value, d.key, d.headers, d.attempt) for d in deliveries] == [(v, "k", {"h": "1"}, 1) for v in values]


def test_browse_get_and_cancel(client, topic):
    soon, late = (
        client.produce(topic, "soon", delay=timedelta(hours=1)),
        client.produce(topic, "late", deliver_at=LATER),
    )
    assert late.deliver_at == LATER
    assert [message.value for message in client.browse(topic, from_=LATER)] == ["late"]
    assert [message.value for message in client.browse(topic, to=LATER, partition=0)] == ["soon"]
    assert client.get_message(topic, soon.id).value == "soon"
    assert client.cancel(topic, soon.id, partition=0) == "cancelled"
    assert [message.id for message in client.browse(topic)] == [late.id]


def test_an_idempotent_produce_whose_answer_is_lost_stores_one_message(connect, gateway, topic, no_pauses):
    gateway.answer = lambda request: (gateway.forward(request), HANG_UP)[len(gateway.requests) == 1]
    client = connect(gateway.url)
    produced = client.produce(topic, "once", delay="1h", idempotent=True)
    assert [message.id for message in client.browse(topic)] == [produced.id]


def test_named_timers(client, topic):
    assert client.set_timer(topic, "visit:1@clinic", "a", delay="2 days").previous is None
    assert client.set_timer(topic, "visit:1@clinic", b"b", deliver_at=LATER).previous == "cancelled"
    timer = client.get_timer(topic, "visit:1@clinic")
    assert (timer.value, timer.deliver_at, timer.status) == (b"b", LATER, "pending")
    assert list(client.list_timers(topic, prefix="visit:")) == [timer]
    assert client.delete_timer(topic, timer.name) == "cancelled"


def test_a_message_goes_to_the_dead_letters_and_back(client, topic):
    group = client.set_group(topic, "g", max_attempts=1, backoff=Backoff(initial_seconds=2, multiplier=3))
    assert (group.max_attempts, group.backoff.initial_seconds, group.backoff.multiplier) == (1, 2, 3)
    client.produce_many(topic, [NewMessage("a"), NewMessage("b")])
    deliveries = client.consume(topic, "g", wait_seconds=5)
    assert client.extend(deliveries[0], lease_seconds=600) == "ok"
    assert client.nack(deliveries, reason="broken \ud800" + "é" * 5000) == ["ok", "ok"]
    assert [(dead.value, dead.reason[:6]) for dead in client.list_dead(topic, "g")] == [
        ("a", "broken"),
        ("b", "broken"),
    ]
    assert (client.redrive(topic, "g", ids=[deliveries[0].id]), client.discard(topic, "g")) == (1, 1)
    (again,) = client.consume(topic, "g", wait_seconds=5)
    assert (again.value, client.ack(Receipt(topic=topic, group="g", receipt=again.receipt))) == ("a", "ok")


def test_a_release_spends_no_attempt(client, topic):
    client.set_group(topic, "g", max_attempts=1)
    client.produce(topic, "a")
    (first,) = client.consume(topic, "g", wait_seconds=5)
    assert client.release(first) == "ok"
    (second,) = client.consume(topic, "g", wait_seconds=5)
    assert (second.attempt, client.release([first, second], delay=timedelta(hours=1))) == (1, ["stale", "ok"])
    assert client.consume(topic, "g") == []


def test_a_consume_acks_first(client, topic):
    client.produce_many(topic, [NewMessage("a"), NewMessage("b")])
    (first,) = client.consume(topic, "g", max_messages=1, wait_seconds=5)
    with pytest.raises(InvalidInput, match="same topic and group"):
        client.consume(topic, "other", ack=first)
    second = client.consume(topic, "g", wait_seconds=5, ack=first)
    assert client.consume(topic, "g", ack=second) == []
    assert client.ack([first, *second]) == ["gone", "gone"]


def test_groups(client, topic):
    client.produce(topic, "a")
    client.ack(client.consume(topic, "g", wait_seconds=5))
    assert client.get_group(topic, "g").partitions[0].lag == 0
    assert client.seek(topic, "g", "earliest").lag == 1
    assert client.set_group(topic, "g", paused=True, push=False).paused
    assert [group.name for group in client.list_groups(topic)] == ["g"]
    client.delete_group(topic, "g")
    assert list(client.list_groups(topic)) == []


def test_entries(client, new_topic):
    topic, key = new_topic(kind="kv"), "a,b/é &=+%"
    version = client.put_entry(topic, key, None, if_version=0)
    with pytest.raises(Conflict):
        client.put_entry(topic, key, 1, if_version=0)
    assert client.get_entry(topic, key).version == version
    assert len(client.put_entries(topic, [NewEntry("n", n, clustering_key=f"{n:03}") for n in range(120)])) == 120
    assert [entry.value for entry in client.list_entries(topic, key="n")] == list(range(120))
    client.delete_entry(topic, key, if_version=version)
    assert list(client.list_entries(topic, prefix="a")) == []


def test_a_write_for_the_other_kind_of_topic_stores_nothing(client, new_topic):
    timers, entries = new_topic(), new_topic(kind="kv")
    with pytest.raises(Conflict):
        client.put_entries(timers, [NewEntry("k", 1)])
    with pytest.raises(Conflict):
        client.produce(entries, 1, key="k")
    assert [*client.browse(timers), *client.list_entries(entries)] == []
