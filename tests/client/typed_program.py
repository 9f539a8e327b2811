"""What a user's type checker must see. It is checked and never run. Each `ignore` marks an error that must be found."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from typing import Protocol, assert_type
from uuid import UUID, uuid4

from sandtimer import AsyncClient, Client, Delivery, Produced, Topic
from sandtimer.client.records import ReceiptStatus


def blocking(client: Client, delivery: Delivery) -> None:
    assert_type(client.produce("t", 1, delay="1s", key=uuid4()), Produced)
    assert_type(client.list_topics(), Iterator[Topic])
    assert_type(client.ack(delivery), ReceiptStatus)
    assert_type(client.ack(deliveries=delivery), ReceiptStatus)
    assert_type(client.nack([delivery], reason="no"), list[ReceiptStatus])
    with client.gather() as gathered:
        assert_type(gathered.produce("t", 1), Future[Produced])
    client.produce("t", 1, dealy="1s")  # type: ignore[call-arg]
    client.nack(delivery, reason=1)  # type: ignore[call-overload]


async def awaited(delivery: Delivery) -> None:
    async with AsyncClient() as client:
        assert_type(await client.produce("t", 1, delay="1s", key=uuid4()), Produced)
        assert_type(await asyncio.create_task(client.consume("t", "g")), list[Delivery])
        assert_type(client.list_topics(), AsyncIterator[Topic])
        assert_type(await client.ack(delivery), ReceiptStatus)
        assert_type(await client.nack([delivery], reason="no"), list[ReceiptStatus])
        async with client.gather() as gathered:
            assert_type(await gathered.produce("t", 1), asyncio.Future[Produced])
        await client.get_topic(1)  # type: ignore[arg-type]
        client.get_topic("t")  # type: ignore[unused-coroutine]


class Overriding(Client):
    def get_topic(self, topic: str | UUID) -> Topic:
        return assert_type(super().get_topic(topic), Topic)


class AsyncOverriding(AsyncClient):
    async def get_topic(self, topic: str | UUID) -> Topic:
        return assert_type(await super().get_topic(topic), Topic)


class GetsTopics(Protocol):
    def get_topic(self, topic: str) -> Topic: ...


narrowed: GetsTopics = Client()
