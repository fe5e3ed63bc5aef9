"""The election. Whoever holds the advisory lock may take over; the lease says when a silent holder may be ended."""

import select
import threading
import time
from collections.abc import Collection
from typing import NamedTuple

import psycopg

from pgsched.store import Deposed, schema
from pgsched.store.connection import LEADER_LOCK, Connection, one

LEASE_S = 8.0
"""How long a standby watches an unchanged lease, on its own monotonic clock, before it ends the holder."""
TRUSTED_S = 6.0
"""How long after sending a heartbeat that succeeded the holder may act."""
HEARTBEAT_S = 1.0

_SCHEMA = "(SELECT max(version_num) FROM sched.alembic_version)"
_LOCK_HOLDER = f"""
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {LEADER_LOCK}
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def backend_name(holder: str) -> str:
    """The application_name of a holder's connections, by which its successor ends them."""
    return f"pgsched {holder}"


def connected(connection: Connection) -> set[str]:
    """The holder ids of the replicas that are connected to this database."""
    names = connection.execute(
        "SELECT application_name FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ %s",
        [backend_name("[0-9a-f]{32}")],
    )
    return {name.removeprefix(backend_name("")) for (name,) in names}


def led_by_shadow(connection: Connection) -> bool | None:
    """Whether the latest leader ran with --shadow. None if there has been none."""
    found: bool | None = one(connection, """SELECT installation @> '{"shadow": true}' FROM sched.lease""")
    return found


def database_id(connection: Connection) -> str:
    """The same after a failover to a physical replica, and different for a copy restored from a dump."""
    query = """SELECT system_identifier || '-' || oid FROM pg_control_system(), pg_database
               WHERE datname = current_database()"""
    return str(one(connection, query))


def server_id(connection: Connection) -> str:
    """Different for every copy, and after every restart: the leader's lock means nothing beyond one running server."""
    query = """SELECT to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYYMMDD"T"HH24MISS.US')"""
    return str(one(connection, query))


class Takeover(NamedTuple):
    epoch: int
    cause: str
    vouched: list[str]
    """The collections that the last leader was watching live within the last 30 s."""
    pods_seen_at: float | None
    """The last moment at which the stored pods were known to be the cluster's."""


