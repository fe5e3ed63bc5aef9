"""What it takes to replay a stretch of history."""

import math
from datetime import datetime, timedelta

from sqlalchemy import Double, Subquery, case, cast, func, select, true, union, union_all
from sqlalchemy.dialects.postgresql import distinct_on

from pgsched.model.config import Config
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources
from pgsched.store import views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.expressions import Expression, same_pod


class Life(Row, frozen=True):
    """Of one pod, to its end, even if that came after the stretch."""

    uid: str
    namespace: str
    name: str
    pod: Pod | None
    """None if it is older than the history that is kept."""
    seen_at: float | None
    queue: str | None
    node: str | None
    requests: Resources | None
    bound_at: float | None
    released_at: float | None
    release_reason: str | None
    ended_at: float | None


class AppLife(Row, frozen=True):
    key: str
    uid: str
    created_at: float
    queue: str
    group: Group | None


class NodeState(Row, frozen=True):
    at: float
    name: str
    node: Node | None


class ConfigState(Row, frozen=True):
    at: float
    config: Config


class PastUse(Row, frozen=True):
    queue: str
    resource: str
    amount: float


def _epoch(moment: Expression) -> Expression:
    return cast(func.extract("epoch", moment), Double)


def lives(connection: Connection, since: datetime, until: datetime, most: int) -> list[Life]:
    """The pods that came in the stretch, or ran or waited at its start."""
    arrival, placement, step = views.arrivals.c, views.placements.c, views.task_transitions.c
    pod = _present(since, until, most)
    its_arrivals = select(arrival.at, arrival.record).where(same_pod(views.arrivals, pod))
    arrived = its_arrivals.order_by(arrival.at).limit(1).lateral()
    its_bindings = select(views.placements).where(same_pod(views.placements, pod), placement.bound_at.is_not(None))
    placed = its_bindings.order_by(placement.bound_at).limit(1).lateral()
    its_end = same_pod(views.task_transitions, pod) & step.to_state.in_(("Completed", "Killed"))
    ended = select(func.min(step.at).label("at")).where(placed.c.bound_at.is_(None), its_end).lateral()
    query = select(
        pod.c.pod_uid.label("uid"),
        pod.c.namespace,
        pod.c.pod.label("name"),
        arrived.c.record.label("pod"),
        _epoch(arrived.c.at).label("seen_at"),
        *placed.c["queue", "node", "requests", "release_reason"],
        _epoch(placed.c.bound_at).label("bound_at"),
        _epoch(placed.c.released_at).label("released_at"),
        _epoch(ended.c.at).label("ended_at"),
    ).select_from(pod.outerjoin(arrived, true()).outerjoin(placed, true()).outerjoin(ended, true()))
    return fetch(connection, Life, query.order_by(pod.c.pod_uid))


def _present(since: datetime, until: datetime, most: int) -> Subquery:
    arrival, placement, wait = views.arrivals.c, views.placements.c, views.waits.c
    names = "namespace", "pod", "pod_uid"
    came = select(*arrival[names]).where(arrival.at >= since, arrival.at < until)
    ran = select(*placement[names]).where(
        placement.decided_at < since, placement.released_at.is_(None) | (placement.released_at > since)
    )
    waited = select(*wait[names]).where(wait.started_at < since, wait.ended_at.is_(None) | (wait.ended_at >= since))
    return union(came, ran, waited).limit(most).subquery()


def apps(connection: Connection, since: datetime, until: datetime) -> list[AppLife]:
    """Oldest first."""
    app = views.apps.c
    query = select(
        (app.namespace + "/" + app.app).label("key"),
        app.app_uid.label("uid"),
        _epoch(app.created_at).label("created_at"),
        app.queue,
        app.pod_group.label("group"),
    ).where(app.created_at < until, app.ended_at.is_(None) | (app.ended_at >= since))
    return fetch(connection, AppLife, query.order_by(app.created_at, app.ended_at))


def nodes(connection: Connection, since: datetime, until: datetime) -> list[NodeState]:
    """Each as it was at the start, then the changes, in order."""
    change = views.node_changes.c
    changes = select(*change["at", "node", "record", "cycle_id"])
    before = changes.where(change.at <= since).order_by(change.node, change.at.desc(), change.cycle_id.desc())
    during = changes.where(change.at > since, change.at < until)
    state = union_all(before.ext(distinct_on(change.node)), during).subquery().c
    query = select(_epoch(state.at).label("at"), state.node.label("name"), state.record.label("node"))
    return fetch(connection, NodeState, query.order_by(state.cycle_id, state.node, state.at))


def configs(connection: Connection, since: datetime, until: datetime) -> list[ConfigState]:
    config = views.configurations.c
    query = select(_epoch(config.started_at).label("at"), config.record.label("config")).where(
        config.started_at < until, config.ended_at.is_(None) | (config.ended_at > since)
    )
    return fetch(connection, ConfigState, query.order_by(config.cycle_id))


def past_use(connection: Connection, before: datetime, half_life_s: float) -> list[PastUse]:
    """What each queue had used in the whole hours before a moment, as an average in which older hours count less."""
    use = views.usage.c
    earliest = func.to_timestamp(max(before.timestamp() - 10 * half_life_s, 0))
    age_s = before.timestamp() - _epoch(use.hour) - 1800
    weight = math.log(2) / half_life_s * func.power(0.5, age_s / half_life_s)
    amount = func.sum(use.resource_seconds * case((use.resource == "cpu", 1000), else_=1) * weight)
    query = (
        select(use.queue, use.resource, amount.label("amount"))
        .where(use.hour <= before - timedelta(hours=1), use.hour > earliest)
        .group_by(use.queue, use.resource)
        .order_by(use.queue, use.resource)
    )
    return fetch(connection, PastUse, query)
