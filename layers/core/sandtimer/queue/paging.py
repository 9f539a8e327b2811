"""Cutting a long list into pages, each of bounded size and bounded work."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from sandtimer import limits
from sandtimer.errors import InvalidInput
from sandtimer.queue import signing
from sandtimer.store.listing import Position

_T = TypeVar("_T")

# A page ends, perhaps empty, after passing over this many items that are expired, cancelled or deleted.
_MAX_SKIPPED = 1000


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    token: str | None = None


@dataclass(frozen=True)
class Listing(Generic[_T]):
    items: list[_T]
    next_page: str | None


def every(listing: Callable[[Paging], Listing[_T]]) -> Iterator[_T]:
    """The items of all the pages."""
    found = listing(Paging(1000))
    yield from found.items
    while found.next_page:
        found = listing(Paging(1000, found.next_page))
        yield from found.items


def page(
    paging: Paging,
    scope: str,
    source: Callable[[Position | None, int], Iterable[tuple[Position, _T | None]]],
    answer_bytes: Callable[[_T], int] = lambda _: 4000,
) -> Listing[_T]:
    """One page of what `source` yields after a position; None stands for an item to skip.

    `scope` signs the token, so that it works for this list alone.
    """
    last = _position(scope, paging.token)
    items: list[_T] = []
    size = skipped = 0
    for position, item in source(last, paging.limit + 1):
        if item is None:
            skipped += 1
            full = skipped > _MAX_SKIPPED
        else:
            size += answer_bytes(item)
            full = len(items) >= paging.limit or (size > limits.ANSWER_BYTES and bool(items))
        if full and last:
            return Listing(items, signing.sign(scope, bytes([last.source]) + last.sk.encode()))
        items += [] if item is None else [item]
        last = position
    return Listing(items, None)


def _position(scope: str, token: str | None) -> Position | None:
    if token is None:
        return None
    content = signing.verified(scope, token)
    if not content or len(content) < 2:
        detail = "page is not a next_page of this list: pass the last answer's unchanged, or leave it out"
        raise InvalidInput(detail, code="invalid_page")
    return Position(content[1:].decode(errors="replace"), content[0])
