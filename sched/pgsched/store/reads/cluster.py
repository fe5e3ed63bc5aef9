"""The present: what each queue and node holds, why pods wait, and which configuration holds."""

from datetime import datetime
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Double, Numeric, Subquery, Text, case, cast, false, func, select, true, union_all
from sqlalchemy.dialects.postgresql import JSON

from pgsched.model.config import ACTIVE, DEFAULT_CONFIG, Config
from pgsched.model.constraints import Labels
from pgsched.model.decisions import QueueRow
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import QueueSpec, lineage
from pgsched.model.resources import PODS, Resources, add
from pgsched.model.taints import Taint
from pgsched.model.viewers import OTHER_TENANTS
from pgsched.model.waits import without_quote
from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch, objects, rows, scalar
from pgsched.store.reads.expressions import (
    Expression,
    Query,
    among,
    entries,
    errors_of,
    is_demand,
    is_held,
    is_unfinished,
    page,
    priority_of,
    requests_of,
    text_of,
    time_of,
)
from pgsched.store.reads.policies import if_seen
from pgsched.store.reads.viewing import unfiltered, viewer_of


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
    """Empty for another tenant's pod, as are its name and its app."""
    pod: str
    app: str | None
    """None for another scheduler's pod."""
    priority: int
    requests: Resources
    promised: bool
    """It is not there yet, and its room may still be another pod's."""
    terminating: bool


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


@unfiltered
def allocated_by_queue(connection: Connection) -> list[Batch]:
    body = tables.allocations.c.body
    query = select(body["queue"].astext.label("place")).where(~is_held(tables.allocations))
    return _in_seen_queues(connection, _batches(connection, query, body["requests"]))


@unfiltered
def pending_by_queue(connection: Connection) -> list[Batch]:
    """Pods that no queue has taken are under the empty name."""
    task, pod, app = tables.tasks, tables.pods, tables.apps
    query = (
        select(text_of(app.c.body, "queue").label("place"))
        .select_from(task.join(pod, pod.c.key == task.c.key).join(app, app.c.key == task.c.app))
        .where(is_demand(task))
    )
    return _in_seen_queues(connection, _batches(connection, query, requests_of(pod)))


def _in_seen_queues(connection: Connection, batches: list[Batch]) -> list[Batch]:
    """For a tenant, each counts in the nearest queue that they see."""
    if (viewer := viewer_of(connection)).sees_all:
        return batches
    offered = capacity(connection)
    return [
        Batch(next(filter(viewer.sees_queue, lineage(each.place)), ""), only(offered, each.requests), each.pods)
        for each in batches
    ]


def only(offered: Resources, amounts: Resources) -> Resources:
    """What a tenant is told of others' requests. A pod may ask for a resource of any name, such as its owner's."""
    return {name: amount for name, amount in amounts.items() if name in offered or name == PODS}


def _batches(connection: Connection, places: Query, requests: Expression) -> list[Batch]:
    # Text groups several times faster than jsonb, and equal jsonb values have equal texts.
    each = places.add_columns(cast(requests, Text).label("requests")).subquery().c
    alike = select(each.place, each.requests, func.count().label("pods")).group_by(each.place, each.requests)
    batch = alike.subquery().c
    return fetch(connection, Batch, select(batch.place, cast(batch.requests, JSON).label("requests"), batch.pods))


def _residents() -> Subquery:
    pod, held = tables.pods, tables.allocations
    is_bound = pod.c.body.has_key("node")
    its = pod.c.body, requests_of(pod).label("requests")
    bound = select(pod.c.body["node"].astext.collate("C").label("node"), *its, false().label("promised"))
    unbound = select(held.c.node, *its, is_held(held)).where(
        held.c.key == pod.c.key, ~held.c.body.has_key("bound_at"), ~is_bound
    )
    return union_all(bound.where(is_bound, is_unfinished(pod)), unbound).subquery()


@unfiltered
def requested_by_node(connection: Connection, names: list[str]) -> tuple[dict[str, Resources], dict[str, Resources]]:
    """What every scheduler's pods use, and what is promised to pods that may not bind yet."""
    pod = _residents().c
    alike = select(pod.node, pod.promised, pod.requests, func.count().label("pods")).where(among(pod.node, names))
    batch = alike.group_by(pod.node, pod.promised, pod.requests).subquery()
    each = entries(batch.c.requests)
    groups = batch.c.node, batch.c.promised, each.c.key
    amount = func.sum(cast(each.c.value, Numeric) * batch.c.pods).label("amount")
    sums = select(*groups, amount).join_from(batch, each, true()).group_by(*groups).subquery().c
    query = select(sums.node, sums.promised, func.json_object_agg(sums.key, sums.amount).label("amounts"))
    found = fetch(connection, _Requested, query.group_by(sums.node, sums.promised))
    used = {row.node: row.amounts for row in found if not row.promised}
    return used, {row.node: row.amounts for row in found if row.promised}


