"""A list of the API's, fetched page by page."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from sandtimer import limits
from sandtimer.client.transport import Transport
from sandtimer.client.wire import Json

_T = TypeVar("_T")


class Pages(AsyncIterator[_T]):
    """Every item of a list, fetched as it is needed. A short page comes first, for callers that want only a few.

    It is no async generator, since an event loop would adopt one even where `Client` runs it.
    """

    def __init__(
        self, transport: Transport, path: str, field: str, read: Callable[[Json], _T], query: Json | None = None
    ) -> None:
        self._transport, self._path, self._field, self._read = transport, path, field, read
        self._query: Json | None = {**(query or {}), "limit": 100}
        self._fetched: deque[Json] = deque()

    async def __anext__(self) -> _T:
        while not self._fetched:
            if not (query := self._query):
                raise StopAsyncIteration
            answer = await self._transport.request("GET", self._path, query=query)
            if query is self._query:  # Or else another task has fetched this page meanwhile.
                self._fetched.extend(answer[self._field])
                page = answer.get("next_page")
                self._query = query | {"page": page, "limit": limits.PAGE} if page else None
        return self._read(self._fetched.popleft())