class Candidate:
    """One attempt at leading, on a connection that it uses for nothing else. Closing that resigns."""

    def __init__(self, connection: Connection, holder: str) -> None:
        self._connection = connection
        self._holder = holder
        self._lease: str | None = None
        self._lease_seen_at = time.monotonic()
        self._trusted_until = 0.0
        self._talking = threading.Lock()
        self._unasked = select.poll()
        self._unasked.register(connection.fileno(), select.POLLIN)

    def try_lock(self) -> bool:
        """Take the lock if it is free. If its holder's lease has run out, end the holder for the next try."""
        query = f"SELECT pg_try_advisory_lock({LEADER_LOCK}), (SELECT xmin::text FROM sched.lease), {_SCHEMA}"
        [(locked, lease, version)] = self._connection.execute(query)
        schema.refuse_newer(version)
        now = time.monotonic()
        if lease != self._lease:
            self._lease, self._lease_seen_at = lease, now
        elif not locked and now - self._lease_seen_at > LEASE_S:
            self._lease_seen_at = now
            # Conditional, so that of a late heartbeat and this, only one succeeds.
            expire = "UPDATE sched.lease SET state = 'expired' WHERE xmin::text = %s"
            if lease is None or self._connection.execute(expire, [lease]).rowcount:
                self._end_backends(_LOCK_HOLDER)
        return bool(locked)

    def take_over(self, instance: str, version: str, installation: str) -> Takeover:
        """Start a new epoch. It is one statement, so a replica that freezes here holds no row lock."""
        # The server frees the lock itself if no standby has the right to end this backend.
        self._connection.execute(f"SET idle_session_timeout = '{LEASE_S + 4:.0f}s'")
        self._end_backends(
            f"""SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                AND application_name = '{backend_name("")}' || (SELECT holder FROM sched.leader)"""
        )
        sent_at = time.monotonic()
        [row] = self._connection.execute(
            """WITH old AS (
                   SELECT renewed_at, pods_seen_at, CASE state WHEN 'held' THEN 'disconnected' ELSE state END AS cause,
                       CASE WHEN now() - renewed_at BETWEEN '0' AND '30s' THEN watching END AS vouched
                   FROM sched.lease
               ), new AS (
                   INSERT INTO sched.leader AS l (epoch, holder, revision, horizon, previous_holder, first_revision)
                   SELECT coalesce(max(epoch), 0) + 1, %(holder)s, 0, 0, '', 0 FROM sched.leader_history
                   ON CONFLICT (only_row) DO UPDATE SET epoch = greatest(l.epoch + 1, excluded.epoch),
                       holder = excluded.holder, previous_holder = l.holder, first_revision = l.revision
                   RETURNING epoch
               ), lease AS (
                   INSERT INTO sched.lease (holder, state, renewed_at, watching, waiting_for, installation)
                   VALUES (%(holder)s, 'held', now(), '{}', 'starting', %(installation)s::jsonb)
                   ON CONFLICT (only_row) DO UPDATE
                   SET (holder, state, renewed_at, watching, waiting_for, installation) =
                       (excluded.holder, 'held', now(), '{}', excluded.waiting_for, excluded.installation)
               )
               INSERT INTO sched.leader_history (at, epoch, instance, version, cause, previous_seen_at)
               SELECT now(), epoch, %(instance)s, %(version)s, coalesce(cause, 'first'), renewed_at
               FROM new LEFT JOIN old ON true
               RETURNING epoch, cause, coalesce((SELECT vouched FROM old), '{}'),
                   (SELECT date_part('epoch', pods_seen_at) FROM old)""",
            {"holder": self._holder, "instance": instance, "version": version, "installation": installation},
        )
        self._trusted_until = sent_at + TRUSTED_S
        return Takeover(*row)

    def renew(
        self, watching: Collection[str], waiting_for: str, committed: int, pods_seen_at: float | None = None
    ) -> bool:
        """Send a heartbeat, and say whether requests wait. Raises Deposed, also if revision `committed` was lost."""
        sent_at = time.monotonic()
        with self._talking:
            row = self._connection.execute(
                f"""UPDATE sched.lease SET renewed_at = now(), watching = %s, waiting_for = %s,
                        pods_seen_at = to_timestamp(%s)
                    WHERE holder = %s AND state = 'held' AND (SELECT revision FROM sched.leader) >= %s
                    RETURNING EXISTS (SELECT FROM sched.requests), {_SCHEMA}""",
                [sorted(watching), waiting_for, pods_seen_at, self._holder, committed],
            ).fetchone()
            if row is None:
                self._trusted_until = 0
                raise Deposed("its lease has expired, or the database has lost what it committed")
            schema.refuse_newer(row[1])
            self._trusted_until = sent_at + TRUSTED_S
        return bool(row[0])

    def leads(self) -> bool:
        """Whether it may act now. Any thread may ask, and it does not block."""
        if time.monotonic() >= self._trusted_until:
            return False
        if not self._talking.acquire(blocking=False):
            return True
        try:
            # Between heartbeats, the server speaks only to say that the connection is over.
            return not self._unasked.poll(0)
        finally:
            self._talking.release()

    def release(self) -> None:
        self._trusted_until = 0
        self._connection.execute("UPDATE sched.lease SET state = 'released' WHERE holder = %s", [self._holder])

    def _end_backends(self, pids: str) -> None:
        try:
            self._connection.execute(f"SELECT pg_terminate_backend(pid) FROM ({pids}) p")
        except psycopg.errors.InsufficientPrivilege:
            import structlog  # It is slow to import, and commands such as `why` need this module.

            structlog.get_logger().warning("cannot end the last leader's connections: give replicas one database role")
