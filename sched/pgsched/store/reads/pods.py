"""All that is on record about one pod."""

from datetime import datetime

from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store.connection import Connection, one
from pgsched.store.reads import Row, fetch

MOST_NAMESAKES = 20


class PodRun(Row, frozen=True):
    """One of the pods that have had a name."""

    namespace: str
    pod: str
    pod_uid: str
    app: str
    created_at: datetime
    seen_at: datetime
    live: bool
    state: str
    ended_at: datetime | None
    requests: Resources | None


class Placement(Row, frozen=True):
    pod: str
    queue: str
    node: str
    requests: Resources
    decided_at: datetime
    bound_at: datetime | None
    released_at: datetime | None
    release_reason: str | None
    chosen_by: str
    score: float | None
    feasible_nodes: int | None
    cycle_id: int
    epoch: int
    config_version: str


class Waited(Row, frozen=True):
    queue: str
    started_at: datetime
    ended_at: datetime | None
    figures: Wait


class Eviction(Row, frozen=True):
    at: datetime
    node: str
    rule: str
    whole_gang: bool
    requests: Resources
    config_version: str
    victim_uid: str
    victim_namespace: str
    victim_pod: str
    victim_app: str
    victim_queue: str
    victim_priority: int
    preemptor_uid: str | None
    preemptor_namespace: str | None
    preemptor_pod: str | None
    preemptor_app: str | None
    preemptor_queue: str | None
    preemptor_priority: int | None
    reprieved_at: datetime | None
    reprieve: str | None


def runs(connection: Connection, namespace: str, name: str, uid: str = "") -> list[PodRun]:
    """The one whose UID begins so, the live one, and then the latest."""
    query = f"""
        WITH steps AS (
            SELECT DISTINCT ON (pod_uid) pod_uid, app, at, min(at) OVER (PARTITION BY pod_uid) AS first_at, states
            FROM sched.task_history WHERE namespace = %(namespace)s AND pod = %(name)s
            ORDER BY pod_uid, cycle_id DESC, states ~ '(Completed|Failed|Killed)$' DESC
        ), arrived AS (
            SELECT DISTINCT ON (pod_uid) * FROM sched.arrival_history WHERE namespace = %(namespace)s AND pod = %(name)s
        ), live AS (
            SELECT key AS pod_uid, state, substr(app, length(namespace) + 2) AS app,
                to_timestamp((body -> 'created_at')::float8) AS created_at,
                (SELECT p.body -> 'requests' FROM sched.pods p WHERE p.key = t.key) AS requests
            FROM sched.tasks t WHERE namespace = %(namespace)s AND name = %(name)s
        )
        SELECT %(namespace)s::text AS namespace, %(name)s::text AS pod, pod_uid, coalesce(l.app, s.app, a.app) AS app,
            coalesce(l.created_at, a.created_at, s.first_at) AS created_at, l.state IS NOT NULL AS live,
            coalesce(a.at, s.first_at, l.created_at) AS seen_at, CASE WHEN l.state IS NULL THEN s.at END AS ended_at,
            coalesce(l.state, substring(s.states FROM '\\w+$'), 'Completed') AS state,
            coalesce(l.requests, (a.rest -> 'requests')::jsonb) AS requests
        FROM live l FULL JOIN steps s USING (pod_uid) FULL JOIN arrived a USING (pod_uid)
        ORDER BY starts_with(pod_uid, %(uid)s) DESC, live DESC, seen_at DESC LIMIT {MOST_NAMESAKES + 1}"""
    found = fetch(connection, PodRun, query, namespace=namespace, name=name, uid=uid)
    if any(run.live for run in found):
        return found
    named = "body ->> 'namespace' = %(namespace)s AND body ->> 'name' = %(name)s"
    return [*fetch(connection, PodRun, _UNTRIED.format(named), namespace=namespace, name=name), *found]


_UNTRIED = """
    SELECT body ->> 'namespace' AS namespace, body ->> 'name' AS pod, key AS pod_uid,
        substr(body ->> 'app', length(body ->> 'namespace') + 2) AS app, created_at, created_at AS seen_at,
        true AS live, 'Scheduling' AS state, NULL AS ended_at, body -> 'requests' AS requests
    FROM sched.pods p, to_timestamp((body -> 'created_at')::float8) AS created_at
    WHERE {} AND body ? 'member' AND NOT body ?| ARRAY['node', 'phase', 'gone_by']
        AND NOT EXISTS (SELECT FROM sched.tasks t WHERE t.key = p.key)
    ORDER BY created_at, pod LIMIT 1"""
"""A pod of a backlog has no task, and may have no app, until its first turn."""


def untried_of_app(connection: Connection, keys: list[str]) -> PodRun | None:
    """The oldest pod that has yet to get a task, of any of these apps."""
    return next(iter(fetch(connection, PodRun, _UNTRIED.format("body ->> 'app' = ANY(%(keys)s)"), keys=keys)), None)


_ITS = "namespace = %(namespace)s AND pod = %(pod)s AND pod_uid = %(uid)s"


def placements(connection: Connection, run: PodRun) -> list[Placement]:
    """The latest first."""
    query = f"SELECT * FROM audit.placements WHERE {_ITS} ORDER BY released_at DESC NULLS FIRST LIMIT 50"
    return fetch(connection, Placement, query, **_key(run))


def waits(connection: Connection, run: PodRun) -> list[Waited]:
    """The latest first."""
    query = f"SELECT * FROM audit.waits WHERE {_ITS} ORDER BY ended_at DESC NULLS FIRST LIMIT 1000"
    return fetch(connection, Waited, query, **_key(run))


def evictions(connection: Connection, run: PodRun, side: str) -> list[Eviction]:
    """Those in which it was the `victim`, or the `preemptor`. The latest first."""
    query = f"""SELECT * FROM audit.preemptions
                WHERE {side}_namespace = %(namespace)s AND {side}_pod = %(pod)s AND {side}_uid = %(uid)s
                ORDER BY at DESC LIMIT 200"""
    return fetch(connection, Eviction, query, **_key(run))


def measured_at(connection: Connection, run: PodRun) -> datetime | None:
    """When the figures of its present wait were taken."""
    query = "SELECT to_timestamp((body -> 'wait_seen_at')::float8) FROM sched.tasks WHERE key = %s"
    found: datetime | None = one(connection, query, [run.pod_uid])
    return found


def foreign_node(connection: Connection, namespace: str, name: str) -> str | None:
    """The node of another scheduler's pod: empty if it has none, and None if there is no such pod."""
    query = """SELECT coalesce(body ->> 'node', '') FROM sched.pods
               WHERE body ->> 'name' = %s AND body ->> 'namespace' = %s AND NOT body ? 'member'"""
    found: str | None = one(connection, query, [name, namespace])
    return found


def _key(run: PodRun) -> dict[str, str]:
    return {"namespace": run.namespace, "pod": run.pod, "uid": run.pod_uid}
