"""The private tables, for SQLAlchemy Core. A test fails if they differ from what the migrations make.

A scheduler never imports this: its statements are few and fixed, and go straight to the driver.
"""

from typing import Any

from sqlalchemy import (
    REAL,
    BigInteger,
    Boolean,
    Column,
    Computed,
    DateTime,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Numeric,
    PrimaryKeyConstraint,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB

metadata = MetaData(schema="sched")

_NAME = Text(collation="C")
_TIME = DateTime(timezone=True)
_POD = "pod_uid namespace pod app"


def _of(kind: Any, names: str) -> list[Column[Any]]:
    """A name that ends in `?` may be null."""
    return [Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def _table(name: str, *columns: list[Column[Any]], key: str = "", **indexes: str) -> Table:
    return Table(
        name,
        metadata,
        *(column for group in columns for column in group),
        *([PrimaryKeyConstraint(*key.split())] if key else []),
        *(Index(f"{name}_{by}", *on.split()) for by, on in indexes.items()),
    )


def _records(table: str, fields: str = "") -> Table:
    generated = [Column(name, _NAME, Computed(f"body ->> '{name}'"), nullable=False) for name in fields.split()]
    return _table(table, _of(_NAME, "key"), _of(JSONB, "body"), generated, key="key")


def _history(name: str, *columns: list[Column[Any]], **indexes: str) -> Table:
    return _table(f"{name}_history", _of(_TIME, "at"), *columns, at="at", **indexes)


def _named(table: Table, *columns: str) -> Table:
    Index(f"{table.name}_name", *(table.c[column] for column in columns))
    return table


pods = _records("pods")
nodes = _records("nodes")
queues = _records("queues")
apps = _named(_records("apps", "namespace id state"), "namespace", "id")
tasks = _named(_records("tasks", "namespace name app state"), "namespace", "name")
allocations = _named(_records("allocations", "namespace pod node"), "namespace", "pod")
allocations.append_constraint(ForeignKeyConstraint(["key"], [tasks.c.key], "allocation_has_a_task"))
objects = _table("objects", _of(_NAME, "kind key"), _of(JSONB, "body"), key="kind key")
changes = _table("changes", _of(BigInteger, "revision"), _of(JSON, "keys"), key="revision")

leader = _table(
    "leader",
    _of(Boolean, "only_row"),
    _of(BigInteger, "epoch revision horizon first_revision"),
    _of(Text, "holder previous_holder"),
    key="only_row",
)
lease = _table(
    "lease",
    _of(Boolean, "only_row"),
    _of(Text, "holder state waiting_for"),
    _of(_TIME, "renewed_at"),
    _of(ARRAY(Text), "watching"),
    _of(JSONB, "installation"),
    key="only_row",
)
checkpoints = _table("checkpoints", _of(_NAME, "name"), _of(Text, "version scope"), key="name")
outbox = _table(
    "outbox",
    _of(BigInteger, "revision"),
    _of(Integer, "place"),
    _of(_NAME, "key"),
    _of(Text, "kind"),
    _of(JSONB, "body"),
    key="key",
)
requests = _table("requests", _of(_NAME, "kind key"), _of(JSONB, "body"), key="kind key")

placement_history = _history(
    "placement",
    _of(_NAME, f"{_POD} queue user_name node"),
    _of(_TIME, "decided_at bound_at?"),
    _of(BigInteger, "cycle_id epoch"),
    _of(Double, "score?"),
    _of(Integer, "feasible?"),
    _of(JSONB, "requests"),
    _of(Text, "chosen_by config_version reason"),
    pod="namespace pod",
    app="namespace app",
    bound="bound_at",
)
task_history = _history(
    "task", _of(BigInteger, "cycle_id"), _of(_NAME, _POD), _of(Text, "states events"), pod="namespace pod"
)
app_step_history = _history(
    "app_step",
    _of(BigInteger, "cycle_id"),
    _of(_NAME, "app_uid namespace app"),
    _of(Text, "states events"),
    app="namespace app",
)
wait_history = _history(
    "wait",
    _of(_TIME, "since"),
    _of(_NAME, f"{_POD} queue"),
    _of(JSONB, "wait"),
    pod="namespace pod",
    app="namespace app",
)
arrival_history = _history(
    "arrival", _of(_TIME, "created_at"), _of(_NAME, _POD), _of(JSON, "rest"), pod="namespace pod", app="namespace app"
)
preemption_history = _history(
    "preemption",
    _of(BigInteger, "cycle_id victim_priority preemptor_priority?"),
    _of(Boolean, "whole_gang"),
    _of(Text, "rule config_version"),
    _of(JSONB, "requests"),
    _of(_NAME, "node victim_uid victim_namespace victim_pod victim_app victim_queue"),
    _of(_NAME, "preemptor_uid? preemptor_namespace? preemptor_pod? preemptor_app? preemptor_queue?"),
    victim="victim_namespace victim_pod",
    preemptor="preemptor_namespace preemptor_pod",
)
reprieve_history = _history(
    "reprieve", _of(_TIME, "evicted_at"), _of(_NAME, "victim_uid"), _of(Text, "answer"), victim="victim_uid"
)
app_history = _history(
    "app",
    _of(_TIME, "created_at admitted_at? started_at?"),
    _of(BigInteger, "priority"),
    _of(_NAME, "app_uid namespace app queue user_name"),
    _of(Text, "dialect state failure?"),
    _of(JSONB, "pod_group?"),
    app="namespace app",
)
node_history = _history("node", _of(BigInteger, "cycle_id"), _of(_NAME, "node"), _of(JSONB, "body?"), node="node at")
cycle_history = _history(
    "cycle",
    _of(BigInteger, "cycle_id epoch"),
    _of(Integer, "rows_read rows_written placed evicted effects"),
    _of(REAL, "read_ms decide_ms write_ms"),
    _of(Text, "config_version"),
    id="cycle_id",
)
repair_history = _history("repair", _of(BigInteger, "cycle_id"), _of(Text, "kind name difference"))
config_history = _history("config", _of(BigInteger, "cycle_id"), _of(Text, "version"), _of(JSONB, "body"))
leader_history = _history(
    "leader",
    _of(BigInteger, "epoch"),
    _of(Text, "instance version cause"),
    _of(_TIME, "previous_seen_at?"),
    key="epoch",
)
usage = _table(
    "usage",
    _of(_TIME, "hour"),
    _of(_NAME, "queue namespace user_name resource"),
    _of(Numeric, "resource_seconds"),
    hour="hour",
)
usage_mark = _table("usage_mark", _of(Boolean, "only_row"), _of(_TIME, "summed_until"), key="only_row")
