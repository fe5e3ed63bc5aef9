"""What a tenant may see of each table. A table, or a kind of object, that is not named here is closed to them."""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    Double,
    FromClause,
    Table,
    and_,
    any_,
    case,
    cast,
    exists,
    func,
    literal,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

from pgsched.model.viewers import Viewer
from pgsched.store import tables, views
from pgsched.store.reads.expressions import Expression, Query, among, listing, time_of

_OF_THE_CLUSTER = {
    *(tables.nodes, tables.node_history, views.nodes, views.node_changes),
    *(tables.leader, tables.lease, tables.leader_history, views.leaders, tables.usage_mark),
}
_BEGINS = {
    tables.placement_history: "decided_at",
    views.placements: "decided_at",
    **dict.fromkeys((tables.size_history, tables.wait_history, tables.app_wait_history), "since"),
    **dict.fromkeys((views.sizes, views.devices, views.waits, views.app_waits), "started_at"),
    **dict.fromkeys((tables.arrival_history, tables.app_history, views.arrivals, views.apps), "created_at"),
    views.commands: "at",
}
"""The column that says whose a row is, if a namespace's name has been used twice. An end may be recorded late."""
_KINDS_OF_THE_CLUSTER = (
    "DeviceClass",
    "DeviceSlice",
    "DeviceTaintRule",
    "Drain",
    "Hierarchy",
    "HyperNode",
    "OwnersDenied",
)
_KINDS_BY_NAMESPACE = (
    "DerivedGang",
    "DeviceClaim",
    "Group",
    "Owner",
    "OwnerAbsent",
    "Quota",
    "Replacement",
    "Reservation",
)
_OF_A_QUEUE = """
    path listed in_settings dynamic object_name created_at is_parent closed draining weight priority maximum guaranteed
    deserved reclaimable max_apps app_order by_priority priority_offset priority_fence preemption
    preemption_delay_s quota_preemption_delay_s min_run_time_s budget
""".split()  # noqa: SIM905
"""The fields of its spec that name nobody."""
_HOUR = timedelta(hours=1)


def is_seen(viewer: Viewer, namespace: Expression, began: Expression) -> Expression:
    """Whether a tenant sees a thing in this namespace that began at this time."""
    return among(namespace, viewer.namespaces or ()) & (began >= _created(viewer, namespace))


def if_seen(
    viewer: Viewer, namespace: Expression, began: Expression, name: Expression, otherwise: Any = ""
) -> Expression:
    """For an unfiltered read: a name, unless it is of a thing that the viewer may not know of."""
    return name if viewer.sees_all else case((is_seen(viewer, namespace, began), name), else_=otherwise)


def is_seen_live(viewer: Viewer, namespace: Expression, body: Expression, began: str = "created_at") -> Expression:
    return is_seen(viewer, namespace, time_of(body, began))


def visible(viewer: Viewer, table: Table) -> Query:
    """The rows that a tenant reads in place of the table's."""
    row = table.alias()
    if table in _OF_THE_CLUSTER:
        return select(row)
    if table in _BEGINS:
        return select(row).where(is_seen(viewer, row.c.namespace, row.c[_BEGINS[table]]))
    if table not in _POLICIES:
        raise LookupError(f"nothing says what a tenant may see of {table}")
    return _POLICIES[table](viewer, row)


def visible_usage(viewer: Viewer, since: Expression, until: Expression) -> Query:
    """In place of audit.usage_between. It takes one more call for each namespace that was created in that time."""
    name = func.unnest(listing(viewer.namespaces or ())).column_valued()
    each = select(name.label("name"), func.greatest(since, _created(viewer, name)).label("since")).subquery().c
    alike = select(each.since, func.array_agg(each.name).label("names")).where(each.since < until).group_by(each.since)
    part = alike.subquery()
    use = func.audit.usage_between(part.c.since, until).table_valued(*tables.usage.c.keys()).lateral()
    return select(use).join_from(part, use, use.c.namespace == any_(part.c.names))


def _created(viewer: Viewer, namespace: Expression) -> Expression:
    times = cast(literal(json.dumps({name: viewer.began(name) for name in viewer.namespaces or ()})), JSONB)
    return func.to_timestamp(cast(times.op("->")(namespace), Double), type_=tables.TIME)


def _live(viewer: Viewer, row: FromClause) -> Query:
    return select(row).where(is_seen_live(viewer, row.c.namespace, row.c.body))


def _pods(viewer: Viewer, row: FromClause) -> Query:
    return select(row).where(is_seen_live(viewer, row.c.body["namespace"].astext, row.c.body))


