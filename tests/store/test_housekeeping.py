"""Housekeeping among readers, and when one of its steps fails."""

from datetime import timedelta

import psycopg
import pytest

from pgsched.model.history import Release
from pgsched.model.plan import Plan
from pgsched.store import housekeeping, partitions
from pgsched.store.connection import connect
from store.rows import DAY, MONDAY, allocation

WEEKS = [MONDAY - (60 - week) * 7 * DAY for week in range(3)]
NOW = WEEKS[-1] + 100 * DAY
PENDING = "SELECT count(*) FROM pg_inherits WHERE inhdetachpending"


@pytest.fixture
def leader(replica, monkeypatch):
    monkeypatch.setattr(housekeeping, "_LOCK_TIMEOUT", "200ms")
    leader = replica().lead()
    for week in WEEKS:
        leader.save(Plan(week + DAY, history=[Release(allocation(f"p{week}", week), "failed")]))
    return leader


@pytest.fixture
def connection(database_url):
    with connect(database_url) as opened:
        yield opened


def keep_house(connection, days=90):
    return housekeeping.keep_house(connection, NOW, timedelta(days))


def expired(connection):
    return [each.parent for each in partitions.existing(connection) if each.end.timestamp() < NOW - 90 * DAY]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_an_idle_reader_delays_only_the_table_that_it_read(leader, connection, database_url, sql, isolation):
    with connect(database_url) as reader, reader.transaction():
        reader.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}; TABLE sched.placement_history")
        for _ in range(2):
            keep_house(connection)
            assert expired(connection) == ["placement_history"] * 3
        leader.connection.execute("SET lock_timeout = '1ms'")
        leader.save(Plan(NOW, history=[Release(allocation("recent", NOW - 1), "failed")]))
    keep_house(connection)
    assert not expired(connection) and sql(PENDING) == [(0,)]
    assert sql("SELECT pod FROM audit.placements") == [("recent",)]


@pytest.mark.parametrize("retention_days", [90, 900])
def test_a_detach_that_was_left_pending_on_a_later_week_is_finished(
    leader, connection, database_url, sql, retention_days
):
    last = max(each for each in partitions.existing(connection) if each.parent == "placement_history")
    with connect(database_url) as reader, reader.transaction(), pytest.raises(psycopg.errors.LockNotAvailable):
        reader.execute("TABLE audit.placements")
        connection.execute("SET lock_timeout = '100ms'")
        connection.execute(f"ALTER TABLE sched.placement_history DETACH PARTITION sched.{last.name} CONCURRENTLY")
    assert sql(PENDING) == [(1,)]
    keep_house(connection, retention_days)
    assert sql(PENDING) == [(0,)]
    keep_house(connection)
    assert not expired(connection)


def test_a_partition_that_cannot_be_dropped_keeps_no_other(leader, connection, sql):
    first = min(partitions.existing(connection))
    sql(f"CREATE VIEW mine AS TABLE sched.{first.name}")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        keep_house(connection)
    assert expired(connection) == [first.parent]


def test_history_outlives_its_retention_until_its_usage_is_summed(leader, connection, sql):
    sql("UPDATE sched.usage_mark SET summed_until = to_timestamp(%s)", [WEEKS[0]])
    sql("ALTER TABLE sched.usage ADD CONSTRAINT refuse CHECK (false)")
    with pytest.raises(psycopg.errors.CheckViolation):
        keep_house(connection)
    assert len(sql("SELECT pod FROM audit.placements")) == 3
    assert any(each.end.timestamp() > NOW for each in partitions.existing(connection)), "next week is covered"
