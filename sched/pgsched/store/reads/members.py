"""Live pods and apps in bulk, with the fields that YuniKorn's REST API shows."""

from pgsched.model.decisions import AppRow
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch


class Member(Row, frozen=True):
    uid: str
    namespace: str
    name: str
    app: str
    """Its app's key. Empty for another scheduler's pod."""
    node: str
    """Empty while it has no room."""
    requests: Resources
    priority: int
    created_at: float
    decided_at: float | None
    role: str
    placeholder: bool
    evicted: bool
    wait: Wait | None
    wait_seen_at: float | None


class Tenant(Row, frozen=True):
    """What an app holds, and in whose name."""

    key: str

    app: str
    queue: str
    user: str
    groups: tuple[str, ...]
    requests: Resources
    pods: int


_MEMBERS = """
    SELECT p.key AS uid, p.body ->> 'namespace' AS namespace, p.body ->> 'name' AS name, coalesce(t.app, '') AS app,
        coalesce(h.node, p.body ->> 'node', '') AS node, p.body -> 'requests' AS requests,
        coalesce(p.body -> 'priority', '0') AS priority, p.body -> 'created_at' AS created_at,
        h.body -> 'decided_at' AS decided_at, coalesce(p.body -> 'member' ->> 'role', '') AS role,
        p.body -> 'member' -> 'placeholder' IS NOT NULL AS placeholder, h.body -> 'evicted_at' IS NOT NULL AS evicted,
        t.body -> 'wait' AS wait, t.body -> 'wait_seen_at' AS wait_seen_at
    FROM sched.pods p LEFT JOIN sched.tasks t USING (key) LEFT JOIN sched.allocations h USING (key)
    WHERE coalesce(p.body ->> 'phase', '') NOT IN ('Succeeded', 'Failed')"""


def of_apps(connection: Connection, keys: list[str]) -> list[Member]:
    return fetch(connection, Member, f"{_MEMBERS} AND t.app = ANY (%(keys)s) ORDER BY name", keys=keys)


def on_nodes(connection: Connection, nodes: list[str]) -> list[Member]:
    query = f"SELECT * FROM ({_MEMBERS}) m WHERE node = ANY (%(nodes)s) ORDER BY name"
    return fetch(connection, Member, query, nodes=nodes)


def app_rows(connection: Connection, keys: list[str]) -> dict[str, AppRow]:
    return {row.key: row for row in bodies(connection, AppRow, "sched.apps WHERE key = ANY (%(keys)s)", keys=keys)}


def tenants(connection: Connection) -> list[Tenant]:
    """One row for each size of pod that an app has with room."""
    query = """SELECT a.key, a.id AS app, coalesce(a.body ->> 'queue', 'root') AS queue,
                   coalesce(a.body ->> 'user', '') AS user,
                   coalesce(a.body -> 'user_groups', '[]') AS groups, requests, pods
               FROM (SELECT namespace || '/' || (body ->> 'app') AS key, body -> 'requests' AS requests,
                         count(*) AS pods
                     FROM sched.allocations GROUP BY 1, 2) h JOIN sched.apps a USING (key)
               ORDER BY a.key"""
    return fetch(connection, Tenant, query)
