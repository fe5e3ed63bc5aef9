"""Apps, live and ended: lists of them, and their pods."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import FromClause, case, cast, exists, func, null, select, union
from sqlalchemy.dialects.postgresql import JSONB, distinct_on

from pgsched.model.controls import Controls
from pgsched.model.decisions import AppRow
from pgsched.model.owners import Outcome, OwnerRef
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch, rows, scalar
from pgsched.store.reads.expressions import (
    Expression,
    Query,
    among,
    below,
    between,
    contains,
    fenced,
    has_owner,
    has_placeholder,
    has_room,
    is_demand,
    is_waiting,
    page,
    priority_of,
    requests_of,
    same_pod,
    text_of,
    time_of,
    user_of,
)
from pgsched.store.reads.pods import MOST_NAMESAKES, Eviction, Placement

SEARCH_DEPTH = 50_000
"""How many ended apps one page of a search looks through."""
_STOPPING = timedelta(hours=1)
"""How long after an app's end its pods' ends are looked for. A Job that is made again ends the app before them."""


class App(Row, frozen=True):
    namespace: str
    app: str
    app_uid: str
    queue: str
    user_name: str
    dialect: str
    status: str
    """Waiting, Running, Idle, Failing or Killing while live; then Completed, Failed, Cancelled, Killed or Unknown."""
    state: str
    """In the app state machine, where Running only means that its pods may be placed."""
    priority: int
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    finished_at: datetime | None
    """For one that has ended: when the last of its pods that ran did."""
    outcome: Outcome | None
    failure: str | None
    owners: tuple[OwnerRef, ...] | None
    running: int = 0
    waiting: int = 0
    wait: Wait | None = None
    """What holds up the app or, failing that, one of its pods."""
    controls: Controls | None = None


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
    has_placeholder: bool = False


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

    def apply(self, apps: Query) -> Query:
        found = apps.subquery()
        app, query = found.c, select(found)
        for column, value in (app.namespace, self.namespace), (app.user_name, self.user), (app.status, self.status):
            if value:
                query = query.where(column == value)
        if self.queue:
            query = query.where(below(app.queue, self.queue))
        if self.text:
            words = func.concat_ws(" ", app.namespace + "/" + app.app, app.queue, app.user_name)
            query = query.where(contains(words, self.text))
        if self.rejected is not None:
            query = query.where(_is_rejected(found) == self.rejected)
        return query


def _is_rejected(app: FromClause) -> Expression:
    return func.starts_with(func.coalesce(app.c.failure, ""), "ApplicationRejected")


def _live(*of_tasks: Expression) -> Query:
    """The conditions spare counting the tasks of apps that the caller will leave out."""
    app, tasks = tables.apps.c, tables.tasks
    counts = (
        select(
            tasks.c.app,
            func.count().filter(has_room(tasks)).label("running"),
            func.count().filter(is_demand(tasks)).label("waiting"),
            func.min(tasks.c.key).filter(tasks.c.body.has_key("wait")).label("sample"),
        )
        .where(*of_tasks)
        .group_by(tasks.c.app)
        .subquery()
    )
    status = case(
        (app.state.in_(("Failing", "Killing", "Rejected")), app.state),
        ((app.state != "Reserving") & (counts.c.running > 0), "Running"),
        ((counts.c.waiting > 0) | app.body.has_key("wait") | (app.state == "Reserving"), "Waiting"),
        else_="Idle",
    )
    return select(
        app.key,
        app.namespace,
        app.id.label("app"),
        app.body["uid"].astext.label("app_uid"),
        text_of(app.body, "queue").label("queue"),
        user_of(app.body["user"].astext),
        app.body["dialect"].astext.label("dialect"),
        app.state,
        status.label("status"),
        priority_of(app.body).label("priority"),
        time_of(app.body, "created_at").label("created_at"),
        time_of(app.body, "started_at").label("started_at"),
        null().label("ended_at"),
        null().label("finished_at"),
        null().label("outcome"),
        app.body["failure"].astext.label("failure"),
        app.body["owners"].label("owners"),
        func.coalesce(counts.c.running, 0).label("running"),
        func.coalesce(counts.c.waiting, 0).label("waiting"),
        app.body["wait"].label("own_wait"),
        app.body["controls"].label("controls"),
        counts.c.sample,
    ).outerjoin_from(tables.apps, counts, counts.c.app == app.key)


def _with_wait(apps: Query) -> Query:
    found, task = apps.subquery(), tables.tasks.c
    sampled = select(task.body["wait"]).where(task.key == found.c.sample).scalar_subquery()
    return select(found, func.coalesce(found.c.own_wait, sampled).label("wait"))


def _ended() -> Query:
    app = tables.app_history.c
    status = case(
        (app.state != "Completed", app.state),
        (app.outcome == "succeeded", "Completed"),
        else_=func.initcap(app.outcome),
    )
    return select(
        *app["namespace", "app", "app_uid", "queue", "dialect", "state", "priority", "failure"],
        *app["created_at", "started_at", "finished_at", "outcome", "owners"],
        user_of(app.user_name),
        status.label("status"),
        app.at.label("ended_at"),
    )


def live(connection: Connection, wanted: Filter, limit: int | None, offset: int = 0) -> list[App]:
    """Those that wait first, and the oldest first."""
    query = wanted.apply(_live(tables.tasks.c.namespace == wanted.namespace) if wanted.namespace else _live())
    app = query.selected_columns
    query = query.order_by(app.status != "Waiting", app.created_at, app.key)
    return fetch(connection, App, _with_wait(page(query, limit, offset)))


def tally(connection: Connection) -> dict[str, int]:
    """Live apps by status."""
    status = _live().subquery().c.status
    return dict(rows(connection, select(status, func.count()).group_by(status).order_by(func.count().desc())))


def ended(
    connection: Connection, wanted: Filter, since: datetime, until: datetime, limit: int, offset: int = 0
) -> list[App]:
    """The latest first."""
    query = wanted.apply(_ended().where(tables.app_history.c.at.between(since, until)))
    app = query.selected_columns
    return fetch(connection, App, page(query.order_by(app.ended_at.desc(), app.namespace, app.app), limit, offset))


def endings(connection: Connection, since: datetime) -> dict[str, int]:
    """How many apps have ended since a moment, by their last state or as Rejected."""
    apps = tables.app_history
    ending = case((_is_rejected(apps), "Rejected"), else_=apps.c.state)
    return dict(rows(connection, select(ending, func.count()).where(apps.c.at >= since).group_by(ending)))


def search_floor(connection: Connection, until: datetime) -> datetime | None:
    """How far back from a moment one search may reach. None if that is all of history."""
    at = tables.app_history.c.at
    query = select(at).where(at < until).order_by(at.desc()).offset(SEARCH_DEPTH).limit(1)
    found: datetime | None = scalar(connection, query)
    return found


def runs(connection: Connection, namespace: str, ids: list[str], uid: str = "", owner: str = "") -> list[App]:
    """The apps that have had any of these ids, or an owner of this name.

    The live ones come first, then the one whose UID begins so, and then the latest.
    """
    app, task, history = tables.apps.c, tables.tasks.c, tables.app_history.c
    key, found, its_own = app.key, [], among(app.id, ids)
    past = fenced(_ended().where(history.namespace == namespace, among(history.app, ids)))
    if owner:
        its_own |= has_owner(app.body["owners"], owner)
        owned = fenced(_ended().where(has_owner(history.owners, owner)))
        past = union(select(past), select(owned).where(owned.c.namespace == namespace)).subquery()
    newest = select(key).where(app.namespace == namespace, its_own).order_by(app.body["created_at"].desc())
    if keys := [each for (each,) in rows(connection, newest.limit(MOST_NAMESAKES))]:
        query = _live(task.namespace == namespace, among(task.app, keys)).where(among(key, keys))
        found = fetch(connection, App, _with_wait(query.order_by(query.selected_columns.created_at.desc())))
    query = select(past).order_by(func.starts_with(past.c.app_uid, uid).desc(), past.c.ended_at.desc())
    return found + fetch(connection, App, query.limit(MOST_NAMESAKES + 1))


def row(connection: Connection, namespace: str, app_id: str) -> AppRow | None:
    app = tables.apps.c
    return next(iter(bodies(connection, AppRow, select(app.body).where(app.key == f"{namespace}/{app_id}"))), None)


def began_after(connection: Connection, app: App) -> datetime | None:
    """When the last app of the same id ended. History knows a pod's app by its id alone."""
    history = tables.app_history.c
    at = fenced(select(history.at).where(history.namespace == app.namespace, history.app == app.app)).c.at
    query = select(func.max(at))
    found: datetime | None = scalar(connection, query.where(at < app.ended_at) if app.ended_at else query)
    return found


