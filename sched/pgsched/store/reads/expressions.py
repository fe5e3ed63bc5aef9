"""The expressions that several readers share."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    FromClause,
    Select,
    Subquery,
    Text,
    and_,
    any_,
    case,
    cast,
    column,
    exists,
    func,
    literal,
    or_,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, JSONPATH

from pgsched.model.queue_specs import ANONYMOUS
from pgsched.store import tables

Expression = ColumnElement[Any]
Query = Select[*tuple[Any, ...]]


def listing(names: Iterable[str]) -> Expression:
    return literal(list(names), ARRAY(Text))


def among(column: Expression, names: Iterable[str]) -> Expression:
    """Unlike IN, it takes one parameter however many names there are."""
    return column == any_(listing(names))


def below(column: Expression, queue: str) -> Expression:
    """It is this queue, or one of its descendants."""
    return func.starts_with(column.concat("."), f"{queue}.")


def contains(words: Expression, text: str) -> Expression:
    """In any letter case. Unlike in LIKE, no character is special."""
    return func.strpos(func.lower(words.collate("default")), func.lower(text)) > 0


def between(column: Expression, since: datetime | None, until: datetime | None) -> list[Expression]:
    """Both ends count, and None is no bound."""
    return [*([column >= since] if since else []), *([column <= until] if until else [])]


def fenced(query: Query) -> Subquery:
    """Planned apart from what surrounds it, which would tempt the planner to walk the index on time for a match."""
    return query.offset(0).subquery()


def page(query: Query, limit: int | None, offset: int = 0) -> Query:
    """For numbers that users give: SQLAlchemy would send them as 32 bits."""
    query = query.limit(literal(limit, BigInteger))
    return query.offset(literal(offset, BigInteger)) if offset else query


def same_pod(one: FromClause, other: FromClause) -> Expression:
    """History is indexed by namespace and name, not by UID."""
    return and_(*(one.c[name] == other.c[name] for name in ("namespace", "pod", "pod_uid")))


def text_of(body: Expression, field: str, default: str = "") -> Expression:
    return func.coalesce(body[field].astext, default)


def user_of(name: Expression) -> Expression:
    return func.coalesce(func.nullif(name, ""), ANONYMOUS).label("user_name")


def time_of(body: Expression, field: str) -> Expression:
    return func.to_timestamp(cast(body[field], Double), type_=tables.TIME)


def priority_of(body: Expression) -> Expression:
    return func.coalesce(cast(body["priority"], BigInteger), 0)


def requests_of(pod: FromClause) -> Expression:
    """With its `ExtraRequests`, as the engine counts it. If no pod has any, finding that out is all the cost."""
    extra, own = tables.objects.alias(), pod.c.body["requests"]
    is_extra = extra.c.kind == "ExtraRequests"
    added = select(func.sched.plus(own, extra.c.body["requests"])).where(is_extra, extra.c.key == pod.c.key)
    any_has = exists().where(is_extra).correlate(None)
    return func.coalesce(case((any_has, added.correlate(pod).scalar_subquery())), own, type_=JSONB)


def errors_of(config: Expression) -> Expression:
    return func.jsonb_path_query_array(config, cast("$.sources.*.error", JSONPATH))


def entries(mapping: Expression) -> FromClause:
    """A row for each `key` and `value` of a JSON object."""
    return func.jsonb_each(mapping).table_valued(column("key", Text), column("value", JSONB))


def is_unfinished(pod: FromClause) -> Expression:
    return text_of(pod.c.body, "phase").not_in(("Succeeded", "Failed"))


def has_room(task: FromClause) -> Expression:
    """It runs, or its binding is under way."""
    return or_(task.c.state.in_(("Bound", "Evicting")), (task.c.state == "Allocated") & ~task.c.body.has_key("wait"))


def has_owner(owners: Expression, name: str) -> Expression:
    return owners.op("@>", is_comparison=True)(cast(literal(json.dumps([{"name": name}])), JSONB))


def is_pending(task: FromClause) -> Expression:
    return task.c.state.in_(("New", "Pending", "Scheduling"))


def is_waiting(task: FromClause) -> Expression:
    """It is pending, or its allocation is held."""
    return or_(is_pending(task), (task.c.state == "Allocated") & task.c.body.has_key("wait"))


def is_held(allocation: FromClause) -> Expression:
    """Its room is promised to a pod that may not bind yet, and may still be another pod's."""
    return and_(allocation.c.body.has_key("held_until"), ~allocation.c.body.has_key("bound_at"))


def has_placeholder(task: FromClause) -> Expression:
    """It waits, and so does a placeholder that asks for room on its behalf. Counting both would double the demand."""
    app, each, pod = tables.apps.alias(), tables.tasks.alias(), tables.pods.alias()
    member = pod.c.body["member"]
    is_placeholder, task_group = member["placeholder"].is_not(None), (each.c.app, text_of(member, "role"))
    waiting = (
        select(
            each.c.key,
            is_placeholder.label("is_placeholder"),
            func.row_number().over(partition_by=(*task_group, is_placeholder), order_by=each.c.key).label("number"),
            func.count().filter(is_placeholder).over(partition_by=task_group).label("placeholders"),
        )
        .select_from(app.join(each, each.c.app == app.c.key).join(pod, pod.c.key == each.c.key))
        .where(app.c.state == "Reserving", is_waiting(each))
        .subquery()
    ).c
    return task.c.key.in_(select(waiting.key).where(~waiting.is_placeholder, waiting.number <= waiting.placeholders))


def is_demand(task: FromClause) -> Expression:
    """It counts among the pods that wait."""
    return is_waiting(task) & ~has_placeholder(task)
