"""How single calls are joined into batches, by threads and by tasks alike.

Calls that can share a request have the same batch key, and wait in one queue. A queue has one request under way at a
time, and what arrives meanwhile goes in the next, in order. So batches grow with the load, and a lone call never waits.
"""

from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from sandtimer import limits
from sandtimer.client import wire
from sandtimer.errors import InvalidInput, TooLarge, Unavailable

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

AnyFuture: TypeAlias = "Future[Any] | asyncio.Future[Any]"
Send = Callable[[list[Any]], Awaitable[list[Any]]]  # It answers a batch with one result an item.
Waiting = list[tuple[bytes | str, AnyFuture]]
MOST_WAITING = 4 * limits.BATCH


class Batcher(Protocol):
    async def submit(self, key: Hashable, item: bytes | str, send: Send) -> AnyFuture:
        """Queue an item, waiting only if its queue is far behind."""

    async def call(self, key: Hashable, item: bytes | str, send: Send) -> Any:
        """Queue an item, and wait for its result."""

    async def flush(self) -> None:
        """Send what is queued without lingering, and wait for the answers."""


def take_batch(waiting: Waiting) -> Waiting:
    batch = next(wire.batches(waiting, lambda entry: len(entry[0])))
    del waiting[: len(batch)]
    return batch


async def send_batch(batch: Waiting, send: Send) -> None:
    """Give each future its result or its failure. An item whose caller has cancelled it is not sent."""
    if not (batch := [(item, future) for item, future in batch if not future.cancelled()]):
        return
    try:
        results = await send([item for item, _ in batch])
        if len(results) != len(batch):
            raise Unavailable("the answer does not match the request: check the API's URL")
    except Exception as error:
        # One bad item refuses its whole batch and changes nothing. Halving finds it, and spares the other callers.
        if isinstance(error, InvalidInput | TooLarge) and len(batch) > 1:
            await send_batch(batch[: len(batch) // 2], send)
            await send_batch(batch[len(batch) // 2 :], send)
        else:
            fail(batch, error)
    else:
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)


def fail(batch: Waiting, error: BaseException) -> None:
    for _, future in batch:
        if not future.done():
            future.set_exception(error)