class _Requested(Row, frozen=True):
    node: str
    promised: bool
    amounts: Resources


@unfiltered
def used_of_capacity(connection: Connection) -> tuple[Resources, Resources]:
    """On the nodes that `capacity` counts: what all pods use, and what other schedulers' do."""
    pod, node = _residents().c, views.nodes.c
    whose = select(case((pod.body.has_key("member"), "own"), else_="foreign").label("place"))
    query = whose.where(~pod.promised, pod.node.in_(select(node.node).where(node.ready, node.selected)))
    used: Resources = {}
    foreign: Resources = {}
    for batch in _batches(connection, query, pod.requests):
        add(used, batch.requests, batch.pods)
        if batch.place == "foreign":
            add(foreign, batch.requests, batch.pods)
    return used, foreign


@unfiltered
def residents(connection: Connection, node: str) -> list[Resident]:
    """Those that come or go are first."""
    pod = _residents().c
    terminating = pod.body.has_key("gone_by").label("terminating")
    namespace, viewer = pod.body["namespace"].astext, viewer_of(connection)
    shown = partial(if_seen, viewer, namespace, time_of(pod.body, "created_at"))
    query = select(
        shown(namespace).label("namespace"),
        shown(pod.body["name"].astext).label("pod"),
        shown(case((pod.body.has_key("member"), func.substring(pod.body["app"].astext, "/(.*)")))).label("app"),
        priority_of(pod.body).label("priority"),
        pod.requests,
        pod.promised,
        terminating,
    )
    order = terminating.desc(), pod.promised.desc(), "namespace", "pod"
    found = fetch(connection, Resident, query.where(pod.node == node).order_by(*order))
    offered = {} if viewer.sees_all else capacity(connection)
    return [each if each.namespace else replace(each, requests=only(offered, each.requests)) for each in found]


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


def node_deleted_at(connection: Connection, name: str) -> datetime | None:
    """The last time that a node of this name was."""
    change = views.node_changes.c
    at: datetime | None = scalar(connection, select(func.max(change.at)).where(change.node == name, change.deleted))
    return at


def capacity(connection: Connection) -> Resources:
    """Of what the ready nodes within --node-selector offer. A device that several of them reach counts once."""
    node = views.nodes.c
    size = node["allocatable", "counted_elsewhere"]
    alike = select(*size, func.count().label("nodes")).where(node.ready, node.selected).group_by(*size).subquery()
    each = entries(alike.c.allocatable)
    own = cast(each.c.value, Numeric) - func.coalesce(cast(alike.c.counted_elsewhere.op("->")(each.c.key), Numeric), 0)
    query = select(each.c.key, func.sum(own * alike.c.nodes)).join_from(alike, each, true()).group_by(each.c.key)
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
    query = select(reason, pods, since).where(is_demand(tables.tasks)).group_by(reason).order_by(pods.desc(), reason)
    return fetch(connection, Reason, query)


@unfiltered
def whole_config(connection: Connection) -> Config:
    """It names every tenant's queues, namespaces and users."""
    return objects.get(connection, Config, ACTIVE) or DEFAULT_CONFIG


def config(connection: Connection) -> Config:
    """A tenant gets none of its texts, queues, placement rules or plugins' arguments."""
    found = whole_config(connection)
    if viewer_of(connection).sees_all:
        return found
    rules = {name: replace(its, on_hold=without_quote(its.on_hold)) for name, its in found.rules.items()}
    kept = {name: getattr(found, name) for name in ("version", "actions", "quota_preemption", "topology", "time_zone")}
    return Config(ACTIVE, rules=rules, tiers=(), **kept)


def configurations(connection: Connection, limit: int) -> list[Configuration]:
    past = tables.config_history.c
    query = select(past.version, past.at.label("started_at"), errors_of(past.body).label("errors"))
    return fetch(connection, Configuration, page(query.order_by(past.at.desc()), limit))


def size_bytes(connection: Connection) -> int:
    return int(scalar(connection, select(func.pg_database_size(func.current_database()))))


def repair_count(connection: Connection, since: datetime) -> int:
    return int(scalar(connection, select(func.count()).where(tables.repair_history.c.at >= since)))


@unfiltered
def reservations(connection: Connection) -> dict[str, str]:
    """For each reserved node, the key of the app that it is reserved for, or `OTHER_TENANTS`."""
    stored = tables.objects.c
    whose = func.split_part(stored.key, "/", 1), time_of(stored.body, "created_at")
    holder = if_seen(viewer_of(connection), *whose, stored.key, OTHER_TENANTS)
    query = select(func.jsonb_object_keys(stored.body["room"]), holder).where(stored.kind == "Reservation")
    return dict(rows(connection, query))
