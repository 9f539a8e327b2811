"""Days of reminders, in moments. The `sandtimer_server` fixture comes with sandtimer[local]."""

import time
from datetime import timedelta
from uuid import uuid4

import pytest
from booking import GROUP, TOPIC, create_app
from fastapi.testclient import TestClient


@pytest.fixture
def outbox():
    return []


@pytest.fixture
def web(sandtimer_server, outbox):
    async def remind(booking):
        outbox.append(booking.email)

    with TestClient(create_app(sandtimer_server.async_client, remind)) as web:
        yield web


@pytest.fixture
def book(web, sandtimer_server):
    def book(id, email, days_ahead):
        starts_at = sandtimer_server.now + timedelta(days=days_ahead)
        web.put(f"/bookings/{id}", json={"email": email, "starts_at": starts_at.isoformat()}).raise_for_status()

    return book


@pytest.fixture
def skip(sandtimer_server):
    def skip(duration):
        """Move the queue's clock, by less than the topic's retention, and let the worker finish all that is due."""
        sandtimer_server.advance(duration)
        while (group := sandtimer_server.client.get_group(TOPIC, GROUP)).lag or group.in_flight:
            time.sleep(0.02)

    return skip


def test_a_moved_booking_is_reminded_once_24_hours_before_its_new_time(book, skip, outbox):
    id = uuid4()
    book(id, "guest@example.com", days_ahead=2)
    book(id, "guest@example.com", days_ahead=5)
    skip("3d 23h 59m")
    assert outbox == []
    skip("1m")
    assert outbox == ["guest@example.com"]
    skip("1 week")
    assert outbox == ["guest@example.com"]


def test_a_cancelled_booking_is_not_reminded(web, book, skip, outbox):
    cancelled = uuid4()
    book(cancelled, "cancelled@example.com", days_ahead=2)
    book(uuid4(), "kept@example.com", days_ahead=2)
    web.delete(f"/bookings/{cancelled}").raise_for_status()
    skip("2d")
    assert outbox == ["kept@example.com"]
