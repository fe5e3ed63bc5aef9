"""What it takes to replay a stretch of history."""

from datetime import datetime

from pgsched.model.config import Config
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch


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


def _epoch(column: str) -> str:
    return f"extract(epoch FROM {column})::float8"


def lives(connection: Connection, since: datetime, until: datetime, most: int) -> list[Life]:
    """The pods that came in the stretch, or ran or waited at its start."""
    same = "x.namespace = w.namespace AND x.pod = w.pod AND x.pod_uid = w.pod_uid"
    return fetch(
        connection,
        Life,
        f"""WITH w AS (
                SELECT namespace, pod, pod_uid FROM audit.arrivals WHERE at >= %(since)s AND at < %(until)s
                UNION SELECT namespace, pod, pod_uid FROM audit.placements
                WHERE decided_at < %(since)s AND (released_at IS NULL OR released_at > %(since)s)
                UNION SELECT namespace, pod, pod_uid FROM audit.waits
                WHERE started_at < %(since)s AND (ended_at IS NULL OR ended_at >= %(since)s)
                LIMIT %(most)s)
            SELECT w.pod_uid AS uid, w.namespace, w.pod AS name, a.record AS pod, {_epoch("a.at")} AS seen_at, p.queue,
                p.node, p.requests, {_epoch("p.bound_at")} AS bound_at, {_epoch("p.released_at")} AS released_at,
                p.release_reason, {_epoch("e.at")} AS ended_at
            FROM w
            LEFT JOIN LATERAL (SELECT at, record FROM audit.arrivals x WHERE {same} ORDER BY at LIMIT 1) a ON true
            LEFT JOIN LATERAL (
                SELECT * FROM audit.placements x WHERE {same} AND bound_at IS NOT NULL ORDER BY bound_at LIMIT 1
            ) p ON true
            LEFT JOIN LATERAL (
                SELECT min(at) AS at FROM audit.task_transitions x
                WHERE p.bound_at IS NULL AND {same} AND to_state IN ('Completed', 'Killed')
            ) e ON true
            ORDER BY w.pod_uid""",
        since=since,
        until=until,
        most=most,
    )


def apps(connection: Connection, since: datetime, until: datetime) -> list[AppLife]:
    """Oldest first."""
    return fetch(
        connection,
        AppLife,
        f"""SELECT namespace || '/' || app AS key, app_uid AS uid, {_epoch("created_at")} AS created_at,
                queue, pod_group AS group
            FROM audit.apps WHERE created_at < %(until)s AND (ended_at IS NULL OR ended_at >= %(since)s)
            ORDER BY apps.created_at, ended_at""",
        since=since,
        until=until,
    )


def nodes(connection: Connection, since: datetime, until: datetime) -> list[NodeState]:
    """Each as it was at the start, then the changes, in order."""
    return fetch(
        connection,
        NodeState,
        f"""SELECT {_epoch("at")} AS at, node AS name, record AS node FROM (
                (SELECT DISTINCT ON (node) * FROM audit.node_changes WHERE at <= %(since)s
                 ORDER BY node, at DESC, cycle_id DESC)
                UNION ALL SELECT * FROM audit.node_changes WHERE at > %(since)s AND at < %(until)s) changes
            ORDER BY cycle_id, name""",
        since=since,
        until=until,
    )


def configs(connection: Connection, since: datetime, until: datetime) -> list[ConfigState]:
    return fetch(
        connection,
        ConfigState,
        f"""SELECT {_epoch("started_at")} AS at, record AS config FROM audit.configurations
            WHERE started_at < %(until)s AND (ended_at IS NULL OR ended_at > %(since)s) ORDER BY cycle_id""",
        since=since,
        until=until,
    )


def past_use(connection: Connection, before: datetime, half_life_s: float) -> list[PastUse]:
    """What each queue had used in the whole hours before a moment, as an average in which older hours count less."""
    return fetch(
        connection,
        PastUse,
        """SELECT queue, resource, sum(
                   resource_seconds * CASE resource WHEN 'cpu' THEN 1000 ELSE 1 END * ln(2) / %(half_life_s)s
                   * 0.5 ^ ((extract(epoch FROM %(before)s - hour) - 1800) / %(half_life_s)s))::float8 AS amount
               FROM audit.usage
               WHERE hour + '1 hour' <= %(before)s AND hour > %(before)s - 10 * %(half_life_s)s * interval '1 second'
               GROUP BY 1, 2 ORDER BY 1, 2""",
        before=before,
        half_life_s=half_life_s,
    )
