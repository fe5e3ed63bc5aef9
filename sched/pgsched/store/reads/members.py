"""Live pods and apps in bulk, with the fields that YuniKorn's REST API shows."""

from sqlalchemy import case, func, select

from pgsched.model.decisions import AppRow
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch
from pgsched.store.reads.expressions import (
    Query,
    among,
    has_placeholder,
    is_held,
    is_unfinished,
    priority_of,
    requests_of,
    text_of,
)


class Member(Row, frozen=True):
    uid: str
    namespace: str
    name: str
    app: str
    """Its app's key. Empty for another scheduler's pod."""
    node: str
    """Empty while it has no room, or may not bind yet."""
    requests: Resources
    priority: int
    created_at: float
    decided_at: float | None
    role: str
    placeholder: bool
    has_placeholder: bool
    evicted: bool
    wait: Wait | None
    wait_seen_at: float | None


class AppUse(Row, frozen=True):
    """What an app holds, and in whose name."""

    key: str
    app: str
    queue: str
    user: str
    groups: tuple[str, ...]
    requests: Resources
    pods: int


def _members() -> Query:
    pod, task, held = tables.pods, tables.tasks, tables.allocations
    return (
        select(
            pod.c.key.label("uid"),
            pod.c.body["namespace"].astext.label("namespace"),
            pod.c.body["name"].astext.label("name"),
            func.coalesce(task.c.app, "").label("app"),
            func.coalesce(case((~is_held(held), held.c.node)), pod.c.body["node"].astext, "").label("node"),
            requests_of(pod).label("requests"),
            priority_of(pod.c.body).label("priority"),
            pod.c.body["created_at"].label("created_at"),
            held.c.body["decided_at"].label("decided_at"),
            text_of(pod.c.body["member"], "role").label("role"),
            pod.c.body["member"]["placeholder"].is_not(None).label("placeholder"),
            has_placeholder(pod).label("has_placeholder"),
            held.c.body["evicted_at"].is_not(None).label("evicted"),
            task.c.body["wait"].label("wait"),
            task.c.body["wait_seen_at"].label("wait_seen_at"),
        )
        .select_from(pod.outerjoin(task, task.c.key == pod.c.key).outerjoin(held, held.c.key == pod.c.key))
        .where(is_unfinished(pod))
        .order_by("name")
    )


def of_apps(connection: Connection, keys: list[str]) -> list[Member]:
    return fetch(connection, Member, _members().where(among(tables.tasks.c.app, keys)))


def on_nodes(connection: Connection, nodes: list[str]) -> list[Member]:
    members = _members()
    return fetch(connection, Member, members.where(among(members.selected_columns.node, nodes)))


def app_rows(connection: Connection, keys: list[str]) -> dict[str, AppRow]:
    app = tables.apps.c
    return {row.key: row for row in bodies(connection, AppRow, select(app.body).where(among(app.key, keys)))}


def app_uses(connection: Connection) -> list[AppUse]:
    """One row for each size of pod that an app has with room."""
    app, held = tables.apps.c, tables.allocations.c
    key = (held.namespace + "/" + held.body["app"].astext).label("key")
    requests = held.body["requests"].label("requests")
    placed = select(key, requests, func.count().label("pods")).where(~is_held(tables.allocations))
    batch = placed.group_by(key, requests).subquery()
    query = select(
        app.key,
        app.id.label("app"),
        text_of(app.body, "queue", "root").label("queue"),
        text_of(app.body, "user").label("user"),
        func.coalesce(app.body["user_groups"], func.jsonb_build_array()).label("groups"),
        batch.c.requests,
        batch.c.pods,
    )
    return fetch(connection, AppUse, query.where(batch.c.key == app.key).order_by(app.key))
