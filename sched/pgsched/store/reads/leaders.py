"""Who leads, and who has."""

from datetime import datetime
from typing import Any

from pgsched.store import leadership
from pgsched.store.connection import Connection, one
from pgsched.store.reads import Row, fetch


class Leadership(Row, frozen=True):
    epoch: int
    instance: str
    version: str
    cause: str
    started_at: datetime
    ended_at: datetime | None
    last_seen_at: datetime | None
    active: bool
    waiting_for: str
    """What keeps an active leader from scheduling."""
    installation: dict[str, Any]
    """How the latest leader was started."""
    silent_s: float
    """Since the latest leader's last heartbeat."""


def latest(connection: Connection, limit: int, offset: int = 0) -> list[Leadership]:
    """The latest first."""
    query = """SELECT l.*, ended_at IS NULL AND state = 'held' AND holder = ANY (%(holders)s)
                   AND renewed_at > now() - %(lease_s)s * interval '1 second' AS active, waiting_for, installation,
                   extract(epoch FROM now() - renewed_at) AS silent_s
               FROM audit.leaders l, sched.lease ORDER BY epoch DESC LIMIT %(limit)s OFFSET %(offset)s"""
    holders = list(leadership.connected(connection))
    return fetch(connection, Leadership, query, holders=holders, lease_s=leadership.LEASE_S, limit=limit, offset=offset)


def last(connection: Connection) -> Leadership | None:
    return next(iter(latest(connection, 1)), None)


def replicas(connection: Connection) -> int:
    return len(leadership.connected(connection))


def first_started_at(connection: Connection) -> datetime | None:
    found: datetime | None = one(connection, "SELECT min(at) FROM sched.leader_history")
    return found
