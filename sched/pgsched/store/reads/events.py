"""History as one stream of events."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.pods import Eviction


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


_ON_A_NODE = "namespace app pod pod_uid node"
_UNPLACED_END = "(?:New|Pending|Scheduling) (Rejected|Failed|Killing|Completed)"


def _source(at: str, facts: str, rows: str, columns: str = "namespace app pod pod_uid", **renamed: str) -> str:
    known = {name: name for name in columns.split()} | renamed
    names = (f"""{known.get(name, "''")} COLLATE "C" AS {name}""" for name in _ON_A_NODE.split())
    return f"SELECT {at} AS at, {', '.join(names)}, {facts} AS facts FROM {rows}"


def _facts(*columns: str) -> str:
    return f"json_build_object({', '.join(f'{column!r}, {column}' for column in columns)})"


_SOURCES = {
    "leader": _source("at", _facts("instance", "epoch", "cause"), "sched.leader_history", ""),
    "config": _source(
        "at",
        "json_build_object('version', version, 'errors', jsonb_path_query_array(body, '$.sources.*.error'))",
        "sched.config_history",
        "",
    ),
    "node": _source(
        "at", _facts("deleted", "ready", "cordoned", "allocatable", "taints"), "audit.node_changes", "node"
    ),
    "app": _source(
        "at",
        _facts("states"),
        "sched.app_step_history WHERE split_part(states, ' ', 1) <> substring(states FROM '\\w+$')",
        "namespace app",
    ),
    "arrived": _source("at", "json_build_object('requests', rest -> 'requests')", "sched.arrival_history"),
    # A wait ends after it starts, and saying so lets the index on its end serve.
    "waiting": _source(
        "started_at", _facts("figures"), "audit.waits WHERE (ended_at IS NULL OR ended_at >= %(since)s)"
    ),
    "started": _source("bound_at", _facts("chosen_by"), "audit.placements WHERE bound_at IS NOT NULL", _ON_A_NODE),
    "evicted": _source(
        "at",
        "to_json(p)",
        "audit.preemptions p",
        "node",
        namespace="victim_namespace",
        app="victim_app",
        pod="victim_pod",
        pod_uid="victim_uid",
    ),
    "released": _source("at", _facts("reason", "bound_at"), "sched.placement_history", _ON_A_NODE),
    # This table has no index by app, and an app's own events tell how it ended.
    "ended": _source(
        "at",
        f"json_build_object('state', substring(states FROM '{_UNPLACED_END}'))",
        f"sched.task_history WHERE %(app)s = '' AND states ~ '{_UNPLACED_END}'",
    ),
}
KINDS = tuple(_SOURCES)
"""In the order that events of one moment are told in."""


def latest(connection: Connection, scope: Scope, limit: int, kinds: Collection[str] = KINDS) -> list[Event]:
    """The latest events, the oldest of them first."""
    given = asdict(scope) | {"since": scope.since or "-infinity", "until": scope.until or "infinity"}
    narrowed = "".join(f" AND {name} = %({name})s" for name in _ON_A_NODE.split() if given[name])
    # For one pod or app, its own index is the way in, and OFFSET 0 keeps the planner off the index on time.
    fence = "OFFSET 0" if scope.pod or scope.app else ""
    branches = [
        f"""(SELECT *, '{kind}' AS kind, {rank} AS rank
             FROM (SELECT * FROM ({_SOURCES[kind]}) e WHERE at >= %(since)s AND at <= %(until)s {narrowed} {fence}) e
             ORDER BY at DESC LIMIT %(limit)s)"""
        for rank, kind in enumerate(KINDS)
        if kind in kinds
    ]
    query = f"SELECT * FROM ({' UNION ALL '.join(branches)}) e ORDER BY at DESC, rank DESC, pod DESC LIMIT %(limit)s"
    return fetch(connection, Event, query, limit=limit, **given)[::-1]


def evictions(connection: Connection, until: datetime, limit: int, offset: int = 0) -> list[Eviction]:
    """The latest first."""
    query = """SELECT * FROM audit.preemptions WHERE at <= %(until)s
               ORDER BY at DESC, victim_uid LIMIT %(limit)s OFFSET %(offset)s"""
    return fetch(connection, Eviction, query, until=until, limit=limit, offset=offset)


def eviction_count(connection: Connection, since: datetime) -> int:
    [(count,)] = connection.execute(
        "SELECT count(*) FROM audit.preemptions WHERE at >= %s AND reprieved_at IS NULL", [since]
    )
    return int(count)
