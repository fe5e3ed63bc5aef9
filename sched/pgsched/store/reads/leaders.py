"""Who leads, and who has."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import and_, func, select, true

from pgsched.model.config import ACTIVE, Config, Rules
from pgsched.model.waits import without_quote
from pgsched.store import leadership, tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch, scalar
from pgsched.store.reads.expressions import among, page
from pgsched.store.reads.viewing import unfiltered, viewer_of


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
    leader, lease = views.leaders.c, tables.lease.c
    is_active = and_(
        leader.ended_at.is_(None),
        lease.state == "held",
        among(lease.holder, leadership.connected(connection)),
        lease.renewed_at > func.now() - timedelta(seconds=leadership.LEASE_S),
    )
    query = select(
        views.leaders,
        is_active.label("active"),
        lease.waiting_for,
        lease.installation,
        func.extract("epoch", func.now() - lease.renewed_at).label("silent_s"),
    ).join_from(views.leaders, tables.lease, true())
    return fetch(connection, Leadership, page(query.order_by(leader.epoch.desc()), limit, offset))


def last(connection: Connection) -> Leadership | None:
    return next(iter(latest(connection, 1)), None)


@unfiltered
def holds(connection: Connection) -> dict[str, str]:
    """By dialect, why the configuration lets none of its pods be placed."""
    stored = tables.objects.c
    query = select(stored.body["rules"]).where(stored.kind == Config.__name__, stored.key == ACTIVE)
    found = bodies(connection, dict[str, Rules], query.where(stored.body.has_key("rules")))
    held = {dialect: rules.on_hold for each in found for dialect, rules in each.items() if rules.on_hold}
    return held if viewer_of(connection).sees_all else {dialect: without_quote(why) for dialect, why in held.items()}


def replicas(connection: Connection) -> int:
    return len(leadership.connected(connection))


def first_started_at(connection: Connection) -> datetime | None:
    found: datetime | None = scalar(connection, select(func.min(tables.leader_history.c.at)))
    return found
