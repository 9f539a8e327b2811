"""What application code holds goes in as it is: UUIDs as names and keys, and richer types in values."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID, uuid4

import pydantic
import pytest

from sandtimer import InvalidInput, NewEntry, NewMessage, Receipt, TooLarge, json_text
from sandtimer.client import wire

TEXT = "0b9f3c1e-6a52-4d0b-8e57-3f1c2a9d7e44"
ID = UUID(TEXT)
AT = datetime(2031, 5, 1, 9, tzinfo=UTC)


class Plan(Enum):
    PAID = "paid"


@dataclass(slots=True)
class Box:
    content: object


class Order(pydantic.BaseModel):
    id: UUID
    at: datetime
    price: Decimal
    wait: timedelta = timedelta(hours=1)
    card: str = pydantic.Field("4242", exclude=True)


@pydantic.dataclasses.dataclass
class Login:
    user: str
    password: str = pydantic.Field(exclude=True)


ORDER = Order(id=ID, at=AT, price=Decimal("1.10"))


@pytest.mark.parametrize("beside", [1, Decimal(1)], ids=["fast encoder", "exact encoder"])
@pytest.mark.parametrize(
    ("value", "text"),
    [
        (ID, f'"{TEXT}"'),
        (AT, '"2031-05-01T09:00:00+00:00"'),
        (AT.astimezone(timezone(timedelta(hours=2))), '"2031-05-01T11:00:00+02:00"'),
        (datetime(2031, 5, 1, 9, 0, 0, 5), '"2031-05-01T09:00:00.000005"'),
        ([date(2031, 5, 1), time(9, 30), Plan.PAID], '["2031-05-01","09:30:00","paid"]'),
        ({ID: 1, date(2031, 5, 1): 2, Plan.PAID: 3}, f'{{"{TEXT}":1,"2031-05-01":2,"paid":3}}'),
        (Box(Box((ID, None))), f'{{"content":{{"content":["{TEXT}",null]}}}}'),
        (Box(Decimal("0.10000000000000000001")), '{"content":0.10000000000000000001}'),
        (ORDER, ORDER.model_dump_json()),
        (Box(ORDER), f'{{"content":{ORDER.model_dump_json()}}}'),
        (pydantic.RootModel[list[UUID]]([ID]), f'["{TEXT}"]'),
        (Login("ada", "secret"), '{"user":"ada"}'),
    ],
)
def test_a_value_is_written_as_its_usual_json(value, text, beside):
    assert wire.to_json([value, beside]).decode() == f"[{text},1]"


def circular():
    box = Box(None)
    box.content = box
    return box


@pytest.mark.parametrize(
    ("value", "says"),
    [
        (Box({1}), "holds a set"),
        (Box(b"raw"), "holds a bytes"),
        (Box, "holds a type"),
        (Order, "holds a ModelMetaclass"),
        (timedelta(1), "holds a timedelta"),
        ({(1, 2): 3}, "keys must be"),
        (NewMessage(1, delay="1h"), "holds a NewMessage"),
        (NewEntry("k", 1), "holds a NewEntry"),
        (circular(), "not JSON"),
        (pydantic.RootModel[object](object()), "not JSON"),
        (pydantic.RootModel[float](float("nan")), "not JSON"),
    ],
)
def test_a_value_with_no_usual_json_is_refused(value, says):
    with pytest.raises(InvalidInput, match=says):
        wire.encode_message(value)


def test_a_converted_value_that_is_too_large_is_refused_as_such():
    with pytest.raises(TooLarge):
        wire.encode_message(Box([ID] * 10_000), key=ID, headers={"trace": ID})


def test_the_servers_json_converts_nothing():
    with pytest.raises(TypeError, match="holds a date"):
        json_text.dumps([date(2031, 5, 1)])


def test_uuids_name_topics_groups_timers_and_messages_keys(client):
    topic = uuid4()
    assert client.create_topic(topic).name == str(topic)
    client.produce(topic, ORDER, key=ID, dedupe_key=ID, headers={"trace": ID})
    assert client.produce_many(topic, [NewMessage(ORDER, key=TEXT, dedupe_key=TEXT)])[0].duplicate
    (got,) = client.consume(topic, ID, wait_seconds=5, consumer=ID)
    assert (got.topic, got.group, got.key, got.headers) == (str(topic), TEXT, TEXT, {"trace": TEXT})
    assert Order.model_validate(got.value) == ORDER
    assert client.consume(topic, ID, ack=[got, Receipt(topic=topic, group=ID, receipt=got.receipt)]) == []
    assert client.get_group(topic, ID).in_flight == 0
    client.set_timer(topic, ID, Box(AT), delay="1h", key=ID)
    assert [(t.name, t.value) for t in client.list_timers(topic, prefix=ID)] == [(TEXT, {"content": AT.isoformat()})]
    assert client.delete_timer(topic, ID) == "cancelled"


def test_uuids_are_keys_of_entries(client, new_topic):
    topic = new_topic(kind="kv")
    client.put_entry(topic, ID, ORDER, clustering_key=ID)
    client.put_entries(topic, [NewEntry(ID, ID)])
    assert client.get_entry(topic, TEXT, clustering_key=TEXT).value == json.loads(ORDER.model_dump_json())
    client.delete_entry(topic, ID, clustering_key=ID)
    assert [(entry.key, entry.value) for entry in client.list_entries(topic, key=ID)] == [(TEXT, TEXT)]


def test_a_uuid_is_no_message_id(client, topic):
    client.set_group(topic, "g")
    for call in (
        lambda: client.cancel(topic, ID),
        lambda: client.produce(topic, 1, id=ID),
        lambda: client.redrive(topic, "g", ids=[ID]),
    ):
        with pytest.raises(InvalidInput, match="sandflake"):
            call()
