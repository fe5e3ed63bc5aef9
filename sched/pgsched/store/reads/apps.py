"""Apps, live and ended: lists of them, and their pods."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from pgsched.model.decisions import AppRow
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store.connection import Connection, one
from pgsched.store.reads import HAS_ROOM, WAITS, Row, below, bodies, fetch
from pgsched.store.reads.pods import MOST_NAMESAKES, Eviction, Placement

SEARCH_DEPTH = 50_000
"""How many ended apps one page of a search looks through."""
_REJECTED = "starts_with(coalesce(failure, ''), 'ApplicationRejected')"


class App(Row, frozen=True):
    namespace: str
    app: str
    app_uid: str
    queue: str
    user_name: str
    dialect: str
    status: str
    """Waiting, Running, Idle, Failing or Killing while it is live; then Completed, Failed or Killed."""
    state: str
    """In the app state machine, where Running only means that its pods may be placed."""
    priority: int
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    failure: str | None
    running: int = 0
    waiting: int = 0
    wait: Wait | None = None
    """What holds up the app or, failing that, one of its pods."""


class AppPod(Row, frozen=True):
    pod: str
    pod_uid: str
    status: str
    """waiting or running, or how it ended."""
    node: str | None
    requests: Resources | None
    created_at: datetime
    bound_at: datetime | None
    ended_at: datetime | None
    wait: Wait | None


@dataclass(frozen=True)
class Filter:
    """An empty field matches all."""

    namespace: str = ""
    queue: str = ""
    user: str = ""
    status: str = ""
    text: str = ""
    rejected: bool | None = None
    """Whether no queue would take it."""

    @property
    def sql(self) -> str:
        clauses = {
            "namespace": "namespace = %(namespace)s",
            "queue": below("queue"),
            "user": "user_name = %(user)s",
            "status": "status = %(status)s",
            "text": "strpos(lower(namespace || '/' || app || ' ' || queue || ' ' || user_name), lower(%(text)s)) > 0",
            "rejected": f"{_REJECTED} = %(rejected)s",
        }
        return " AND ".join(
            [clauses[name] for name, value in asdict(self).items() if value not in ("", None)] or ["true"]
        )


def _live(tasks: str = "true") -> str:
    return f"""
        SELECT a.key, a.namespace, a.id AS app, a.body ->> 'uid' AS app_uid, coalesce(a.body ->> 'queue', '') AS queue,
            coalesce(a.body ->> 'user', '') AS user_name, a.body ->> 'dialect' AS dialect, a.state,
            CASE WHEN a.state IN ('Failing', 'Killing', 'Rejected') THEN a.state
                 WHEN a.state <> 'Reserving' AND c.running > 0 THEN 'Running'
                 WHEN c.waiting > 0 OR a.body ? 'wait' OR a.state = 'Reserving' THEN 'Waiting'
                 ELSE 'Idle' END AS status,
            coalesce((a.body -> 'priority')::bigint, 0) AS priority,
            to_timestamp((a.body -> 'created_at')::float8) AS created_at,
            to_timestamp((a.body -> 'started_at')::float8) AS started_at, NULL::timestamptz AS ended_at,
            a.body ->> 'failure' AS failure, coalesce(c.running, 0) AS running, coalesce(c.waiting, 0) AS waiting,
            a.body -> 'wait' AS own_wait, c.sample
        FROM sched.apps a LEFT JOIN (
            SELECT app, count(*) FILTER (WHERE {HAS_ROOM}) AS running, count(*) FILTER (WHERE {WAITS}) AS waiting,
                min(key) FILTER (WHERE t.body ? 'wait') AS sample
            FROM sched.tasks t WHERE {tasks} GROUP BY app) c ON c.app = a.key"""


def _with_wait(query: str) -> str:
    return f"""SELECT *, coalesce(own_wait, (SELECT body -> 'wait' FROM sched.tasks WHERE key = sample)) AS wait
               FROM ({query}) page"""


_ENDED = """SELECT namespace, app, app_uid, queue, user_name, dialect, state, state AS status, priority, created_at,
                started_at, at AS ended_at, failure FROM sched.app_history"""


def live(connection: Connection, wanted: Filter, limit: int | None, offset: int = 0) -> list[App]:
    """Those that wait first, and the oldest first."""
    query = f"""SELECT * FROM ({_live("namespace = %(namespace)s" if wanted.namespace else "true")}) a
                WHERE {wanted.sql} ORDER BY status <> 'Waiting', created_at, key LIMIT %(limit)s OFFSET %(offset)s"""
    return fetch(connection, App, _with_wait(query), limit=limit, offset=offset, **asdict(wanted))


def tally(connection: Connection) -> dict[str, int]:
    """Live apps by status."""
    return dict(connection.execute(f"SELECT status, count(*) FROM ({_live()}) a GROUP BY 1 ORDER BY 2 DESC").fetchall())


def ended(
    connection: Connection, wanted: Filter, since: datetime, until: datetime, limit: int, offset: int = 0
) -> list[App]:
    """The latest first."""
    query = f"""SELECT * FROM ({_ENDED} WHERE at >= %(since)s AND at <= %(until)s) a WHERE {wanted.sql}
                ORDER BY ended_at DESC, namespace, app LIMIT %(limit)s OFFSET %(offset)s"""
    return fetch(connection, App, query, since=since, until=until, limit=limit, offset=offset, **asdict(wanted))


def endings(connection: Connection, since: datetime) -> dict[str, int]:
    """How many apps have ended since a moment, by their last state or as Rejected."""
    query = f"""SELECT CASE WHEN {_REJECTED} THEN 'Rejected' ELSE state END, count(*) FROM sched.app_history
                WHERE at >= %s GROUP BY 1"""
    return dict(connection.execute(query, [since]).fetchall())


def search_floor(connection: Connection, until: datetime) -> datetime | None:
    """How far back from a moment one search may reach. None if that is all of history."""
    query = f"SELECT at FROM sched.app_history WHERE at < %s ORDER BY at DESC OFFSET {SEARCH_DEPTH} LIMIT 1"
    found: datetime | None = one(connection, query, [until])
    return found


def runs(connection: Connection, namespace: str, ids: list[str], uid: str = "") -> list[App]:
    """The apps that have had any of these ids: the live ones, the one whose UID begins so, and then the latest."""
    parameters: dict[str, Any] = {"namespace": namespace, "ids": ids, "keys": [f"{namespace}/{id}" for id in ids]}
    found = []
    if one(connection, "SELECT true FROM sched.apps WHERE key = ANY (%(keys)s)", parameters):
        tasks = "namespace = %(namespace)s AND app = ANY (%(keys)s)"
        query = f"{_live(tasks)} WHERE a.key = ANY (%(keys)s) ORDER BY created_at DESC"
        found = fetch(connection, App, _with_wait(query), **parameters)
    # OFFSET 0 keeps the planner from walking the time index in the hope of an early match.
    query = f"""SELECT * FROM ({_ENDED} WHERE namespace = %(namespace)s AND app = ANY (%(ids)s) OFFSET 0) a
                ORDER BY starts_with(app_uid, %(uid)s) DESC, ended_at DESC LIMIT {MOST_NAMESAKES + 1}"""
    return found + fetch(connection, App, query, uid=uid, **parameters)


def row(connection: Connection, namespace: str, app_id: str) -> AppRow | None:
    return next(iter(bodies(connection, AppRow, "sched.apps WHERE key = %(key)s", key=f"{namespace}/{app_id}")), None)


def began_after(connection: Connection, app: App) -> datetime | None:
    """When the last app of the same id ended. History knows a pod's app by its id alone."""
    query = """SELECT max(at) FROM (SELECT at FROM sched.app_history WHERE namespace = %s AND app = %s OFFSET 0) a
               WHERE at < coalesce(%s::timestamptz, 'infinity')"""
    found: datetime | None = one(connection, query, [app.namespace, app.app, app.ended_at])
    return found


