"""Keeps readers from slowing the cycle, with which they share one interpreter and one database."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

import psycopg
import structlog

from pgsched.store.connection import Connection, connect, describe
from pgsched.store.reads import reading

T = TypeVar("T")

log = structlog.get_logger()

QUERY_TIMEOUT_S = 5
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


class Reader:
    """A gate with a connection for each lane."""

    def __init__(self, database_url: str, lanes: int, share: float) -> None:
        self._url = database_url
        self._gate = Gate(lanes, share)
        self._idle: list[Connection] = []

    async def read(self, work: Callable[[Connection, datetime], T]) -> T:
        """`work` is given a snapshot and its time. Raises Unavailable."""
        try:
            return await self._gate.run(lambda: self._read(work))
        except psycopg.errors.QueryCanceled:
            raise Unavailable(f"The query took more than {QUERY_TIMEOUT_S} s. Ask for less, or use SQL.") from None
        except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
            raise Unavailable("The database has no pgsched schema yet.") from None
        except psycopg.OperationalError as error:
            log.debug("a reader cannot use the database", reason=describe(error))
            raise Unavailable("The database does not answer.") from None

    def _read(self, work: Callable[[Connection, datetime], T]) -> T:
        connection = self._take()
        try:
            with reading(connection, QUERY_TIMEOUT_S) as now:
                return work(connection, now)
        finally:
            if not connection.closed:
                self._idle.append(connection)

    def _take(self) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return connect(self._url, "pgsched reader")
            try:
                connection.execute("")  # The server may have restarted since.
                return connection
            except psycopg.OperationalError:
                connection.close()
