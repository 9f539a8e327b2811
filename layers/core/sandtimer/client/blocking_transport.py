"""`Client`'s transport, on urllib3."""

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError

from sandtimer.client.forms import blocking
from sandtimer.client.settings import Settings
from sandtimer.client.transport import IDLE_SECONDS, NoAnswer, NotSent, Request, Response, Transport, refuse_if_insecure

_T = TypeVar("_T")


class BlockingTransport(Transport):
    """Its coroutines block, and never suspend."""

    call = blocking(Transport.request)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._pool = self._make_pool() if settings.address else None  # Or else the first call finds the address.
        self._pool_pid, self._used_at = os.getpid(), time.time()

    def close(self) -> None:
        if self._pool:
            self._pool.clear()

    async def _send(self, request: Request) -> Response:
        try:
            response = self._fresh_pool().request(
                request.method,
                request.url,
                body=request.data,
                headers=request.headers,
                timeout=urllib3.Timeout(connect=request.connect_seconds, read=request.read_seconds),
                retries=False,
                redirect=False,
            )
        except (ConnectTimeoutError, ProxyError) as error:
            raise NotSent(getattr(error.__cause__, "strerror", None) or "") from error
        except HTTPError as error:
            refuse_if_insecure(error)
            raise NoAnswer(timed_out=isinstance(error, urllib3.exceptions.TimeoutError)) from error
        return Response(response.status, response.data, response.headers.get("Retry-After", ""))

    async def _sleep_ms(self, duration_ms: float) -> None:
        self.runtime.sleep_ms(duration_ms)

    async def _run_slow(self, function: Callable[[], _T]) -> _T:
        return function()

    def _fresh_pool(self) -> urllib3.PoolManager:
        """The connection pool, made anew after a fork or a long idle time."""
        now = time.time()
        if not self._pool or self._pool_pid != os.getpid() or now - self._used_at > IDLE_SECONDS:
            self._pool, self._pool_pid = self._make_pool(), os.getpid()
        self._used_at = now
        return self._pool

    def _make_pool(self) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": 32, "ca_certs": os.environ.get("AWS_CA_BUNDLE") or None}
        if proxy := self.settings.find_address().find_proxy():
            return urllib3.ProxyManager(proxy[0], proxy_headers=proxy[1], **options)
        return urllib3.PoolManager(**options)
