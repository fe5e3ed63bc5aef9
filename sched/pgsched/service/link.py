"""Lets the event loop use a database connection without ever waiting on it for long."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from pgsched.store.connection import Connection, connect

P = ParamSpec("P")
T = TypeVar("T")


class Silent(Exception):
    """The database has not answered in time. The link is of no further use."""


class Link:
    """A connection, and the one thread that uses it."""

    def __init__(self, connection: Connection, timeout_s: float) -> None:
        self.connection = connection
        self._timeout_s = timeout_s
        self._thread = ThreadPoolExecutor(1, "database")
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))

    def start(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(function, *args, **kwargs))

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        # TCP's own timeouts miss a server that is frozen, and a proxy that has lost it.
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self.start(function, *args, **kwargs)
        except TimeoutError:
            raise Silent(f"no answer within {self._timeout_s:g} s") from None

    def close(self) -> None:
        """Ends the session at once, also in the middle of a call."""
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.submit(self.connection.close)
        self._thread.shutdown(wait=False)


@contextlib.asynccontextmanager
async def linked(url: str, name: str, timeout_s: float) -> AsyncIterator[Link]:
    link = Link(await asyncio.to_thread(connect, url, name), timeout_s)
    try:
        yield link
    finally:
        link.close()
