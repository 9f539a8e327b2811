"""The client's calls for the entries of KV topics."""

from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any

from sandtimer.client import wire
from sandtimer.client.calls import Calls
from sandtimer.client.forms import call, listing
from sandtimer.client.pages import Pages
from sandtimer.client.records import Entry, Name, NewEntry


class EntryCalls(Calls):
    @call
    async def put_entry(
        self, topic: Name, key: Name, value: Any, *, clustering_key: Name | None = None, if_version: int | None = None
    ) -> int:
        """Store a value in a KV topic, and return its version.

        With `if_version`, raises `Conflict` unless that is the stored version; 0 means absent.
        """
        body = wire.encode_message(value, if_version=if_version)
        query = wire.given(key=key, clustering_key=clustering_key)
        # A repeated compare-and-set would report a conflict with its own first attempt.
        answer = await self._transport.request("PUT", _path(topic), body, query=query, repeatable=if_version is None)
        return int(answer["version"])

    @call
    async def put_entries(self, topic: Name, entries: Iterable[NewEntry]) -> list[int]:
        """Store any number of entries, and return their versions. After a failure, put them all again."""
        path = f"{wire.topic_path(topic)}/messages"
        versions: list[int] = []
        for batch in wire.batches([wire.encode_message(**vars(entry)) for entry in entries], len):
            answer = await self._transport.request("POST", path, wire.messages_body(batch), query={"kind": "kv"})
            versions += [result["version"] for result in answer["messages"]]
        return versions

    @call
    async def get_entry(self, topic: Name, key: Name, *, clustering_key: Name | None = None) -> Entry:
        query = wire.given(key=key, clustering_key=clustering_key)
        return wire.read(Entry, await self._transport.request("GET", _path(topic), query=query))

    @call
    async def delete_entry(
        self, topic: Name, key: Name, *, clustering_key: Name | None = None, if_version: int | None = None
    ) -> None:
        query = wire.given(key=key, clustering_key=clustering_key, if_version=if_version)
        await self._transport.request("DELETE", _path(topic), query=query, repeatable=if_version is None)

    @listing
    def list_entries(
        self, topic: Name, *, key: Name | None = None, prefix: Name | None = None, partition: int | None = None
    ) -> AsyncIterator[Entry]:
        """The entries of one key, of the keys with a prefix, or all, sorted by key and then clustering key."""
        query = wire.given(key=key, prefix=prefix, partition=partition)
        return Pages(self._transport, f"{_path(topic)}/entries", "entries", partial(wire.read, Entry), query)


def _path(topic: Name) -> str:
    return f"{wire.topic_path(topic)}/kv"