def _allocations(viewer: Viewer, row: FromClause) -> Query:
    return select(row).where(is_seen_live(viewer, row.c.namespace, row.c.body, "decided_at"))


def _steps(table: Table, *same: str) -> Callable[[Viewer, FromClause], Query]:
    """A step has no beginning of its own, so it goes with the first of its pod or app."""

    def policy(viewer: Viewer, row: FromClause) -> Query:
        other = table.alias().c
        its_own = (other[name] == row.c[name] for name in ("namespace", *same))
        is_older = exists().where(*its_own, other.at < _created(viewer, row.c.namespace)).correlate(row)
        return select(row).where(is_seen(viewer, row.c.namespace, row.c.at), ~is_older)

    return policy


def _usage(viewer: Viewer, row: FromClause) -> Query:
    """The hour in which a namespace was created is its own only if history shows that no namesake ran in it."""
    use, past, oldest = row.c, tables.placement_history.alias().c, tables.task_history.alias().c
    created = _created(viewer, use.namespace)
    in_that_hour = past.namespace == use.namespace, past.at >= use.hour, past.at < use.hour + 2 * _HOUR
    is_shared = exists().where(*in_that_hour, past.decided_at < created).correlate(row)
    is_kept = func.coalesce(select(func.min(oldest.at)).scalar_subquery() < use.hour + _HOUR, False)
    is_own = case((use.hour >= created, true()), (use.hour + _HOUR > created, is_kept & ~is_shared))
    return select(row).where(among(use.namespace, viewer.namespaces or ()), is_own)


def _preemptions(viewer: Viewer, row: FromClause) -> Query:
    """Those with a side that they see. The other side's names are empty."""
    sees = {side: is_seen(viewer, row.c[f"{side}_namespace"], row.c.at) for side in ("victim", "preemptor")}
    owners = {f"{side}_{name}": side for side in sees for name in ("uid", "namespace", "pod", "app", "queue")}
    owners["reprieve"] = "victim"  # The API server's answer may name a PodDisruptionBudget.

    def shown(column: Expression) -> Expression:
        if column.name not in owners:
            return column
        return case((sees[owners[column.name]], column), (column.is_not(None), "")).label(column.name)

    return select(*map(shown, row.c)).where(or_(*sees.values()))


def _queues(viewer: Viewer, row: FromClause) -> Query:
    field = func.jsonb_each(row.c.body["spec"]).table_valued("key", "value")
    spec = select(func.jsonb_object_agg(field.c.key, field.c.value)).where(among(field.c.key, _OF_A_QUEUE))
    body = func.jsonb_build_object("key", row.c.key, "spec", spec.correlate(row).scalar_subquery())
    return select(row.c.key, body.label("body")).where(among(row.c.key, viewer.queues))


def _objects(viewer: Viewer, row: FromClause) -> Query:
    kind, key, pod = row.c.kind, row.c.key, tables.pods.alias().c
    # Those without a time of their own go soon after their namespace.
    began = func.coalesce(time_of(row.c.body, "created_at"), func.now())
    of_own_pod = exists().where(pod.key == key, is_seen_live(viewer, pod.body["namespace"].astext, pod.body))
    # What an administrator typed may name anyone's work.
    body = case((kind == "Drain", row.c.body.op("-", return_type=JSONB)(listing(("by", "reason")))), else_=row.c.body)
    return select(kind, key, body.label("body")).where(
        or_(
            among(kind, _KINDS_OF_THE_CLUSTER),
            and_(among(kind, _KINDS_BY_NAMESPACE), is_seen(viewer, func.split_part(key, "/", 1), began)),
            and_(kind == "Spending", among(key, viewer.queues)),
            and_(among(kind, ("ExtraRequests", "DerivedRole")), of_own_pod.correlate(row)),
        )
    )


def _configurations(_: Viewer, row: FromClause) -> Query:
    """When it changed, and nothing of its text."""
    return select(*row.c["at", "cycle_id", "version"], func.jsonb_build_object().label("body"))


_POLICIES: dict[Table, Callable[[Viewer, FromClause], Query]] = {
    tables.apps: _live,
    tables.tasks: _live,
    tables.pods: _pods,
    tables.allocations: _allocations,
    tables.queues: _queues,
    tables.objects: _objects,
    tables.task_history: _steps(tables.task_history, "pod", "pod_uid"),
    tables.app_step_history: _steps(tables.app_step_history, "app", "app_uid"),
    tables.usage: _usage,
    tables.config_history: _configurations,
    views.preemptions: _preemptions,
}
