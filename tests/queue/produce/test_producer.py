import base64
import json
from collections import Counter
from decimal import Decimal

import pytest

from sandtimer import sandflake
from tests.support.api import event
from tests.support.handles import DAY, HOUR, YEAR, Topic, ids, memory_only, ms, refused, rfc3339, values

VALUES = [
    *(None, True, False, 0, -1, 1.5, 10**40, "", "text", "\x00\x7f\u2028\U0001f600", "\ud800"),
    *([], {}, {"": [None, {"value": "é"}]}),
]


def test_any_json_value_comes_back_equal(topic, group):
    topic.fill(VALUES)
    for messages in (topic.browse(), group.drain()):
        assert json.dumps(values(messages)) == json.dumps(VALUES)
        assert not any("value_base64" in message for message in messages)


def test_numbers_keep_every_digit(stack, topic):
    numbers = "[0.1000000000000000000000001,123456789012345678901234567890.5,1e400,1E-400,1.10,-0.0]"
    topic.ok("POST", "/messages", f'{{"messages": [{{"value": {numbers}}}]}}')
    answer = stack.apis["consume"].handle(event("POST", topic.group().path + "/consume"), None)
    assert values(json.loads(answer["body"], parse_float=Decimal)["messages"]) == [
        json.loads(numbers, parse_float=Decimal)
    ]


def test_bytes_come_back_as_bytes(topic, group):
    sent = [base64.b64encode(data).decode() for data in (b"", b'"json"', bytes(range(256)))]
    topic.send(*({"value_base64": text} for text in sent))
    received = group.drain()
    assert [message["value_base64"] for message in received] == sent
    assert not any("value" in message for message in received)


def test_a_delivery_has_all_that_was_sent(stack, topic, group):
    now_ms, headers = stack.runtime.now_ms(), {"trace": "é", "": ""}
    sent = topic.produce({"to": "ann"}, key="user:1", headers=headers, delay=5)
    topic.produce("bare", delay=5.5)
    topic.produce("empty", key="", headers={}, delay=6)
    full, bare, empty = group.drain_after(6)
    assert sent == {"id": sent["id"], "partition": 0, "deliver_at": rfc3339(now_ms + 5000), "duplicate": False}
    assert full == {
        "id": sent["id"],
        "partition": 0,
        "receipt": full["receipt"],
        "attempt": 1,
        "value": {"to": "ann"},
        "key": "user:1",
        "headers": headers,
        "deliver_at": sent["deliver_at"],
        "produced_at": rfc3339(now_ms),
        "timer": None,
    }
    assert (bare["key"], bare["headers"], empty["key"], empty["headers"]) == (None, {}, "", {})


def test_each_way_to_say_when(stack, topic):
    now_ms = stack.runtime.now_ms()
    at_ms = 1_935_392_400_000
    ways = [
        ({"delay": 90}, now_ms + 90_000),
        ({"delay": 1.25}, now_ms + 1250),
        ({"delay": "90s"}, now_ms + 90_000),
        ({"delay": "1h30m"}, now_ms + 5_400_000),
        ({"delay": "2 days"}, now_ms + 2 * DAY * 1000),
        ({"delay": 100 * YEAR}, now_ms + 100 * YEAR * 1000),
        ({"deliver_at": "2031-05-01T09:00:00Z"}, at_ms),
        ({"deliver_at": "2031-05-01T11:00:00.250+02:00"}, at_ms + 250),
        ({"deliver_at": "Thu May  1 09:00:00 UTC 2031"}, at_ms),
        ({"deliver_at": 1935392400}, at_ms),
        ({"deliver_at": 1935392400.25}, at_ms + 250),
        ({"deliver_at": "1935392400000"}, at_ms),
        ({"id": sandflake.make(at_ms, 1, 2, 3)}, at_ms),
        ({"delay": 90, "deliver_at": None, "id": None}, now_ms + 90_000),
    ]
    sent = topic.send(*({"value": 1, **when} for when, _ in ways))
    assert [each["deliver_at"] for each in sent] == [rfc3339(due_ms) for _, due_ms in ways]
    assert [sandflake.time_ms(id) for id in ids(sent)] == [due_ms for _, due_ms in ways]


def test_no_time_or_one_that_has_passed_means_now(stack, topic, group):
    now_ms = stack.runtime.now_ms()
    ways = [{}, {"delay": 0}, {"deliver_at": "2001-01-01T00:00:00Z"}, {"deliver_at": "1900-01-01T00:00:00Z"}]
    sent = topic.send(*({"value": 1, **when} for when in ways))
    assert all(0 <= ms(each["deliver_at"]) - now_ms <= 200 for each in sent)
    assert ids(group.consume()) == ids(sent)


@memory_only
def test_equal_due_times_get_rising_ids_however_slow_the_writes(stack, topic, group):
    def slowly(function, operation, params, send):
        stack.runtime.advance(0.03)
        return send()

    stack.intercept = slowly
    mixed = [{"value": n, **({"dedupe_key": str(n)} if n % 7 == 0 else {})} for n in range(500)]
    for when in ({}, {"delay": HOUR}):
        sent = ids(topic.send(*(message | when | ({"dedupe_key": None} if when else {}) for message in mixed)))
        assert sent == sorted(set(sent))
    stack.intercept = None
    assert values(group.drain_after(HOUR)) == [*range(500)] * 2


def test_an_empty_batch_is_answered_with_an_empty_list(topic):
    assert topic.send() == []


