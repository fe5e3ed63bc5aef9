"""Keeps readers from slowing the cycle, with which they share one interpreter and one database."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, TypeVar, cast

import psycopg
import structlog
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout

from pgsched.model.viewers import Viewer
from pgsched.store.connection import Connection, connect, describe, one
from pgsched.store.reads import reading, seen_by

T = TypeVar("T")

log = structlog.get_logger()

QUERY_TIMEOUT_S = 5
_LOCK_TIMEOUT_S, _SILENCE_S = QUERY_TIMEOUT_S - 1, QUERY_TIMEOUT_S + 1
_MOST_WAITING = 32
_PATIENCE_S = 10
_BURST_S = 2.0
"""Processor time that a gate may use at once after a rest."""


class Unavailable(Exception):
    """The message may be shown to anyone."""


class Gate:
    """Runs work off the event loop, a few at a time, and holds it to a share of one processor."""

    def __init__(self, lanes: int, share: float) -> None:
        self._lanes = asyncio.Semaphore(lanes)
        self._threads = ThreadPoolExecutor(lanes, "reader")  # The loop's own are for the scheduler.
        self._share = share
        self._waiting = 0
        self._paid_until = float("-inf")

    async def run(self, work: Callable[[], T]) -> T:
        """Raises Unavailable rather than let a queue build up."""
        busy = Unavailable("There are too many readers just now. Try again in a few seconds.")
        if self._waiting >= _MOST_WAITING:
            raise busy
        self._waiting += 1
        try:
            deadline = time.monotonic() + _PATIENCE_S
            async with self._lanes:
                if max(self._paid_until, time.monotonic()) > deadline:
                    raise busy
                await asyncio.sleep(self._paid_until - time.monotonic())
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._charged, work)
        finally:
            self._waiting -= 1

    def _charged(self, work: Callable[[], T]) -> T:
        began = time.thread_time()
        try:
            return work()
        finally:
            rested = time.monotonic() - _BURST_S / self._share
            self._paid_until = max(self._paid_until, rested) + (time.thread_time() - began) / self._share


class _Impatient(Connection):
    """It hangs up on a server that is frozen, which enforces no timeout of its own and still satisfies TCP's."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_until(time.monotonic() + _SILENCE_S, gen), *args, **kwargs)
        except ConnectionTimeout:
            self.close()
            raise


def _until(deadline: float, exchange: PQGen[T]) -> PQGen[T]:
    """psycopg resumes an exchange several times a second, even if nothing has arrived."""
    try:
        awaited = next(exchange)
        while time.monotonic() < deadline:
            awaited = exchange.send((yield awaited))
    except StopIteration as done:
        return cast(T, done.value)
    raise ConnectionTimeout("no answer in time")


class Reader:
    """A gate with a connection for each lane."""

    def __init__(self, database_url: str, lanes: int, share: float) -> None:
        self._url = database_url
        self._gate = Gate(lanes, share)
        self._idle: list[Connection] = []
        self._timed_out_at = float("-inf")

    async def read(self, viewer: Viewer, work: Callable[[Connection, datetime], T]) -> T:
        """`work` is given a snapshot of what the viewer may see, and its time. Raises Unavailable."""
        asked_at = time.monotonic()
        try:
            return await self._gate.run(lambda: self._read_unless_silent(viewer, work, asked_at))
        except psycopg.errors.LockNotAvailable:
            raise Unavailable("Another session of the database has locked pgsched's tables.") from None
        except psycopg.errors.QueryCanceled:
            raise Unavailable(f"The query took more than {QUERY_TIMEOUT_S} s. Ask for less, or use SQL.") from None
        except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
            raise Unavailable("The database has no pgsched schema yet.") from None
        except psycopg.OperationalError as error:
            log.debug("a reader cannot use the database", reason=describe(error))
            raise Unavailable("The database does not answer.") from None

    def _read_unless_silent(self, viewer: Viewer, work: Callable[[Connection, datetime], T], asked_at: float) -> T:
        """Those who queued behind a timeout share it, rather than each sit through their own."""
        if asked_at < self._timed_out_at:
            raise ConnectionTimeout("no answer to an earlier reader")
        try:
            return self._read(viewer, work)
        except ConnectionTimeout:
            self._timed_out_at = time.monotonic()
            raise

    def _read(self, viewer: Viewer, work: Callable[[Connection, datetime], T]) -> T:
        connection = self._take()
        try:
            return self._perform(viewer, work, connection)
        finally:
            if not connection.closed:
                self._idle.append(connection)

    def _perform(self, viewer: Viewer, work: Callable[[Connection, datetime], T], connection: Connection) -> T:
        with reading(connection, QUERY_TIMEOUT_S, viewer) as now:
            connection.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT_S}s'")
            return work(connection, now)

    def _take(self) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return connect(self._url, "pgsched reader", _Impatient)
            try:
                connection.execute("")  # The server may have restarted since.
                return connection
            except ConnectionTimeout:
                raise
            except psycopg.OperationalError:
                connection.close()


class Writer(Reader):
    """For commands, which get a gate of their own so that readers cannot crowd them out.

    One may keep its lane for a few idle seconds, while it waits for the leader's answer.
    """

    async def write(self, viewer: Viewer, work: Callable[[Connection, datetime], T]) -> T:
        """`work` is given an autocommit connection and the database's time. Raises Unavailable."""
        return await self.read(viewer, work)

    def _perform(self, viewer: Viewer, work: Callable[[Connection, datetime], T], connection: Connection) -> T:
        connection.execute(f"SET statement_timeout = '{QUERY_TIMEOUT_S}s'; SET lock_timeout = '{_LOCK_TIMEOUT_S}s'")
        with seen_by(connection, viewer):
            return work(connection, one(connection, "SELECT now()"))
