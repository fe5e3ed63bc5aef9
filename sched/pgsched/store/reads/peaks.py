"""The highest level that a total reached in each step of a chart, however briefly."""

from datetime import datetime

from sqlalchemy import Double, Integer, Table, cast, func, select, union_all

from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import rows, scalar, usage
from pgsched.store.reads.expressions import Query, page
from pgsched.store.reads.viewing import unfiltered, viewer_of

DEPTH = 100_000
"""How many ended placements or waits are looked through. Unlike a mean, a peak needs them sorted."""

Peaks = list[float | None]
"""None for a step that lies further back than that."""


def held(connection: Connection, resource: str, since: datetime, until: datetime, steps: int) -> Peaks:
    spans = usage.held_spans(viewer_of(connection), resource)
    return _peaks(connection, spans, tables.placement_history, since, until, steps)


def waiting(connection: Connection, since: datetime, until: datetime, steps: int) -> Peaks:
    return _peaks(connection, usage.waiting_spans(viewer_of(connection)), tables.wait_history, since, until, steps)


@unfiltered
def _peaks(connection: Connection, spans: Query, history: Table, since: datetime, until: datetime, steps: int) -> Peaks:
    step, at = (until - since) / steps, history.c.at
    floor = scalar(connection, page(select(at).where(at > since).order_by(at.desc()), 1, DEPTH))
    first = (floor - since) // step + 1 if floor else 0
    query = _by_step(spans, since + first * step, step.total_seconds())
    moves = {first + index: (highest, change) for index, highest, change in rows(connection, query)}
    peaks: Peaks = [None] * min(first, steps)
    level = 0.0
    for index in range(first, steps):
        highest, change = moves.get(index, (0, 0))
        peaks.append(max(level, highest))
        level += change
    return peaks


def _by_step(spans: Query, since: datetime, step_s: float) -> Query:
    """The highest level that a change leads to, and the sum of the changes. Those of one moment count as one."""
    given = spans.selected_columns
    begun = spans.where(given.began.is_not(None), given.amount.is_not(None))
    span = union_all(begun.where(given.ended.is_(None)), begun.where(given.ended > since)).cte().c
    edge = union_all(
        select(func.greatest(span.began, since).label("at"), span.amount),
        select(span.ended, -span.amount).where(span.ended.is_not(None)),
    ).subquery()
    change = func.sum(edge.c.amount)
    step = func.floor((func.date_part("epoch", edge.c.at, type_=Double) - since.timestamp()) / step_s)
    level = func.sum(change).over(order_by=edge.c.at)
    moments = select(cast(step, Integer).label("step"), change.label("change"), level.label("level"))
    moment = moments.group_by(edge.c.at).subquery().c
    return select(moment.step, func.max(moment.level), func.sum(moment.change)).group_by(moment.step)
