"""History as one stream of events."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Text, cast, false, func, literal, select, union_all

from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch, scalar
from pgsched.store.reads.expressions import Expression, Query, between, contains, errors_of, fenced, page
from pgsched.store.reads.pods import Eviction, with_pod_priorities


class Event(Row, frozen=True):
    at: datetime
    kind: str
    namespace: str
    app: str
    pod: str
    node: str
    facts: dict[str, Any]


@dataclass(frozen=True)
class Scope:
    """An empty field matches all. Events of the whole cluster match only where nothing narrows it to a tenant."""

    since: datetime | None = None
    until: datetime | None = None
    namespace: str = ""
    app: str = ""
    pod: str = ""
    pod_uid: str = ""
    node: str = ""


_NAMES = ("namespace", "app", "pod", "pod_uid", "node")
_UNPLACED_END = "(?:New|Pending|Scheduling) (Rejected|Failed|Killing|Completed)"
_OF_A_WAIT = "namespace", "app", "started_at", "ended_at", "figures"
_WAITS = union_all(
    select(*views.waits.c[(*_OF_A_WAIT, "pod", "pod_uid")]),
    select(*views.app_waits.c[_OF_A_WAIT], *(cast("", Text).collate("C").label(name) for name in ("pod", "pod_uid"))),
).subquery()
"""Those of pods, and of groups that have none."""


def _source(at: Expression, facts: Expression, **renamed: Expression) -> Query:
    """The names come from the table of `at`, and are empty where it has no such column."""
    known = dict(at.table.c.items()) | renamed
    # Only if the branches of a union agree in type can they be merged in order, each read no further than needed.
    names = (known.get(name, cast("", Text)).collate("C").label(name) for name in _NAMES)
    return select(at.label("at"), *names, facts.label("facts"))


def _facts(*columns: Expression) -> Expression:
    return func.json_build_object(*(part for column in columns for part in (literal(column.name, Text), column)))


def _sources() -> dict[str, Query]:
    leader, config, node = tables.leader_history.c, tables.config_history.c, views.node_changes.c
    app, task, arrival = tables.app_step_history.c, tables.task_history.c, tables.arrival_history.c
    wait, placement, eviction = _WAITS.c, views.placements.c, views.preemptions.c
    release, size = tables.placement_history.c, tables.size_history.c
    changes_state = func.split_part(app.states, " ", 1) != func.substring(app.states, r"\w+$")
    ending = func.substring(task.states, _UNPLACED_END).label("state")
    return {
        "leader": _source(leader.at, _facts(leader.instance, leader.epoch, leader.cause)),
        "config": _source(config.at, _facts(config.version, errors_of(config.body).label("errors"))),
        "node": _source(node.at, _facts(node.deleted, node.ready, node.cordoned, node.allocatable, node.taints)),
        "app": _source(app.at, _facts(app.states)).where(changes_state),
        "arrived": _source(arrival.at, _facts(arrival.rest["requests"].label("requests"))),
        "waiting": _source(wait.started_at, _facts(wait.figures)),
        "started": _source(placement.bound_at, _facts(placement.chosen_by)).where(placement.bound_at.is_not(None)),
        "resized": _source(size.at, _facts(size.since, size.requests, size.queue)),
        "evicted": _source(
            eviction.at,
            _facts(*eviction),
            namespace=eviction.victim_namespace,
            app=eviction.victim_app,
            pod=eviction.victim_pod,
            pod_uid=eviction.victim_uid,
        ),
        "released": _source(release.at, _facts(release.reason, release.bound_at, release.estimated)),
        "ended": _source(task.at, _facts(ending)).where(task.states.regexp_match(_UNPLACED_END)),
    }


_SOURCES = _sources()
KINDS = tuple(_SOURCES)
"""In the order that events of one moment are told in."""


def latest(connection: Connection, scope: Scope, limit: int, kinds: Collection[str] = KINDS) -> list[Event]:
    """The latest events, the oldest of them first."""
    events = union_all(*(_latest_of(kind, scope, limit) for kind in KINDS if kind in kinds)).subquery()
    query = select(events).order_by(events.c.at.desc(), events.c.rank.desc(), events.c.pod.desc())
    return fetch(connection, Event, page(query, limit))[::-1]


def _latest_of(kind: str, scope: Scope, limit: int) -> Query:
    event = _SOURCES[kind].selected_columns
    named = (event[name] == value for name in _NAMES if (value := getattr(scope, name)))
    query = _SOURCES[kind].where(*between(event.at, scope.since, scope.until), *named)
    if kind == "waiting" and scope.since:
        # A wait ends after it starts, and saying so lets the index on its end serve.
        query = query.where(_WAITS.c.ended_at.is_(None) | (_WAITS.c.ended_at >= scope.since))
    if kind == "ended" and scope.app:
        # This table has no index by app, and an app's own events tell how it ended.
        query = query.where(false())
    # For one pod or app, its own index is the way in.
    found = fenced(query) if scope.pod or scope.app else query.subquery()
    query = select(found, cast(kind, Text).label("kind"), literal(KINDS.index(kind)).label("rank"))
    return page(query.order_by(found.c.at.desc()), limit)


def evictions(connection: Connection, until: datetime, text: str, limit: int, offset: int = 0) -> list[Eviction]:
    """The latest first. Each word of the text must be in a name of either side, in the node's or in the rule's."""
    eviction = views.preemptions.c
    names: list[Expression] = [eviction.node, eviction.rule]
    for side in ("victim", "preemptor"):
        namespace, pod, app, queue = (eviction[f"{side}_{name}"] for name in ("namespace", "pod", "app", "queue"))
        names += namespace + "/" + pod, namespace + "/" + app, queue
    named = (contains(func.concat_ws(" ", *names), word) for word in text.split())
    query = select(views.preemptions).where(eviction.at <= until, *named)
    query = page(query.order_by(eviction.at.desc(), eviction.victim_uid), limit, offset)
    return fetch(connection, Eviction, with_pod_priorities(query))


def eviction_count(connection: Connection, since: datetime) -> int:
    eviction = views.preemptions.c
    return int(scalar(connection, select(func.count()).where(eviction.at >= since, eviction.reprieved_at.is_(None))))
