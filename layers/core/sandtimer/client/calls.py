"""The base of the classes that both clients are made of, one for each family of routes."""

from sandtimer.client.batches import Batcher
from sandtimer.client.transport import Transport


class Calls:
    _transport: Transport
    _batcher: Batcher
