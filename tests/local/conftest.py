import pytest

from tests.support.client import Gateway


@pytest.fixture
def hook():
    """A webhook that answers 200, and notes what it gets."""
    with Gateway() as receiver:
        receiver.answer = lambda request: (200, {})
        yield receiver
