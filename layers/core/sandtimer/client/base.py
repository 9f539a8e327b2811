"""What `Client` and `AsyncClient` share: their arguments, and the families of calls put together."""

import os
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from sandtimer.client.address import Address
from sandtimer.client.aws import Aws
from sandtimer.client.batches import Batcher
from sandtimer.client.consume import ConsumingCalls
from sandtimer.client.groups import GroupCalls
from sandtimer.client.kv import EntryCalls
from sandtimer.client.messages import MessageCalls
from sandtimer.client.overview import OverviewCalls
from sandtimer.client.settings import Settings
from sandtimer.client.timers import TimerCalls
from sandtimer.client.topics import TopicCalls
from sandtimer.errors import InvalidInput

LOCAL_URL = "http://127.0.0.1:7170"


class BaseClient(TopicCalls, MessageCalls, TimerCalls, ConsumingCalls, GroupCalls, EntryCalls, OverviewCalls):
    def __init__(
        self,
        url: str | None = None,
        *,
        stack: str | None = None,
        token: str | Callable[[], str] | None = None,
        session: Any = None,
        region: str | None = None,
        sign: bool | None = None,
        timeout_seconds: float = 35,
        max_attempts: int = 6,
        parse_float: Callable[[str], Any] = float,
    ) -> None:
        if url and stack:
            raise InvalidInput("give the API's URL or its stack, not both")
        settings = Settings(
            address=None if stack else Address(url or os.environ.get("SANDTIMER_URL") or LOCAL_URL),
            stack=stack,
            token=os.environ.get("SANDTIMER_TOKEN") if token is None and not sign else token,
            sign=sign,
            aws=Aws(session, region),
            timeout_seconds=timeout_seconds,
            max_attempts=max_attempts,
            parse_float=parse_float,
        )
        self._set_up(settings)

    @abstractmethod
    def _set_up(self, settings: Settings) -> None:
        """Make the transport and the batcher."""

    @abstractmethod
    def _make_batcher(self, linger_seconds: float) -> Batcher: ...

    @property
    def url(self) -> str:
        return self._transport.url
