"""Use over time: totals in resource-seconds, and series for charts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sqlalchemy import (
    Double,
    Integer,
    Numeric,
    Text,
    case,
    cast,
    column,
    func,
    literal,
    select,
    true,
    union_all,
    values,
)

from pgsched.model.resources import CPU
from pgsched.model.viewers import OTHER_TENANTS, Viewer
from pgsched.model.waits import NO_PLACEHOLDER, Code
from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import rows, scalar
from pgsched.store.reads.expressions import Expression, Query, entries, fenced
from pgsched.store.reads.policies import if_seen
from pgsched.store.reads.viewing import unfiltered, viewer_of

HOUR = timedelta(hours=1)
GROUPS = {"queue": "queue", "namespace": "namespace", "user": "user_name"}
LABEL = "label:"
"""Begins a group that is a key of the pods' labels."""
_ONE: Expression = cast(literal(1), Double)

Totals = dict[tuple[str, ...], dict[str, Decimal]]
"""By group: resource-seconds."""
Series = dict[str, list[float]]
"""By queue: the mean level in each step. What a viewer does not see is under `OTHER_TENANTS`."""


def totals(connection: Connection, since: datetime, until: datetime, by: Sequence[str], namespace: str = "") -> Totals:
    """Resource-seconds by group. Exact, except that an hour whose placements have expired counts whole."""
    hourly, (mark, first) = tables.usage.c, _bounds(connection, since)
    since = max(since, first)
    if since < mark and _has_expired(connection, since):
        since = _hour_of(since)
    if until < mark and _has_expired(connection, until):
        until = _hour_of(until) + HOUR
    # The hours from `start` to `end` come from the totals, and the ragged ends from the placements.
    start = min(since if since == _hour_of(since) else _hour_of(since) + HOUR, until)
    end = max(start, min(_hour_of(until), _hour_of(mark)))
    if since >= mark:
        start = end = since
    parts = [select(tables.usage).where(hourly.hour >= start, hourly.hour < end)]
    parts += [select(views.usage_between(a, b)) for a, b in ((since, start), (end, until)) if a < b]
    use = union_all(*parts).subquery().c
    groups = [*(use[GROUPS[name]].collate("C") for name in by), use.resource]
    query = select(*groups, func.sum(use.resource_seconds)).group_by(*groups)
    return _by_group(connection, query.where(use.namespace == namespace) if namespace else query)


def totals_of_pods(
    connection: Connection, since: datetime, until: datetime, by: Sequence[str], namespace: str
) -> Totals:
    """Of the pods that are still on record. A pod has the labels with which it was first seen."""
    sizes, arrival = views.sizes.c, tables.arrival_history.c
    begun = select(views.sizes).where(sizes.started_at < until, *([sizes.namespace == namespace] if namespace else []))
    spans = union_all(begun.where(sizes.ended_at.is_(None)), begun.where(sizes.ended_at > since)).subquery()
    labels = {
        name: func.min(arrival.rest["labels"].op("->>")(cast(name.removeprefix(LABEL), Text))).label(f"label_{at}")
        for at, name in enumerate(by)
        if name.startswith(LABEL)
    }
    pods = select(arrival.pod_uid, *labels.values()).group_by(arrival.pod_uid).subquery()
    span = spans.c
    groups = [pods.c[labels[name].name] if name in labels else span[GROUPS[name]] for name in by]
    ran = func.extract("epoch", func.least(span.ended_at, until) - func.greatest(span.started_at, since))
    alike = (
        select(*groups, span.requests, func.sum(ran).label("seconds"))
        .join_from(spans, pods, pods.c.pod_uid == span.pod_uid, isouter=True)
        .where(ran > 0)
        .group_by(*groups, span.requests)
        .subquery()
    )
    request, keys = entries(alike.c.requests), list(alike.c)[: len(by)]
    amount = cast(request.c.value, Numeric) * case((request.c.key == CPU, Decimal("0.001")), else_=1)
    each = select(*(func.coalesce(key, "").label(key.name) for key in keys), request.c.key, amount * alike.c.seconds)
    *names, seconds = each.join_from(alike, request, true()).subquery().c
    return _by_group(connection, select(*names, func.round(func.sum(seconds), 6)).group_by(*names))


def _by_group(connection: Connection, query: Query) -> Totals:
    found: defaultdict[tuple[str, ...], dict[str, Decimal]] = defaultdict(dict)
    for *group, resource, seconds in rows(connection, query):
        found[tuple(group)][resource] = seconds
    return dict(found)


def recorded_since(connection: Connection, since: datetime) -> datetime:
    """That moment or, if the record begins later, its beginning."""
    return max(since, _bounds(connection, since)[1])


def divisible_at(connection: Connection, moment: datetime) -> datetime:
    """That moment or, if its hour's placements have expired, the hour's beginning."""
    is_whole = moment < _bounds(connection, moment)[0] and _has_expired(connection, moment)
    return _hour_of(moment) if is_whole else moment


def _bounds(connection: Connection, default: datetime) -> tuple[datetime, datetime]:
    """Where the hourly totals end, and where they begin."""
    summed_until, earliest = tables.usage_mark.c.summed_until, select(func.min(tables.usage.c.hour)).scalar_subquery()
    [(mark, first)] = rows(connection, select(summed_until, func.least(summed_until, earliest))) or [(default, default)]
    return mark, first


def estimated_ends(connection: Connection, since: datetime, until: datetime, namespace: str = "") -> int:
    """How many pods' ends in this stretch are estimates."""
    release = tables.placement_history.c
    query = select(func.count()).where(release.estimated, release.at > since, release.at <= until)
    return int(scalar(connection, query.where(release.namespace == namespace) if namespace else query))


