"""The views of `audit` that pgsched itself reads, for SQLAlchemy Core. A test compares them with the database's."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, FromClause, Integer, MetaData, Numeric, Table, Text, func
from sqlalchemy.dialects.postgresql import JSONB

from pgsched.store import tables
from pgsched.store.tables import NAME, POD, TIME, columns

metadata = MetaData(schema="audit")


def _view(name: str, *groups: list[Column[Any]]) -> Table:
    return Table(name, metadata, *(column for group in groups for column in group))


placements = _view(
    "placements",
    columns(NAME, f"{POD} queue user_name node"),
    columns(TIME, "decided_at bound_at released_at resized_at"),
    columns(Boolean, "estimated"),
    columns(BigInteger, "cycle_id epoch"),
    columns(Double, "score"),
    columns(Integer, "feasible_nodes"),
    columns(JSONB, "requests"),
    columns(Text, "release_reason chosen_by config_version"),
)
sizes = _view(
    "sizes",
    columns(NAME, f"{POD} queue user_name node"),
    columns(JSONB, "requests"),
    columns(TIME, "started_at ended_at"),
    columns(Boolean, "estimated"),
)
devices = _view(
    "devices",
    columns(NAME, f"{POD} queue user_name node driver pool device uuid claim request"),
    columns(JSONB, "share"),
    columns(TIME, "started_at ended_at"),
    columns(Boolean, "admin_access estimated"),
)
preemptions = _view(
    "preemptions",
    columns(TIME, "at reprieved_at"),
    columns(NAME, "node victim_uid victim_namespace victim_pod victim_app victim_queue"),
    columns(NAME, "preemptor_uid preemptor_namespace preemptor_pod preemptor_app preemptor_queue"),
    columns(BigInteger, "cycle_id victim_priority preemptor_priority"),
    columns(Boolean, "whole_gang"),
    columns(JSONB, "requests"),
    columns(Text, "rule config_version reprieve"),
)
waits = _view(
    "waits",
    columns(NAME, f"{POD} queue"),
    columns(TIME, "started_at ended_at"),
    columns(Text, "reason subject detail"),
    columns(JSONB, "figures"),
)
app_waits = _view(
    "app_waits",
    columns(NAME, "namespace app app_uid queue"),
    columns(TIME, "started_at ended_at"),
    columns(Text, "reason subject detail"),
    columns(JSONB, "figures"),
)
task_transitions = _view(
    "task_transitions",
    columns(TIME, "at"),
    columns(NAME, POD),
    columns(Integer, "step"),
    columns(Text, "event from_state to_state"),
    columns(BigInteger, "cycle_id"),
)
apps = _view(
    "apps",
    columns(NAME, "namespace app app_uid queue user_name"),
    columns(Text, "dialect state failure outcome"),
    columns(BigInteger, "priority"),
    columns(TIME, "created_at admitted_at started_at ended_at finished_at"),
    columns(JSONB, "wait pod_group owners"),
)
arrivals = _view("arrivals", columns(TIME, "at created_at"), columns(NAME, POD), columns(JSONB, "requests record"))
nodes = _view(
    "nodes",
    columns(NAME, "node"),
    columns(JSONB, "allocatable counted_elsewhere labels taints"),
    columns(Boolean, "ready cordoned selected"),
)
node_changes = _view(
    "node_changes",
    columns(TIME, "at"),
    columns(NAME, "node"),
    columns(JSONB, "allocatable labels taints record"),
    columns(Boolean, "deleted ready cordoned selected"),
    columns(BigInteger, "cycle_id"),
)
leaders = _view(
    "leaders",
    columns(BigInteger, "epoch"),
    columns(Text, "instance version cause"),
    columns(TIME, "started_at ended_at last_seen_at"),
)
configurations = _view(
    "configurations",
    columns(Text, "version"),
    columns(TIME, "started_at ended_at"),
    columns(JSONB, "sources record"),
    columns(BigInteger, "cycle_id"),
)
commands = _view(
    "commands",
    columns(TIME, "at decided_at"),
    columns(NAME, "namespace"),
    columns(Text, "command target requested_by reason outcome detail target_uid"),
    columns(JSONB, "arguments"),
    columns(Boolean, "as_admin"),
    columns(BigInteger, "id cycle_id"),
)
usage = _view(
    "usage",
    columns(TIME, "hour"),
    columns(NAME, "queue namespace user_name resource"),
    columns(Numeric, "resource_seconds"),
)


def usage_between(since: datetime, until: datetime) -> FromClause:
    return func.audit.usage_between(since, until).table_valued(*tables.usage.c.keys())
