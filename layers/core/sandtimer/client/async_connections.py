"""`AsyncClient`'s connections, on httpx. Importing this and making `Connections` read files, and so block."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from importlib import import_module

import httpx

from sandtimer.client.address import Address
from sandtimer.client.transport import IDLE_SECONDS, NoAnswer, NotSent, Request, Response, refuse_if_insecure
from sandtimer.errors import InvalidInput

# Further requests wait their turn, so that a thousand tasks do not open a thousand sockets. Long polls do not count.
MOST_REQUESTS = 64

# httpx would import these in its first request, on the event loop.
for _name in ("httpcore", "anyio._backends._asyncio"):
    with suppress(ImportError):
        import_module(_name)


class Connections:
    """A connection works only on the event loop that opened it, so each loop has a pool, which closes with it."""

    def __init__(self, address: Address) -> None:
        url, login = address.find_proxy() or ("", {})
        is_proxy_secure = url.startswith("https:")
        self._tls = _tls_context(is_used=address.scheme == "https" or is_proxy_secure)
        proxy_tls = self._tls if is_proxy_secure else None
        self._proxy = httpx.Proxy(url, headers=login, ssl_context=proxy_tls) if url else None
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}

    async def send(self, request: Request) -> Response:
        pool = await self._pool()
        async with nullcontext() if request.is_long_poll else pool.turns:
            connection = pool.idle.pop() if pool.idle else self._new_connection()
            try:
                return await _exchange(connection, request)
            finally:
                if len(pool.idle) < MOST_REQUESTS:
                    pool.idle.append(connection)
                else:
                    await connection.aclose()

    async def close_idle(self) -> None:
        if pool := self._pools.get(asyncio.get_running_loop()):
            await _close_all(pool.idle)

    async def _pool(self) -> "_Pool":
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for other in self._pools.copy():
                if other.is_closed():
                    self._pools.pop(other, None)
            self._pools[loop] = _Pool()
            await anext(self._pools[loop].lifetime)
        return self._pools[loop]

    def _new_connection(self) -> httpx.AsyncHTTPTransport:
        """Each is given one request at a time. httpx's own pool takes time that grows with the square of its size."""
        limits = httpx.Limits(keepalive_expiry=IDLE_SECONDS)
        return httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, limits=limits)


class _Pool:
    def __init__(self) -> None:
        self.idle: list[httpx.AsyncHTTPTransport] = []
        self.turns = asyncio.Semaphore(MOST_REQUESTS)
        self.lifetime = _close_with_the_loop(self.idle)


def _tls_context(*, is_used: bool) -> ssl.SSLContext:
    """It trusts what urllib3 does: AWS_CA_BUNDLE, or else the system's certificates, which are slow to load."""
    if not is_used:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE") or None)
    except OSError as error:
        raise InvalidInput(f"cannot read the certificates in AWS_CA_BUNDLE ({error}): check the file") from error


async def _close_with_the_loop(idle: list[httpx.AsyncHTTPTransport]) -> AsyncIterator[None]:
    """A loop has no hook for its end, but `asyncio.run` closes each async generator that was started on it."""
    try:
        yield
    finally:
        await _close_all(idle)


async def _close_all(idle: list[httpx.AsyncHTTPTransport]) -> None:
    while idle:
        await idle.pop().aclose()


async def _exchange(connection: httpx.AsyncHTTPTransport, request: Request) -> Response:
    timeout = httpx.Timeout(request.read_seconds, connect=request.connect_seconds).as_dict()
    try:
        response = await connection.handle_async_request(
            httpx.Request(
                request.method,
                request.url,
                headers=request.headers,
                content=request.data,
                extensions={"timeout": timeout},
            )
        )
        try:
            data = await response.aread()
        finally:
            await response.aclose()
    except httpx.InvalidURL as error:
        raise InvalidInput(f"the request's URL cannot be sent ({error}): check the API's URL and the key") from error
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        refuse_if_insecure(error)
        raise NotSent(_system_reason(error)) from error
    except (httpx.RequestError, OSError) as error:  # httpx lets a broken TLS stream's error through.
        raise NoAnswer(timed_out=isinstance(error, httpx.TimeoutException)) from error
    return Response(response.status_code, data, response.headers.get("Retry-After", ""))


def _system_reason(error: BaseException | None) -> str:
    """Such as "Connection refused", which lies under several layers of wrapping."""
    while error and not (isinstance(error, OSError) and error.errno):
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return getattr(error, "strerror", None) or ""