def pods(connection: Connection, app: App, since: datetime | None, limit: int) -> list[AppPod]:
    """Those that wait, those that run, and then the latest that ended."""
    found = [] if app.ended_at else fetch(connection, AppPod, _live_pods(app, limit))
    return found + fetch(connection, AppPod, _ended_pods(app, since, limit - len(found)))


def _live_pods(app: App, limit: int) -> Query:
    def order(task: FromClause) -> list[Expression]:
        return [~is_waiting(task), func.length(task.c.name), task.c.name]

    tasks, pod, held = tables.tasks, tables.pods, tables.allocations
    its = select(tasks).where(tasks.c.namespace == app.namespace, tasks.c.app == f"{app.namespace}/{app.app}")
    task = page(its.order_by(*order(tasks)), limit).subquery()
    status = case(
        (task.c.state == "Evicting", "evicted"),
        (has_room(task), "running"),
        (is_waiting(task), "waiting"),
        (task.c.state == "Killing", "killed"),
        else_="failed",
    )
    return (
        select(
            task.c.name.label("pod"),
            task.c.key.label("pod_uid"),
            status.label("status"),
            held.c.node,
            requests_of(pod).label("requests"),
            time_of(task.c.body, "created_at").label("created_at"),
            time_of(held.c.body, "bound_at").label("bound_at"),
            null().label("ended_at"),
            task.c.body["wait"].label("wait"),
            has_placeholder(task).label("has_placeholder"),
        )
        .select_from(task.outerjoin(pod, pod.c.key == task.c.key).outerjoin(held, held.c.key == task.c.key))
        .order_by(*order(task))
    )


