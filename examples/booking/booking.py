"""A booking service that reminds each guest 24 hours ahead. Run it with `uvicorn --factory booking:create_app`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from uuid import UUID

from fastapi import FastAPI
from pydantic import AwareDatetime, BaseModel

from sandtimer import AsyncClient, AsyncWorker, Delivery, NotFound

TOPIC, GROUP = "reminders", "mailer"
NOTICE = timedelta(hours=24)


class Booking(BaseModel):
    email: str
    starts_at: AwareDatetime


async def print_reminder(booking: Booking) -> None:
    print(f"To {booking.email}: see you on {booking.starts_at:%A at %H:%M}", flush=True)


def create_app(
    client: AsyncClient | None = None, remind: Callable[[Booking], Awaitable[None]] = print_reminder
) -> FastAPI:
    """Without a client, it uses the Sandtimer at SANDTIMER_URL, or the local server."""
    queue = client or AsyncClient()
    worker = AsyncWorker(queue, GROUP, wait_seconds=1)  # A shutdown waits for the poll that is under way.

    @worker.handler(TOPIC)
    async def on_due(message: Delivery) -> None:
        await remind(Booking(**message.value))  # If this raises, the message is tried again later.

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with queue:
            await queue.create_topic(TOPIC)
            await queue.set_group(TOPIC, GROUP)
            running = asyncio.create_task(worker.run())
            yield
            running.cancel()  # Reminders that are being sent are finished first.
            with suppress(asyncio.CancelledError):
                await running

    app = FastAPI(lifespan=lifespan)

    @app.put("/bookings/{id}")
    async def book_or_move(id: UUID, booking: Booking) -> Booking:
        # The timer has the booking's name, so setting it again moves it. A time that has passed means at once.
        await queue.set_timer(TOPIC, id, booking, deliver_at=booking.starts_at - NOTICE)
        return booking

    @app.delete("/bookings/{id}", status_code=204)
    async def cancel(id: UUID) -> None:
        with suppress(NotFound):
            await queue.delete_timer(TOPIC, id)

    return app
