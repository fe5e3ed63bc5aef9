"""The present: what each queue and node holds, why pods wait, and which configuration holds."""

from datetime import datetime
from typing import Literal

from sqlalchemy import Double, Numeric, Subquery, case, cast, func, select, true, union_all
from sqlalchemy.dialects.postgresql import JSON

from pgsched.model.config import ACTIVE, DEFAULT_CONFIG, Config
from pgsched.model.constraints import Labels, Taint
from pgsched.model.decisions import QueueRow
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.resources import Resources
from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Query, Row, bodies, fetch, objects, rows, scalar
from pgsched.store.reads.expressions import (
    Expression,
    among,
    entries,
    errors_of,
    is_pending,
    is_unfinished,
    is_waiting,
    page,
    priority_of,
    text_of,
)


class Batch(Row, frozen=True):
    """Pods with equal requests, in one queue or on one node."""

    place: str
    requests: Resources
    pods: int


class Node(Row, frozen=True):
    node: str
    allocatable: Resources
    taints: tuple[Taint, ...]
    ready: bool
    cordoned: bool
    selected: bool
    labels: Labels = {}


class Resident(Row, frozen=True):
    """A pod that takes room on a node."""

    namespace: str
    pod: str
    app: str | None
    """None for another scheduler's pod."""
    priority: int
    requests: Resources


class Reason(Row, frozen=True):
    reason: str
    pods: int
    since: datetime


class Configuration(Row, frozen=True):
    version: str
    started_at: datetime
    errors: list[str]


def queue_specs(connection: Connection) -> list[QueueSpec]:
    return [row.spec for row in bodies(connection, QueueRow, select(tables.queues.c.body))]


def allocated_by_queue(connection: Connection) -> list[Batch]:
    body = tables.allocations.c.body
    return _batches(connection, select(body["queue"].astext.label("place")), body)


def pending_by_queue(connection: Connection) -> list[Batch]:
    """Pods that no queue has taken are under the empty name."""
    task, pod, app = tables.tasks, tables.pods, tables.apps
    query = (
        select(text_of(app.c.body, "queue").label("place"))
        .select_from(task.join(pod, pod.c.key == task.c.key).join(app, app.c.key == task.c.app))
        .where(is_pending(task))
    )
    return _batches(connection, query, pod.c.body)


def _batches(connection: Connection, places: Query, body: Expression) -> list[Batch]:
    # Text groups several times faster than jsonb, and equal jsonb values have equal texts.
    place, requests = places.selected_columns.place, body["requests"].astext
    query = places.add_columns(cast(requests, JSON).label("requests"), func.count().label("pods"))
    return fetch(connection, Batch, query.group_by(place, requests))


def _residents() -> Subquery:
    pod, held = tables.pods, tables.allocations
    is_bound = pod.c.body.has_key("node")
    bound = select(pod.c.body["node"].astext.collate("C").label("node"), pod.c.body).where(is_bound, is_unfinished(pod))
    unbound = select(held.c.node, pod.c.body).where(
        held.c.key == pod.c.key, ~held.c.body.has_key("bound_at"), ~is_bound
    )
    return union_all(bound, unbound).subquery()


def used_by_node(connection: Connection, names: list[str]) -> dict[str, Resources]:
    """By every scheduler's pods, and by those that hold room and are not yet bound."""
    pod = _residents().c
    requests = pod.body["requests"].label("requests")
    alike = select(pod.node, requests, func.count().label("pods")).where(among(pod.node, names))
    batch = alike.group_by(pod.node, requests).subquery()
    each = entries(batch.c.requests)
    sums = (
        select(batch.c.node, each.c.key, func.sum(cast(each.c.value, Numeric) * batch.c.pods).label("amount"))
        .join_from(batch, each, true())
        .group_by(batch.c.node, each.c.key)
        .subquery()
    )
    query = select(sums.c.node, func.json_object_agg(sums.c.key, sums.c.amount).label("used")).group_by(sums.c.node)
    return {found.node: found.used for found in fetch(connection, _Used, query)}


