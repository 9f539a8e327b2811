"""A client's options, checked once."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sandtimer.client.address import Address
from sandtimer.client.aws import Aws
from sandtimer.errors import InvalidInput


@dataclass(kw_only=True)
class Settings:
    """With a `stack`, `address` is None until `find_address` has asked CloudFormation."""

    address: Address | None
    stack: str | None
    token: str | Callable[[], str] | None = field(repr=False)
    sign: bool | None
    aws: Aws
    timeout_seconds: float
    max_attempts: int
    parse_float: Callable[[str], Any]
    _finding: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        if not self.timeout_seconds > 0:
            raise InvalidInput("the timeout must be more than 0 seconds")
        if inspect.iscoroutinefunction(self.token):
            raise InvalidInput("the token function is async: give a plain one, which AsyncClient calls on a thread")

    def find_address(self) -> Address:
        if self.address is None:
            with self._finding:
                self.address = self.address or Address(self.aws.stack_url(str(self.stack)))
        return self.address
