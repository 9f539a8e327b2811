"""An HTTP/1.1 server, by default for this machine only, with a thread for each connection."""

import json
import logging
import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any, Self
from urllib.parse import quote

from sandtimer import limits
from sandtimer.errors import InvalidInput, SandtimerError, TooLarge, Unauthorized
from sandtimer.local.guard import checked_names, refusal
from sandtimer.runtime import hang_up_probe

HOST = "127.0.0.1"
_GATEWAY_BODY_BYTES = 10 * 1024 * 1024
_IDLE_SECONDS = 350
_log = logging.getLogger("sandtimer.local")


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # path and query, as sent
    headers: dict[str, str]  # names in lower case, repeats joined by commas
    body: bytes


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


def problem(error: SandtimerError) -> Response:
    """An error that arises before any function runs, in the form that the functions give theirs."""
    title = HTTPStatus(error.status).phrase
    body = {"type": "about:blank", "status": error.status, "title": title, "detail": error.detail}
    headers = {"Content-Type": "application/problem+json"}
    return Response(error.status, headers, json.dumps({**body, "code": error.code}).encode())


class LoopbackServer:
    """Binds at once, and serves within a `with` block. `handle` sees only requests that pass the guard."""

    def __init__(
        self, handle: Callable[[Request], Response], port: int = 0, *, host: str = HOST, names: Collection[str] = ()
    ) -> None:
        (host,) = checked_names([host])
        try:
            self._listener = _Listener(handle, host, port)
        except OSError as error:
            where = f"port {port}" if host == HOST else f"port {port} of {host}"
            raise SandtimerError(f"cannot listen on {where} ({error.strerror}): choose another") from error
        address = ip_address(self._listener.socket.getsockname()[0])
        self.on_loopback = address.is_loopback
        if address.is_unspecified:
            host = HOST if address.version == 4 else "::1"
        self._listener.names = {*names, host}
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._listener.server_address[1]}"

    def close(self) -> None:
        """Give up the port. Leaving the `with` block does too."""
        self._listener.server_close()

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), name="listener", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self.close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handle: Callable[[Request], Response], host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.handle = handle
        self.names: Collection[str] = ()
        self.connections: set[socket.socket] = set()
        super().__init__((host, port), _Connection)


class _Connection(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        hang_up_probe.set(self._hung_up)
        try:
            with suppress(OSError):  # The caller hung up, as one does that is stopped during a long poll.
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _hung_up(self) -> bool:
        self.connection.settimeout(0)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self.connection.settimeout(self.timeout)

    def serve(self) -> None:
        self._began = time.monotonic()
        headers = {name.lower(): ",".join(self.headers.get_all(name, [])) for name in self.headers}
        try:
            body = self._read_body(headers)
        except SandtimerError as error:
            self.close_connection = True
            self._send(problem(error))
            self._drain()
            return
        reason = refusal(self.command, self.path, headers, self.server.names)
        self._send(problem(Unauthorized(reason)) if reason else self._answer(headers, body))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_TRACE = do_QUERY = serve

    def _answer(self, headers: dict[str, str], body: bytes) -> Response:
        # http.server reads the request line as Latin-1, and curl sends a typed URL as UTF-8.
        target = self.path.encode("latin-1").decode(errors="replace")
        try:
            return self.server.handle(Request(self.command, target, headers, body))
        except SandtimerError as error:
            return problem(error)
        except Exception:
            _log.exception("%s %s failed", self.command, target.partition("?")[0])
            return problem(SandtimerError("the server failed: its log says why"))

    def _read_body(self, headers: dict[str, str]) -> bytes:
        if "transfer-encoding" not in headers:
            return self._read(_size(headers.get("content-length", "0"), base=10), so_far=0)
        body = bytearray()
        while size := _size(self.rfile.readline(256).partition(b";")[0].decode("latin-1"), base=16):
            body += self._read(size, so_far=len(body))
            self.rfile.readline(2)
        while self.rfile.readline(8192).strip():
            pass  # trailers
        return bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if so_far + size > _GATEWAY_BODY_BYTES:
            raise TooLarge(f"a request takes at most 4 MB ({limits.REQUEST_BYTES} bytes): send smaller batches")
        data = self.rfile.read(size)
        if len(data) < size:
            raise InvalidInput("the body ended before its stated length: send it again")
        return data

    def _drain(self) -> None:
        """Closing with input unread resets the connection, and a caller that is still sending would miss the answer."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(5)
        while self.connection.recv(1 << 16):
            pass

    def _send(self, response: Response) -> None:
        # A query can hold a user's keys or a token. Escaping keeps a path from writing to the terminal.
        path = quote(self.path.partition("?")[0][:300], safe="/%:@", encoding="latin-1")
        _log.info("%s %s %d, %.0f ms", self.command, path, response.status, (time.monotonic() - self._began) * 1000)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        has_body = response.status not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
        if has_body:
            self.send_header("Content-Length", str(len(response.body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        if has_body and self.command != "HEAD":
            self.wfile.write(response.body)

    def version_string(self) -> str:
        return "sandtimer"

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: http.server's own lines show the query."""


def _size(text: str, base: int) -> int:
    if not re.fullmatch("[0-9]{1,18}" if base == 10 else "[0-9A-Fa-f]{1,16}", text.strip()):
        raise InvalidInput("the Content-Length or a chunk's size is not a number: send a well-formed request")
    return int(text, base)
