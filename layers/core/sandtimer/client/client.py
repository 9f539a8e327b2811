"""`Client`, whose calls block."""

from typing import Self

from sandtimer.client.base import BaseClient
from sandtimer.client.blocking_batcher import BlockingBatcher
from sandtimer.client.blocking_transport import BlockingTransport
from sandtimer.client.forms import Blocking, with_blocking_forms
from sandtimer.client.gatherer import Gatherer
from sandtimer.client.settings import Settings


@with_blocking_forms
class Client(BaseClient, Blocking):
    """Sandtimer's API. Make one, and share it between threads.

    The API is at `url`, or is the CloudFormation `stack`'s, or is at SANDTIMER_URL, or else is the local server.
    Calls carry `token` (or SANDTIMER_TOKEN), which may be a function that returns a current one. Without a token,
    HTTPS calls are signed with the credentials of the boto3 `session` or the default ones; `sign` overrides that.
    `parse_float` reads the fractions in answers, as it does for `json.loads`: `Decimal` keeps all their digits.
    """

    _transport: BlockingTransport

    @classmethod
    def _with_settings(cls, settings: Settings) -> Self:
        """A client with another's settings. If that has not looked up its stack yet, the first call does."""
        client = cls.__new__(cls)
        client._transport, client._batcher = BlockingTransport(settings), BlockingBatcher()
        return client

    def _set_up(self, settings: Settings) -> None:
        settings.find_address()
        self._transport, self._batcher = BlockingTransport(settings), BlockingBatcher()

    def _make_batcher(self, linger_seconds: float) -> BlockingBatcher:
        return BlockingBatcher(linger_seconds)

    def gather(self, *, linger_seconds: float = 0.05) -> Gatherer:
        """Produce and ack without waiting. A batch goes out when it is full, or after `linger_seconds`."""
        return Gatherer(self, linger_seconds=linger_seconds)

    def close(self) -> None:
        """Close idle connections. The client can still be used."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"
