"""Who stands in a waiting app's way in its queue: those ahead of it, and those that hold the room."""

from functools import partial

from sqlalchemy import BigInteger, Double, Integer, Text, case, cast, false, func, literal, select, true, union

from pgsched.model.decisions import AppRow
from pgsched.model.resources import Resources
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch, scalar
from pgsched.store.reads.expressions import Expression, below, entries, is_waiting, page, priority_of, time_of
from pgsched.store.reads.policies import if_seen
from pgsched.store.reads.viewing import unfiltered, viewer_of

ANY_USER = "*"


class Holder(Row, frozen=True):
    """What one app holds or, without names, all those of other tenants."""

    namespace: str
    name: str
    amount: int
    pods: int


@unfiltered
def ahead(connection: Connection, app: AppRow, limit: int) -> tuple[int, int, list[AppRow]]:
    """How many apps of its queue have waiting pods and come before it, how many of those are other tenants', and the
    first few of the rest.

    The order is the one that the engine last published or, for an app that is not in it, priority and then age.
    """
    apps, tasks, stored = tables.apps, tables.tasks, tables.objects
    estimate = entries(stored.c.body["estimates"])
    published = (
        select(estimate.c.key.collate("C").label("key"), cast(estimate.c.value["place"], Integer).label("place"))
        .join_from(stored, estimate, true())
        .where(stored.c.kind == "Outlook", stored.c.key == app.queue)
        .cte("published")
    )
    controls = apps.c.body["controls"]
    is_held = func.coalesce(controls.has_key("hold") | controls.has_key("kill"), False)
    order: list[Expression] = [
        cast(controls["top"]["id"], BigInteger).desc().nulls_last(),
        case((literal(app.key).in_(select(published.c.key).correlate(None)), published.c.place)),
        priority_of(apps.c.body).desc(),
        cast(apps.c.body["created_at"], Double),
        apps.c.key,
    ]
    waiting = union(select(tasks.c.app).where(is_waiting(tasks)), select(cast(app.key, Text)))
    is_seen = if_seen(viewer_of(connection), apps.c.namespace, time_of(apps.c.body, "created_at"), true(), false())
    line = (
        select(
            apps.c.key, apps.c.body, is_seen.label("is_seen"), func.row_number().over(order_by=order).label("number")
        )
        .outerjoin_from(apps, published, published.c.key == apps.c.key)
        .where(apps.c.body["queue"].astext == app.queue, apps.c.key.in_(waiting))
        .where(~is_held | (apps.c.key == app.key))
        .cte("line")
    )
    own = select(line.c.number).where(line.c.key == app.key).subquery()
    unseen = func.count().filter(~line.c.is_seen).over().label("unseen")
    query = select((own.c.number - 1).label("total"), unseen, case((line.c.is_seen, line.c.body)).label("body"))
    query = query.where(line.c.number < own.c.number).order_by(line.c.is_seen.desc(), line.c.number)
    if not (found := fetch(connection, _Ahead, page(query, limit))):
        return 0, 0, []
    return found[0].total, found[0].unseen, [each.body for each in found if each.body]


class _Ahead(Row, frozen=True):
    total: int
    unseen: int
    body: AppRow | None


@unfiltered
def holders_in_queue(connection: Connection, queue: str, resource: str, limit: int) -> list[Holder]:
    """The apps below a queue that hold the most of a resource."""
    held = tables.allocations.c
    shown = partial(if_seen, viewer_of(connection), held.namespace, time_of(held.body, "decided_at"))
    namespace, name = shown(held.namespace).label("namespace"), shown(held.body["app"].astext).label("name")
    amount = func.sum(cast(held.body["requests"][resource], BigInteger)).label("amount")
    query = (
        select(namespace, name, amount, func.count().label("pods"))
        .where(below(held.body["queue"].astext, queue), held.body["requests"].has_key(resource))
        .group_by(namespace, name)
        .order_by(amount.desc(), namespace, name)
    )
    return fetch(connection, Holder, page(query, limit))


@unfiltered
def used_in_queue(connection: Connection, queue: str, resource: str, user: str = "") -> int:
    """By all the apps below it, by those of one user, or by those that have `ANY_USER`."""
    body = tables.allocations.c.body
    query = select(func.sum(cast(body["requests"][resource], BigInteger))).where(below(body["queue"].astext, queue))
    if user:
        query = query.where(body.has_key("user") if user == ANY_USER else body["user"].astext == user)
    return int(scalar(connection, query) or 0)


class Counted(Row, frozen=True):
    """What one app's placeholders, or its own pods, count for in a ResourceQuota."""

    name: str
    placeholders: bool
    amount: int


def holders_in_namespace(connection: Connection, namespace: str, resource: str, limit: int) -> list[Counted]:
    """Those whose live pods, placed or not, ask for the most of a resource. A quota sees no `ExtraRequests`."""
    task, pod = tables.tasks.c, tables.pods.c
    name = func.substr(task.app, func.length(task.namespace) + 2).label("name")
    placeholders = pod.body["member"].has_key("placeholder").label("placeholders")
    amount = func.sum(cast(pod.body["requests"][resource], BigInteger)).label("amount")
    query = (
        select(name, placeholders, amount)
        .where(task.namespace == namespace, pod.key == task.key, pod.body["requests"].has_key(resource))
        .group_by(name, placeholders)
        .order_by(amount.desc(), name)
    )
    return fetch(connection, Counted, page(query, limit))


def placeholder_requests(connection: Connection, namespace: str, app_id: str) -> list[Resources]:
    """Each size among an app's live placeholders."""
    task, pod = tables.tasks.c, tables.pods.c
    its = task.namespace == namespace, task.app == f"{namespace}/{app_id}", pod.key == task.key
    query = select(pod.body["requests"]).where(*its, pod.body["member"].has_key("placeholder"))
    return bodies(connection, Resources, query.distinct())
