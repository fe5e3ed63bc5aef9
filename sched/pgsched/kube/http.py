"""An HTTP/1.1 connection, parsed by llhttp.

A general client spends more time on each binding than the engine and the store do together.
"""

import asyncio
import math

import httptools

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
        # An answer that gives no length ends with its connection, unless we are the ones who gave up on it.
        has_length = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        if self.status and not (has_length or exc or self._error):
            self._is_whole = True
        self._error = self._error or (exc if isinstance(exc, OSError) else ConnectionError("the connection broke"))
        self._wake()
        # Both refer to this object, and would keep the buffers of TLS until the garbage collector's next rare visit.
        del self._parser
        if self._alarm:
            self._alarm.cancel()

    def on_message_begin(self) -> None:
        if self._is_whole:
            raise ConnectionError("an answer that nobody asked for")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._is_whole, self._is_kept_alive = self.status > 0, self._parser.should_keep_alive()
        if not self.status:  # It was an interim answer, of which nothing belongs to the final one.
            self.headers.clear()
            self._body.clear()