def pods(connection: Connection, app: App, since: datetime | None, limit: int) -> list[AppPod]:
    """Those that wait, those that run, and then the latest that ended."""
    query = f"""
        SELECT t.name AS pod, t.key AS pod_uid, h.node, p.body -> 'requests' AS requests, t.body -> 'wait' AS wait,
            CASE WHEN t.state = 'Evicting' THEN 'evicted' WHEN {HAS_ROOM} THEN 'running' WHEN {WAITS} THEN 'waiting'
                 WHEN t.state = 'Killing' THEN 'killed' ELSE 'failed' END AS status,
            to_timestamp((t.body -> 'created_at')::float8) AS created_at, NULL AS ended_at,
            to_timestamp((h.body -> 'bound_at')::float8) AS bound_at
        FROM (SELECT * FROM sched.tasks t WHERE namespace = %(namespace)s AND app = %(namespace)s || '/' || %(app)s
              ORDER BY NOT {WAITS}, length(name), name LIMIT %(limit)s) t
        LEFT JOIN sched.pods p USING (key) LEFT JOIN sched.allocations h USING (key)
        ORDER BY NOT {WAITS}, length(t.name), t.name"""
    parameters = _span(app, since)
    found = [] if app.ended_at else fetch(connection, AppPod, query, limit=limit, **parameters)
    query = f"""
        WITH arrived AS (
            SELECT * FROM (SELECT * FROM sched.arrival_history WHERE {_OF_APP} AND at < %(until)s OFFSET 0) a
            WHERE NOT EXISTS (SELECT FROM sched.tasks t WHERE t.key = a.pod_uid) ORDER BY at DESC LIMIT %(limit)s
        ), placed AS MATERIALIZED (
            SELECT DISTINCT ON (pod_uid) pod_uid, node, bound_at, at, reason FROM sched.placement_history
            WHERE {_OF_APP} AND bound_at IS NOT NULL ORDER BY pod_uid, at DESC
        )
        SELECT a.pod, pod_uid, coalesce(p.reason, 'unplaced') AS status, p.node, a.rest -> 'requests' AS requests,
            a.created_at, p.bound_at, NULL AS wait, coalesce(p.at, (
                SELECT max(at) FROM (SELECT at FROM sched.task_history s
                    WHERE (s.namespace, s.pod, s.pod_uid) = (a.namespace, a.pod, a.pod_uid) AND s.at >= a.at OFFSET 0) s
            )) AS ended_at
        FROM arrived a LEFT JOIN placed p USING (pod_uid) ORDER BY a.at DESC, length(a.pod), a.pod"""
    return found + fetch(connection, AppPod, query, limit=limit - len(found), **parameters)