def _hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _has_expired(connection: Connection, moment: datetime) -> bool:
    """Whether this moment cuts an hour whose placements no longer add up to its total."""
    hour = _hour_of(moment)
    hourly, placed = tables.usage.c, views.usage_between(hour, hour + HOUR).c
    total = select(func.sum(hourly.resource_seconds)).where(hourly.hour == hour).scalar_subquery()
    left = select(func.coalesce(func.sum(placed.resource_seconds), 0)).scalar_subquery()
    return moment != hour and bool(scalar(connection, select(total > left * 1.000001)))


@unfiltered
def held(connection: Connection, resource: str, since: datetime, until: datetime, steps: int) -> Series:
    """How much of a resource bound pods requested. Steps of whole hours come from the totals as far as those reach."""
    step = (until - since) / steps
    summed = 0
    if since == _hour_of(since) and not step % HOUR:
        mark = scalar(connection, select(tables.usage_mark.c.summed_until)) or since
        summed = min(max(0, (mark - since) // step), steps - 1)
    split = since + summed * step
    hourly, viewer = tables.usage.c, viewer_of(connection)
    series = _levels(connection, held_spans(viewer, resource), split, until, steps - summed)
    series = defaultdict(lambda: [0.0] * steps, {queue: [0.0] * summed + levels for queue, levels in series.items()})
    its_step = cast(func.floor(_in_steps(hourly.hour, since, step.total_seconds())), Integer)
    its_queue = if_seen(viewer, hourly.namespace, hourly.hour, hourly.queue, OTHER_TENANTS)
    query = (
        select(its_queue, its_step, cast(func.sum(hourly.resource_seconds), Double))
        .where(hourly.hour >= since, hourly.hour < split, hourly.resource == resource)
        .group_by(its_queue, its_step)
    )
    for queue, index, seconds in rows(connection, query):
        series[queue][index] = seconds * (1000 if resource == CPU else 1) / step.total_seconds()
    return dict(series)


@unfiltered
def waiting(connection: Connection, since: datetime, until: datetime, steps: int) -> Series:
    """How many pods waited."""
    return _levels(connection, waiting_spans(viewer_of(connection)), since, until, steps)


@unfiltered
def live_apps(connection: Connection, since: datetime, until: datetime, steps: int) -> Series:
    app = views.apps.c
    return _levels(connection, _spans(viewer_of(connection), app.created_at, app.ended_at), since, until, steps)


def held_spans(viewer: Viewer, resource: str) -> Query:
    size = views.sizes.c
    amount = cast(size.requests[resource], Double)
    return _spans(viewer, size.started_at, size.ended_at, amount)


def waiting_spans(viewer: Viewer) -> Query:
    """Without the pods that waited behind placeholders, which are counted instead."""
    wait = views.waits.c
    counts = wait.reason.is_distinct_from(Code.PLACEHOLDERS.value) | func.starts_with(wait.detail, NO_PLACEHOLDER)
    return _spans(viewer, wait.started_at, wait.ended_at).where(counts)


def _spans(viewer: Viewer, began: Expression, ended: Expression, amount: Expression = _ONE) -> Query:
    queue = if_seen(viewer, began.table.c.namespace, began, began.table.c.queue, OTHER_TENANTS)
    return select(queue.label("queue"), began.label("began"), ended.label("ended"), amount.label("amount"))


def _in_steps(moment: Expression, origin: datetime, step_s: float) -> Expression:
    return (func.date_part("epoch", moment, type_=Double) - origin.timestamp()) / step_s


def _changes(spans: Query, since: datetime, step_s: float, steps: int) -> Query:
    """By queue and step: how far the level moves, and how far that moves the step's own mean."""
    ended = spans.selected_columns.ended
    found = union_all(spans.where(ended.is_(None)), spans.where(ended > since)).subquery().c
    ends = _in_steps(found.began, since, step_s).label("a"), _in_steps(found.ended, since, step_s).label("b")
    span = fenced(select(found.queue, found.amount, *ends)).c
    start = func.greatest(span.a, 0)
    groups = span.queue, func.floor(start).label("first"), func.floor(span.b).label("last")
    alike = (
        select(
            *groups,
            func.sum(span.amount).label("amount"),
            func.sum(span.amount * start).label("a"),
            func.sum(span.amount * span.b).label("b"),
        )
        .where(span.a.is_not(None), span.amount.is_not(None))
        .group_by(*groups)
        .subquery()
    )
    rise, fall = (alike.c.first, alike.c.amount, alike.c.a), (alike.c.last, -alike.c.amount, -alike.c.b)
    edges = values(column("step"), column("change"), column("moment")).data([rise, fall]).lateral("edges")
    step, change, moment = edges.c.step, edges.c.change, edges.c.moment
    return (
        select(alike.c.queue, cast(step, Integer), func.sum(change), func.sum(change * (step + 1) - moment))
        .join_from(alike, edges, true())
        .where(step < steps)
        .group_by(alike.c.queue, cast(step, Integer))
    )


def _levels(connection: Connection, spans: Query, since: datetime, until: datetime, steps: int) -> Series:
    """A span raises the level where it begins and lowers it where it ends, so its length costs nothing."""
    query = _changes(spans, since, (until - since).total_seconds() / steps, steps)
    changes: defaultdict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for queue, step, whole, within in rows(connection, query):
        changes[queue][step] = whole, within
    series: Series = {}
    for queue, by_step in changes.items():
        level, series[queue] = 0.0, []
        for step in range(steps):
            whole, within = by_step.get(step, (0, 0))
            series[queue].append(max(0, level + within))
            level += whole
    return series