def test_a_key_picks_the_partition_unless_one_is_given(stack):
    topic = Topic(stack).create(partitions=8)
    keyed = topic.fill(range(5), key="user:1") + topic.fill(range(5), key="user:1")
    (home,) = {each["partition"] for each in keyed}
    assert topic.produce(1, key="user:1", id=topic.own_id(5))["partition"] == home
    assert topic.set_timer("name", 1, key="user:1")["partition"] == home
    assert [topic.produce(1, key="user:1", partition=p)["partition"] for p in (0, 7)] == [0, 7]


def test_without_a_key_an_id_or_timer_name_is_hashed(stack):
    topic = Topic(stack).create(partitions=8)
    own = [{"value": 1, "id": topic.own_id(60, sequence)} for sequence in range(6)]
    homes = [each["partition"] for each in topic.send(*own)]
    assert [each["partition"] for each in topic.send(*reversed(own))] == homes[::-1]
    assert len(set(homes)) > 1
    assert len({topic.set_timer("name", 1, delay=60)["partition"] for _ in range(3)}) == 1


@memory_only
@pytest.mark.parametrize("batch", [1, 200])
def test_other_messages_are_spread(stack, batch):
    topic = Topic(stack).create(partitions=4)
    spread = Counter(each["partition"] for _ in range(200 // batch) for each in topic.fill(range(batch)))
    assert sorted(spread) == [0, 1, 2, 3]
    assert min(spread.values()) >= 25


@memory_only
def test_a_new_partition_takes_its_share_of_keys_and_no_other_key_moves(stack):
    topic = Topic(stack).create(partitions=4)
    keyed = [{"value": 1, "key": f"user:{n}"} for n in range(500)]
    before = topic.send(*keyed)
    topic.ok("PATCH", "", {"partitions": 5})
    pairs = zip(before, topic.send(*keyed), strict=True)
    moved = [new["partition"] for old, new in pairs if old["partition"] != new["partition"]]
    assert set(moved) == {4}
    assert 70 <= len(moved) <= 130


def test_the_producers_own_id_is_kept_even_if_past(topic, group):
    past, future = topic.own_id(-HOUR), topic.own_id(HOUR)
    assert ids(topic.send({"value": 1, "id": future.lower()}, {"value": 2, "id": past})) == [future, past]
    assert ids(group.drain()) == [past]
    assert ids(group.drain_after(HOUR)) == [future]


def test_within_a_partition_the_first_body_under_an_id_wins(stack):
    topic = Topic(stack).create(partitions=2)
    group, id = topic.group(), topic.own_id(1)
    topic.send(*({"value": value, "id": id, "partition": 0} for value in ("first", "second")))
    topic.produce("third", id=id, partition=0)
    topic.produce("elsewhere", id=id, partition=1)
    assert sorted(values(group.drain_after(1))) == ["elsewhere", "first"]
    topic.produce("after its delivery", id=id, partition=0)
    assert group.drain_after(60) == []


def test_an_id_beyond_retention_is_refused(stack):
    topic = Topic(stack).create(retention_seconds=60)
    answer = topic.call("POST", "/messages", {"messages": [{"value": 1, "id": topic.own_id(-61)}]})
    refused(answer, 400, "invalid_input", "messages[0].id", "retention")
    topic.produce("just inside", id=topic.own_id(-59))
    assert values(topic.group().drain()) == ["just inside"]


@memory_only
@pytest.mark.parametrize("partitions", [1, 64])
@pytest.mark.parametrize("fields", [{}, {"key": "user:1"}, {"dedupe_key": "once"}])
def test_an_id_whose_message_is_gone_stays_taken_when_retention_is_raised(stack, partitions, fields):
    topic = Topic(stack).create(retention_seconds=60, dedupe_seconds=60)
    group, id = topic.group(), topic.own_id(1)
    first = topic.produce("first", id=id, **fields)
    assert values(group.drain_after(1)) == ["first"]
    stack.runtime.advance(DAY)
    stack.dynamodb.remove_expired(stack.runtime.now_ms())
    topic.ok("PATCH", "", {"retention_seconds": YEAR, "partitions": partitions})

    assert topic.produce("second", id=id, **fields) == first
    topic.produce("as old, but never sent", id=topic.own_id(-DAY, sequence=1))
    assert values(topic.browse()) == values(group.drain_after(1)) == ["as old, but never sent"]


@memory_only
def test_a_repeat_whose_clock_is_slow_cannot_replace_a_message_that_has_just_expired(stack):
    topic = Topic(stack).create(retention_seconds=60)
    topic.produce("first", id=(id := topic.own_id()))
    stack.dynamodb.remove_expired(stack.runtime.now_ms() + 120_000)
    topic.produce("second", id=id)
    assert values(topic.browse()) == ["first"]


def test_the_largest_message_is_delivered_and_can_die(topic):
    group, data = topic.group().create(max_attempts=1), base64.b64encode(bytes(range(256)) * 1024).decode()
    topic.send({"value_base64": data})
    group.nack(*group.consume(), reason="r" * 5000)
    assert group.dead()[0]["value_base64"] == data
    group.ok("POST", "/redrive")
    assert group.consume()[0]["value_base64"] == data


@memory_only
def test_the_largest_topic_delivers_from_every_partition(stack):
    topic = Topic(stack).create(partitions=256)
    topic.send(*({"value": partition, "partition": partition} for partition in range(256)))
    assert sorted(values(topic.group().consume(max_messages=500))) == [*range(256)]
    assert values(topic.browse(limit=255)) == [*range(256)]
    assert topic.group().counts() == (0, 256, 0)
    topic.delete()