class _Used(Row, frozen=True):
    node: str
    used: Resources


def residents(connection: Connection, node: str) -> list[Resident]:
    pod = _residents().c
    query = select(
        pod.body["namespace"].astext.label("namespace"),
        pod.body["name"].astext.label("pod"),
        case((pod.body.has_key("member"), func.substring(pod.body["app"].astext, "/(.*)"))).label("app"),
        priority_of(pod.body).label("priority"),
        pod.body["requests"].label("requests"),
    )
    return fetch(connection, Resident, query.where(pod.node == node).order_by("namespace", "pod"))


def foreign_pods(connection: Connection) -> list[Pod]:
    """Those that other schedulers have bound."""
    body = tables.pods.c.body
    return bodies(connection, Pod, select(body).where(body.has_key("node"), ~body.has_key("member")))


def nodes(connection: Connection, *, name: str = "", labels: bool = False, limit: int | None = None) -> list[Node]:
    """The first so many or, given a name, that one. In order of name."""
    node = views.nodes.c
    query = select(*node["node", "allocatable", "taints", "ready", "cordoned", "selected"])
    if labels:
        query = query.add_columns(node.labels)
    if name:
        query = query.where(node.node == name)
    return fetch(connection, Node, page(query.order_by(node.node), limit))


def capacity(connection: Connection, combine: Literal["sum", "max"] = "sum") -> Resources:
    """Of what the ready nodes within --node-selector offer."""
    node = views.nodes.c
    usable = select(node.allocatable, func.count().label("nodes")).where(node.ready, node.selected)
    alike = usable.group_by(node.allocatable).subquery()
    each = entries(alike.c.allocatable)
    offered = cast(each.c.value, Numeric)
    combined = func.sum(offered * alike.c.nodes) if combine == "sum" else func.max(offered)
    query = select(each.c.key, combined).join_from(alike, each, true()).group_by(each.c.key)
    return {resource: int(amount) for resource, amount in rows(connection, query) if amount}


def node_states(connection: Connection) -> dict[str, int]:
    node = views.nodes.c
    state = case((~node.selected, "unselected"), (~node.ready, "not_ready"), (node.cordoned, "cordoned"), else_="ready")
    return dict(rows(connection, select(state, func.count()).group_by(state)))


def reasons(connection: Connection) -> list[Reason]:
    """Why pods wait, the commonest first. `undecided` stands for those that have yet to be tried."""
    body = tables.tasks.c.body
    reason, pods = text_of(body["wait"], "code", "undecided").label("reason"), func.count().label("pods")
    since = func.to_timestamp(func.min(cast(body["created_at"], Double))).label("since")
    query = select(reason, pods, since).where(is_waiting(tables.tasks)).group_by(reason).order_by(pods.desc(), reason)
    return fetch(connection, Reason, query)


def config(connection: Connection) -> Config:
    return objects.get(connection, Config, ACTIVE) or DEFAULT_CONFIG


def configurations(connection: Connection, limit: int) -> list[Configuration]:
    past = tables.config_history.c
    query = select(past.version, past.at.label("started_at"), errors_of(past.body).label("errors"))
    return fetch(connection, Configuration, page(query.order_by(past.at.desc()), limit))


def size_bytes(connection: Connection) -> int:
    return int(scalar(connection, select(func.pg_database_size(func.current_database()))))


def repair_count(connection: Connection, since: datetime) -> int:
    return int(scalar(connection, select(func.count()).where(tables.repair_history.c.at >= since)))


def reservations(connection: Connection) -> dict[str, str]:
    """For each reserved node, the key of the app that it is reserved for."""
    stored = tables.objects.c
    query = select(func.jsonb_object_keys(stored.body["room"]), stored.key).where(stored.kind == "Reservation")
    return dict(rows(connection, query))
