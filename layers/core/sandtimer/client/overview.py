"""The client's calls for a topic's timeline, the Kafka scheduler's progress and the API's description."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sandtimer.client import wire
from sandtimer.client.calls import Calls
from sandtimer.client.forms import call, listing
from sandtimer.client.pages import Pages
from sandtimer.client.records import Name


@dataclass(frozen=True, kw_only=True)
class TimelineBucket:
    """How many messages fall due from `from_` until before `to`. A `capped` count is a lower bound."""

    from_: datetime
    to: datetime
    count: int
    capped: bool


@dataclass(frozen=True, kw_only=True)
class KafkaRun:
    at: datetime
    scanned: int
    delivered: int
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class KafkaPartition:
    """The Kafka scheduler's progress in one partition. `checkpoint` is the next offset that it scans."""

    group: str
    topic: str
    partition: int
    checkpoint: int | None = None
    end_offset: int | None = None
    pending: int
    next_due_at: datetime | None = None
    running: bool
    last_run: KafkaRun | None = None


class OverviewCalls(Calls):
    @call
    async def timeline(self, topic: Name, *, span: Literal["hour", "day", "month"] = "hour") -> list[TimelineBucket]:
        """The messages that fall due in the coming hour, day or month, counted by 2 minutes, hour or day."""
        answer = await self._transport.request("GET", f"{wire.topic_path(topic)}/timeline", query={"span": span})
        return [wire.read(TimelineBucket, bucket | {"from_": bucket["from"]}) for bucket in answer["buckets"]]

    @listing
    def list_kafka_partitions(self) -> AsyncIterator[KafkaPartition]:
        return Pages(self._transport, "/kafka/partitions", "partitions", _read_kafka_partition)

    @call
    async def openapi(self) -> dict[str, Any]:
        """The server's OpenAPI description."""
        return await self._transport.request("GET", "/openapi.json")


def _read_kafka_partition(found: wire.Json) -> KafkaPartition:
    last_run = found.get("last_run") and wire.read(KafkaRun, found["last_run"])
    return replace(wire.read(KafkaPartition, found), last_run=last_run)
