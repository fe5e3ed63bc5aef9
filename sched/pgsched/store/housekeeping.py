"""Sums usage and drops old history, on a connection of its own and with no lock that a cycle needs."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

import psycopg

from pgsched.store import partitions, usage_totals
from pgsched.store.connection import Connection, one
from pgsched.store.partitions import WEEK, Partition, Partitions

_LOCK_TIMEOUT = "2s"

_LIVE_POD = "EXISTS (SELECT FROM sched.tasks t WHERE t.key = h.{})"
_LIVE_APP = """EXISTS (
    SELECT FROM sched.apps a WHERE a.key = h.namespace || '/' || h.app AND a.body ->> 'uid' = h.app_uid)"""
_NEEDED = {
    **dict.fromkeys(
        ("placement_history", "size_history", "device_history", "task_history", "wait_history", "arrival_history"),
        _LIVE_POD.format("pod_uid"),
    ),
    "preemption_history": f"{_LIVE_POD.format('victim_uid')} OR {_LIVE_POD.format('preemptor_uid')}",
    "reprieve_history": _LIVE_POD.format("victim_uid"),
    **dict.fromkeys(("app_step_history", "app_wait_history"), _LIVE_APP),
    "cycle_history": "cycle_id IN (SELECT (body -> 'cycle_id')::bigint FROM sched.allocations)",
    "node_history": """body IS NOT NULL AND NOT EXISTS (
        SELECT FROM sched.node_history n WHERE n.node = h.node AND n.at > h.at AND n.at < %(horizon)s)""",
}
"""The rows that outlive their week: those about live pods and apps, and each node as it was at the horizon."""


def keep_house(connection: Connection, now: float, retention: timedelta) -> list[str]:
    """Do whatever is due, and return the names of the partitions that went. The leader calls it, once caught up.

    A step that fails stops no other. The first failure is raised at the end, unless it only gave way to a reader.
    """
    failures: list[psycopg.Error] = []

    @contextlib.contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            pass
        except psycopg.Error as error:
            if connection.closed:
                raise
            failures.append(error)

    # Giving way to readers, and trying again later, keeps other readers from queueing up behind this.
    connection.execute(f"SET lock_timeout = '{_LOCK_TIMEOUT}'; SET statement_timeout = 0; SET jit = off")
    with step():
        Partitions(connection).cover(now + WEEK.total_seconds())
    # One clock that jumps ahead must not take history with it.
    present = min(datetime.fromtimestamp(now, UTC), one(connection, "SELECT now()"))
    with step():
        usage_totals.add_hours(connection, present)
    summed_until = one(connection, "SELECT summed_until FROM sched.usage_mark") or datetime.fromtimestamp(0, UTC)
    horizon, dropped = min(present - retention, summed_until), []
    for parent, weeks in groupby(sorted(partitions.existing(connection)), lambda partition: partition.parent):
        with step():
            _finish_detaching(connection, parent)
        for partition in weeks:
            if partition.end <= horizon and not _pending_detach(connection, parent):
                with step():
                    if _expire(connection, partition, horizon):
                        dropped.append(partition.name)
    if failures:
        raise failures[0]
    return dropped


def _pending_detach(connection: Connection, parent: str) -> str | None:
    """The partition whose detaching gave way to a reader. Until it is finished, no other can be detached."""
    query = "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = %s::regclass AND inhdetachpending"
    table: str | None = one(connection, query, [f"sched.{parent}"])
    return table


def _finish_detaching(connection: Connection, parent: str) -> None:
    if table := _pending_detach(connection, parent):
        connection.execute(f"ALTER TABLE sched.{parent} DETACH PARTITION {table} FINALIZE")


def _expire(connection: Connection, partition: Partition, horizon: datetime) -> bool:
    """Drop a partition or, if some of its rows are needed, shrink it to those. True if it was dropped."""
    table, bounds = f"sched.{partition.name}", {"horizon": horizon}
    needed = f"SELECT * FROM {table} h WHERE {_NEEDED.get(partition.parent, 'false')}"
    is_attached = one(connection, "SELECT relispartition FROM pg_class WHERE oid = %s::regclass", [table])
    if is_attached and (kept := one(connection, f"SELECT count(*) FROM ({needed}) n", bounds)):
        if one(connection, f"SELECT count(*) FROM {table}") > kept:
            with connection.transaction():
                connection.execute(f"CREATE TEMPORARY TABLE kept ON COMMIT DROP AS {needed}", bounds)
                connection.execute(f"TRUNCATE {table}; INSERT INTO {table} TABLE kept")
        return False
    if is_attached:
        connection.execute(f"ALTER TABLE sched.{partition.parent} DETACH PARTITION {table} CONCURRENTLY")
    connection.execute(f"DROP TABLE {table}")
    return True