def evictions(connection: Connection, app: App, since: datetime | None, side: str) -> list[Eviction]:
    """Those in which a pod of it was the `victim`, or the `preemptor`. The latest first."""
    query = f"""SELECT * FROM audit.preemptions WHERE {side}_namespace = %(namespace)s AND {side}_app = %(app)s
                AND at >= greatest(%(since)s, %(created_at)s - interval '5 minutes') AND at <= %(until)s
                ORDER BY at DESC LIMIT 1000"""
    return fetch(connection, Eviction, query, created_at=app.created_at, **_span(app, since))


def placements(connection: Connection, app: App, since: datetime | None, limit: int) -> list[Placement]:
    """The latest that bound."""
    query = """SELECT * FROM (
                   SELECT * FROM audit.placements WHERE namespace = %(namespace)s AND app = %(app)s
                       AND coalesce(released_at, 'infinity') BETWEEN %(since)s AND %(until)s OFFSET 0) p
               WHERE bound_at IS NOT NULL ORDER BY decided_at DESC, pod LIMIT %(limit)s"""
    return fetch(connection, Placement, query, limit=limit, **_span(app, since))


def last_wait(connection: Connection, app: App, since: datetime | None) -> Wait | None:
    """Of those that have ended, and preferably not one for its placeholders."""
    source = f"""(SELECT wait AS body FROM (SELECT * FROM sched.wait_history WHERE {_OF_APP} OFFSET 0) w
                  ORDER BY wait ->> 'code' = 'placeholders', at DESC LIMIT 1) w"""
    return next(iter(bodies(connection, Wait, source, **_span(app, since))), None)


_OF_APP = "namespace = %(namespace)s AND app = %(app)s AND at >= %(since)s AND at <= %(until)s"


def _span(app: App, since: datetime | None) -> dict[str, Any]:
    return {
        "namespace": app.namespace,
        "app": app.app,
        "since": since or "-infinity",
        "until": app.ended_at or "infinity",
    }
