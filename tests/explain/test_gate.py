"""Readers get a bounded share of the interpreter and of the database."""

import asyncio
import os
import signal
import time

import psycopg
import pytest

from pgsched.model.viewers import SEES_ALL
from pgsched.web import gate
from pgsched.web.gate import Gate, Reader, Unavailable


def spin(seconds):
    began = time.thread_time()
    while time.thread_time() < began + seconds:
        pass


def test_work_that_is_over_its_share_waits_and_then_is_turned_away(monkeypatch):
    monkeypatch.setattr(gate, "_BURST_S", 0)

    async def run():
        paced, began = Gate(lanes=1, share=0.1), time.monotonic()
        for _ in range(3):
            await paced.run(lambda: spin(0.02))
        assert time.monotonic() - began >= 2 * 0.02 / 0.1
        starved = Gate(lanes=1, share=0.0001)
        await starved.run(lambda: spin(0.02))
        with pytest.raises(Unavailable, match="too many readers"):
            await starved.run(lambda: None)

    asyncio.run(run())


def test_a_crowd_is_turned_away_rather_than_queued():
    async def run():
        narrow = Gate(lanes=1, share=1)
        return await asyncio.gather(*(narrow.run(lambda: "served") for _ in range(100)), return_exceptions=True)

    outcomes = asyncio.run(run())
    assert outcomes.count("served") == 32
    assert all(isinstance(each, Unavailable) for each in outcomes[32:])


def test_queries_are_read_only_and_cut_short_and_a_lost_connection_is_replaced(database_url, sql, monkeypatch):
    async def run():
        reader = Reader(database_url, lanes=1, share=1)

        def value(query):
            return reader.read(SEES_ALL, lambda connection, _: connection.execute(query).fetchone()[0])

        assert await value("SHOW transaction_read_only") == "on"
        sql("SELECT pg_terminate_backend(%s, 10000)", [await value("SELECT pg_backend_pid()")])
        assert await value("SELECT 1") == 1
        with pytest.raises(Unavailable, match="no pgsched schema yet"):
            await value("TABLE sched.apps")
        monkeypatch.setattr(gate, "QUERY_TIMEOUT_S", 0.1)
        with pytest.raises(Unavailable, match="took more than"):
            await value("SELECT pg_sleep(60)")

    asyncio.run(run())


def test_a_database_that_hangs_or_is_locked_is_named_as_the_cause(database_url, sql, monkeypatch):
    monkeypatch.setattr(gate, "_SILENCE_S", 2)
    monkeypatch.setattr(gate, "_LOCK_TIMEOUT_S", 0.1)

    async def run():
        reader = Reader(database_url, lanes=1, share=1)

        def value(query):
            return reader.read(SEES_ALL, lambda connection, _: connection.execute(query).fetchone()[0])

        os.kill(backend := await value("SELECT pg_backend_pid()"), signal.SIGSTOP)
        try:
            outcomes = await asyncio.gather(*(value("SELECT 1") for _ in range(3)), return_exceptions=True)
        finally:
            os.kill(backend, signal.SIGCONT)
        assert list(map(str, outcomes)) == ["The database does not answer."] * 3
        assert await value("SELECT 1") == 1
        sql("CREATE TABLE busy ()")
        with psycopg.connect(database_url) as other, pytest.raises(Unavailable, match="has locked"):
            other.execute("LOCK busy")
            await value("TABLE busy")

    asyncio.run(run())