def _ended_pods(app: App, since: datetime | None, limit: int) -> Query:
    arrivals, placement, step = tables.arrival_history, tables.placement_history.c, tables.task_history.c
    its = _history_of(app, since, arrivals)
    came = fenced(its.where(arrivals.c.at < app.ended_at) if app.ended_at else its)
    gone = select(came).where(~exists().where(tables.tasks.c.key == came.c.pod_uid))
    arrived = page(gone.order_by(came.c.at.desc()), limit).subquery()
    placed = (
        _history_of(app, since, tables.placement_history, beyond=_STOPPING)
        .with_only_columns(*placement["pod_uid", "node", "bound_at", "at", "reason", "requests"])
        .where(placement.bound_at.is_not(None))
        .ext(distinct_on(placement.pod_uid))
        .order_by(placement.pod_uid, placement.at.desc())
        .cte("placed")
        .prefix_with("MATERIALIZED")
    )
    steps = select(step.at).where(same_pod(tables.task_history, arrived), step.at >= arrived.c.at).correlate(arrived)
    last_step_at = select(func.max(fenced(steps).c.at)).scalar_subquery()
    return (
        select(
            *arrived.c["pod", "pod_uid", "created_at"],
            func.coalesce(placed.c.reason, "unplaced").label("status"),
            placed.c.node,
            func.coalesce(placed.c.requests, cast(arrived.c.rest["requests"], JSONB)).label("requests"),
            placed.c.bound_at,
            func.coalesce(placed.c.at, last_step_at).label("ended_at"),
            null().label("wait"),
        )
        .outerjoin_from(arrived, placed, placed.c.pod_uid == arrived.c.pod_uid)
        .order_by(arrived.c.at.desc(), func.length(arrived.c.pod), arrived.c.pod)
    )


def evictions(connection: Connection, app: App, since: datetime | None, side: str) -> list[Eviction]:
    """Those in which a pod of it was the `victim`, or the `preemptor`. The latest first."""
    eviction = views.preemptions.c
    query = select(views.preemptions).where(
        eviction[f"{side}_namespace"] == app.namespace,
        eviction[f"{side}_app"] == app.app,
        eviction.at >= app.created_at - timedelta(minutes=5),
        *between(eviction.at, since, app.ended_at),
    )
    return fetch(connection, Eviction, query.order_by(eviction.at.desc()).limit(1000))


def placements(connection: Connection, app: App, since: datetime | None, limit: int) -> list[Placement]:
    """The latest that bound."""
    placement = views.placements.c
    released_at = func.coalesce(placement.released_at, cast("infinity", tables.TIME))
    its = select(views.placements).where(placement.namespace == app.namespace, placement.app == app.app)
    found = fenced(its.where(*between(released_at, since, app.ended_at)))
    query = select(found).where(found.c.bound_at.is_not(None), *between(found.c.bound_at, since, app.ended_at))
    query = query.order_by(found.c.decided_at.desc(), found.c.pod)
    return fetch(connection, Placement, page(query, limit))


def last_wait(connection: Connection, app: App, since: datetime | None) -> Wait | None:
    """Of those that have ended, and preferably not one for its placeholders."""
    past = fenced(_history_of(app, since, tables.wait_history)).c
    query = select(past.wait).order_by(past.wait["code"].astext == "placeholders", past.at.desc()).limit(1)
    return next(iter(bodies(connection, Wait, query)), None)


def _history_of(app: App, since: datetime | None, table: FromClause, beyond: timedelta = timedelta()) -> Query:
    until = app.ended_at and app.ended_at + beyond
    return select(table).where(
        table.c.namespace == app.namespace, table.c.app == app.app, *between(table.c.at, since, until)
    )
