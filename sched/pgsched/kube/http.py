"""HTTP/1.1 connections to one server, parsed by llhttp.

A general client spends more time on each binding than the engine and the store do together.
"""

import asyncio
import base64
import math
import socket
import time
from collections import deque
from ssl import SSLContext
from urllib.parse import SplitResult, unquote, urlsplit

import aiohappyeyeballs
import httptools

from pgsched.kube.credentials import Credentials

_CONNECT_TIMEOUT_S = 5
_LONGEST_IDLE_S = 5
"""When the network goes silent, each idle connection that is still kept costs a timeout."""
UNREAD_BYTES = 2**19
"""Past this, a stream that nobody is reading is paused."""


class Connection(asyncio.Protocol):
    """One exchange at a time. Waiting raises OSError if the connection breaks, or is silent for too long."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._error: OSError | None = None
        self._body = bytearray()
        self._alarm: asyncio.TimerHandle | None = None
        self._timeout_s = self._deadline = self._alarm_at = math.inf
        self._is_whole = self._is_paused = self._is_kept_alive = False
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.idle_since = 0.0

    @property
    def is_reusable(self) -> bool:
        return self._is_whole and self._is_kept_alive and not (self._error or self._body)

    async def ask(self, message: bytes, timeout_s: float) -> None:
        """Returns when the status and headers are there."""
        self.status, self.headers, self._is_whole, self._timeout_s = 0, {}, False, timeout_s
        if not self._error:
            self.transport.write(message)
        while not self.status:
            await self._more()

    async def read(self) -> bytes:
        """What has arrived of the body. Empty at its end."""
        while not (self._body or self._is_whole):
            await self._more()
        return self._take()

    async def read_all(self) -> bytes:
        while not self._is_whole:
            await self._more()
        return self._take()

    def _take(self) -> bytes:
        body = bytes(self._body)
        self._body.clear()
        return body

    async def _more(self) -> None:
        if self._error:
            raise self._error
        if self._is_paused:
            self._is_paused = False
            self.transport.resume_reading()
        self._waiter, self._deadline = self._loop.create_future(), self._loop.time() + self._timeout_s
        # One timer serves many exchanges.
        if self._deadline < self._alarm_at:
            self._set_alarm()
        try:
            await self._waiter
        finally:
            self._waiter = None

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = self._loop.call_at(self._deadline, self._on_alarm), self._deadline

    def _on_alarm(self) -> None:
        is_due, self._alarm_at = self._deadline <= self._alarm_at, math.inf
        if self._waiter and not self._waiter.done():
            if is_due:
                self._fail(TimeoutError())
            else:
                self._set_alarm()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, error: OSError) -> None:
        self._error = self._error or error
        self.transport.abort()
        self._wake()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(ConnectionError("the answer is not HTTP"))
        if len(self._body) > UNREAD_BYTES and not (self._waiter or self._is_whole or self._is_paused):
            self._is_paused = True
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        # An answer that gives no length ends with its connection.
        if self.status and not (exc or b"content-length" in self.headers or b"transfer-encoding" in self.headers):
            self._is_whole = True
        self._error = self._error or (exc if isinstance(exc, OSError) else ConnectionError("the connection broke"))
        self._wake()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._is_whole, self._is_kept_alive = self.status > 0, self._parser.should_keep_alive()


class Pool:
    """Connections that share one set of credentials."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._server = urlsplit(credentials.server)
        self._idle: deque[Connection] = deque()
        self._is_closed = False
        self._prefix = self._server.path.rstrip("/")
        # No compression is asked for: inside a cluster, it costs both sides more time than it saves.
        self._headers = f"Host: {self._server.netloc}\r\nAccept: application/json\r\nUser-Agent: pgsched\r\n"

    def message(self, method: str, path: str, body: bytes | None, content_type: str) -> bytes:
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}"
        if authorization := self.credentials.authorization:
            head += f"Authorization: {authorization}\r\n"
        if body is not None:
            head += f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        return f"{head}\r\n".encode() + (body or b"")

    async def take(self) -> Connection:
        """Raises OSError."""
        idle, stale_before = self._idle, time.monotonic() - _LONGEST_IDLE_S
        while idle and idle[0].idle_since < stale_before:
            idle.popleft().transport.abort()
        while idle:
            if (connection := idle.pop()).is_reusable:
                return connection
            connection.transport.abort()
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            return await self._connect()

    def give_back(self, connection: Connection) -> None:
        if connection.is_reusable and not self._is_closed:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.transport.abort()

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().transport.abort()

    async def _connect(self) -> Connection:
        loop, credentials, server = asyncio.get_running_loop(), self.credentials, self._server
        tls = credentials.tls if server.scheme == "https" else None
        name = credentials.server_name or server.hostname
        connection = Connection()
        if credentials.proxy:
            tunnel = await _tunnel(urlsplit(credentials.proxy), server)
            tunnel.set_protocol(connection)
            secured = tls and await loop.start_tls(tunnel, connection, tls, server_hostname=name)
            connection.transport = secured or tunnel
        else:
            await _open(connection, server, tls, name)
        return connection


async def _open(connection: Connection, url: SplitResult, tls: SSLContext | bool | None, name: str | None) -> None:
    loop = asyncio.get_running_loop()
    # Some of a name's addresses may be dead, as while a control plane is being replaced.
    addresses = await loop.getaddrinfo(*_address(url), type=socket.SOCK_STREAM)
    plain = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
    connection.transport, _ = await loop.create_connection(
        lambda: connection, sock=plain, ssl=tls, server_hostname=name if tls else None
    )


async def _tunnel(proxy: SplitResult, server: SplitResult) -> asyncio.Transport:
    host, port = _address(server)
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        secret = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        head += f"Proxy-Authorization: Basic {secret}\r\n"
    connection = Connection()
    await _open(connection, proxy, proxy.scheme == "https" or None, proxy.hostname)
    try:
        await connection.ask(f"{head}\r\n".encode(), _CONNECT_TIMEOUT_S)
        if connection.status != 200:
            raise ConnectionError(f"the proxy at {proxy.hostname} answered {connection.status}")
    except BaseException:
        connection.transport.abort()
        raise
    return connection.transport


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
