"""All that is on record about one pod."""

from datetime import datetime

from sqlalchemy import FromClause, Subquery, case, cast, func, literal, select
from sqlalchemy.dialects.postgresql import JSONB, distinct_on

from pgsched.model.resources import Resources
from pgsched.model.waits import Wait
from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch, scalar
from pgsched.store.reads.expressions import Expression, Query, priority_of, requests_of, text_of, time_of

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
    estimated: bool
    chosen_by: str
    score: float | None
    feasible_nodes: int | None
    cycle_id: int
    epoch: int
    config_version: str


class HeldDevice(Row, frozen=True):
    driver: str
    pool: str | None
    device: str
    uuid: str | None
    claim: str | None
    request: str | None
    share: dict[str, float] | None
    admin_access: bool


class Waited(Row, frozen=True):
    queue: str
    started_at: datetime
    ended_at: datetime | None
    figures: Wait


class Eviction(Row, frozen=True):
    """The names of a side that is another tenant's are empty. The preemptor's are None if no pod gained."""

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
    victim_pod_priority: int | None = None
    """In its spec. The priority that counted is its PodGroup's, if it has one."""
    preemptor_pod_priority: int | None = None


def runs(connection: Connection, namespace: str, name: str, uid: str = "") -> list[PodRun]:
    """The one whose UID begins so, the live one, and then the latest."""
    live, step, arrival = _live(namespace, name), _last_steps(namespace, name), _arrivals(namespace, name)
    pod_uid = func.coalesce(live.c.pod_uid, step.c.pod_uid, arrival.c.pod_uid).label("pod_uid")
    is_live = live.c.state.is_not(None).label("live")
    seen_at = func.coalesce(arrival.c.at, step.c.first_at, live.c.created_at).label("seen_at")
    query = (
        select(
            literal(namespace).label("namespace"),
            literal(name).label("pod"),
            pod_uid,
            func.coalesce(live.c.app, step.c.app, arrival.c.app).label("app"),
            func.coalesce(live.c.created_at, arrival.c.created_at, step.c.first_at).label("created_at"),
            seen_at,
            is_live,
            func.coalesce(live.c.state, func.substring(step.c.states, r"\w+$"), "Completed").label("state"),
            case((live.c.state.is_(None), step.c.at)).label("ended_at"),
            func.coalesce(live.c.requests, cast(arrival.c.rest["requests"], JSONB)).label("requests"),
        )
        .join_from(live, step, step.c.pod_uid == live.c.pod_uid, full=True)
        .join(arrival, arrival.c.pod_uid == func.coalesce(live.c.pod_uid, step.c.pod_uid), full=True)
        .order_by(func.starts_with(pod_uid, uid).desc(), is_live.desc(), seen_at.desc())
    )
    return fetch(connection, PodRun, query.limit(MOST_NAMESAKES + 1))


def _live(namespace: str, name: str) -> Subquery:
    task, pod = tables.tasks.c, tables.pods.c
    query = select(
        task.key.label("pod_uid"),
        task.state,
        func.substr(task.app, func.length(task.namespace) + 2).label("app"),
        time_of(task.body, "created_at").label("created_at"),
        select(requests_of(tables.pods)).where(pod.key == task.key).label("requests"),
    )
    return query.where(task.namespace == namespace, task.name == name).subquery()


def _last_steps(namespace: str, name: str) -> Subquery:
    step = tables.task_history.c
    first_at = func.min(step.at).over(partition_by=step.pod_uid).label("first_at")
    return (
        select(step.pod_uid, step.app, step.at, first_at, step.states)
        .where(step.namespace == namespace, step.pod == name)
        .ext(distinct_on(step.pod_uid))
        .order_by(step.pod_uid, step.cycle_id.desc(), step.states.regexp_match("(Completed|Failed|Killed)$").desc())
        .subquery()
    )


def _arrivals(namespace: str, name: str) -> Subquery:
    arrival = tables.arrival_history.c
    query = select(tables.arrival_history).where(arrival.namespace == namespace, arrival.pod == name)
    return query.ext(distinct_on(arrival.pod_uid)).subquery()


def placements(connection: Connection, run: PodRun) -> list[Placement]:
    """The latest first."""
    query = _rows_of(run, views.placements).order_by(views.placements.c.released_at.desc().nulls_first())
    return fetch(connection, Placement, query.limit(50))


def devices(connection: Connection, run: PodRun) -> list[HeldDevice]:
    device = views.devices.c
    order = device.claim, device.request, func.length(device.device), device.device
    return fetch(connection, HeldDevice, _rows_of(run, views.devices).order_by(*order))


def waits(connection: Connection, run: PodRun) -> list[Waited]:
    """The latest first."""
    query = _rows_of(run, views.waits).order_by(views.waits.c.ended_at.desc().nulls_first())
    return fetch(connection, Waited, query.limit(1000))


def _rows_of(run: PodRun, view: FromClause) -> Query:
    return select(view).filter_by(namespace=run.namespace, pod=run.pod, pod_uid=run.pod_uid)


def evictions(connection: Connection, run: PodRun, side: str) -> list[Eviction]:
    """Those in which it was the `victim`, or the `preemptor`. The latest first."""
    eviction = views.preemptions.c
    query = select(views.preemptions).where(
        eviction[f"{side}_namespace"] == run.namespace,
        eviction[f"{side}_pod"] == run.pod,
        eviction[f"{side}_uid"] == run.pod_uid,
    )
    return fetch(connection, Eviction, with_pod_priorities(query.order_by(eviction.at.desc()).limit(200)))


def with_pod_priorities(evictions: Query) -> Query:
    """The latest first."""
    found, arrival = evictions.subquery(), tables.arrival_history.c

    def own(side: str) -> Expression:
        query = select(priority_of(cast(arrival.rest, JSONB))).where(
            arrival.namespace == found.c[f"{side}_namespace"],
            arrival.pod == found.c[f"{side}_pod"],
            arrival.pod_uid == found.c[f"{side}_uid"],
        )
        return query.limit(1).label(f"{side}_pod_priority")

    return select(found, own("victim"), own("preemptor")).order_by(found.c.at.desc(), found.c.victim_uid)


def measured_at(connection: Connection, run: PodRun) -> datetime | None:
    """When the figures of its present wait were taken."""
    task = tables.tasks.c
    query = select(time_of(task.body, "wait_seen_at")).where(task.key == run.pod_uid)
    found: datetime | None = scalar(connection, query)
    return found


def foreign_node(connection: Connection, namespace: str, name: str) -> str | None:
    """The node of another scheduler's pod: empty if it has none, and None if there is no such pod."""
    body = tables.pods.c.body
    query = select(text_of(body, "node")).where(
        body["name"].astext == name, body["namespace"].astext == namespace, ~body.has_key("member")
    )
    found: str | None = scalar(connection, query)
    return found
