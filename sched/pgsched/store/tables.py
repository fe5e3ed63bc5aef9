"""The private tables, for SQLAlchemy Core. A test fails if they differ from what the migrations make.

Checks, triggers and storage settings are the migrations' alone. The cycle does not import this: its statements are
few and fixed, and go straight to the driver.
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

NAME = Text(collation="C")
TIME = DateTime(timezone=True)
POD = "pod_uid namespace pod app"


def columns(kind: Any, names: str) -> list[Column[Any]]:
    """A name that ends in `?` may be null."""
    return [Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def _table(name: str, *groups: list[Column[Any]], key: str = "", **indexes: str) -> Table:
    return Table(
        name,
        metadata,
        *(column for group in groups for column in group),
        *([PrimaryKeyConstraint(*key.split())] if key else []),
        *(Index(f"{name}_{by}", *on.split()) for by, on in indexes.items()),
    )


def _records(table: str, fields: str = "") -> Table:
    generated = [
        Column(name, NAME, Computed(f"body ->> '{name}'", persisted=True), nullable=False) for name in fields.split()
    ]
    return _table(table, columns(NAME, "key"), columns(JSONB, "body"), generated, key="key")


def _history(name: str, *groups: list[Column[Any]], **indexes: str) -> Table:
    return _table(f"{name}_history", columns(TIME, "at"), *groups, at="at", **indexes)


def _weekly(name: str, *groups: list[Column[Any]], **indexes: str) -> Table:
    table = _history(name, *groups, **indexes)
    table.dialect_kwargs["postgresql_partition_by"] = "RANGE (at)"
    return table


def _named(table: Table, *by: str) -> Table:
    Index(f"{table.name}_name", *(table.c[name] for name in by))
    return table


pods = _records("pods")
nodes = _records("nodes")
queues = _records("queues")
apps = _named(_records("apps", "namespace id state"), "namespace", "id")
tasks = _named(_records("tasks", "namespace name app state"), "namespace", "name")
allocations = _named(_records("allocations", "namespace pod node"), "namespace", "pod")
allocations.append_constraint(ForeignKeyConstraint(["key"], [tasks.c.key], "allocation_has_a_task"))
objects = _table("objects", columns(NAME, "kind key"), columns(JSONB, "body"), key="kind key")
changes = _table("changes", columns(BigInteger, "revision"), columns(JSON, "keys"), key="revision")

leader = _table(
    "leader",
    columns(Boolean, "only_row"),
    columns(BigInteger, "epoch revision horizon first_revision"),
    columns(Text, "holder previous_holder"),
    key="only_row",
)
lease = _table(
    "lease",
    columns(Boolean, "only_row"),
    columns(Text, "holder state waiting_for"),
    columns(TIME, "renewed_at pods_seen_at?"),
    columns(ARRAY(Text), "watching"),
    columns(JSONB, "installation"),
    key="only_row",
)
checkpoints = _table("checkpoints", columns(NAME, "name"), columns(Text, "version scope"), key="name")
outbox = _table(
    "outbox",
    columns(BigInteger, "revision"),
    columns(Integer, "place"),
    columns(NAME, "key"),
    columns(Text, "kind"),
    columns(JSONB, "body"),
    key="key",
)
requests = _table("requests", columns(BigInteger, "id"), columns(JSONB, "body"), key="id")

placement_history = _weekly(
    "placement",
    columns(NAME, f"{POD} queue user_name node"),
    columns(TIME, "decided_at bound_at? resized_at?"),
    columns(Boolean, "estimated"),
    columns(BigInteger, "cycle_id epoch"),
    columns(Double, "score?"),
    columns(Integer, "feasible?"),
    columns(JSONB, "requests"),
    columns(Text, "chosen_by config_version reason"),
    pod="namespace pod",
    app="namespace app",
    bound="bound_at",
)
Index("placement_history_estimated", placement_history.c.at, postgresql_where=placement_history.c.estimated)
size_history = _weekly(
    "size",
    columns(TIME, "since"),
    columns(NAME, f"{POD} queue user_name node"),
    columns(JSONB, "requests"),
    pod="namespace pod",
)
device_history = _weekly(
    "device",
    columns(TIME, "since"),
    columns(NAME, f"{POD} queue user_name node driver pool? device uuid? claim? request?"),
    columns(JSONB, "share?"),
    columns(Boolean, "admin_access estimated"),
    pod="namespace pod",
    node="node",
    uuid="uuid",
)
task_history = _weekly(
    "task", columns(BigInteger, "cycle_id"), columns(NAME, POD), columns(Text, "states events"), pod="namespace pod"
)
app_step_history = _weekly(
    "app_step",
    columns(BigInteger, "cycle_id"),
    columns(NAME, "app_uid namespace app"),
    columns(Text, "states events"),
    app="namespace app",
)
wait_history = _weekly(
    "wait",
    columns(TIME, "since"),
    columns(NAME, f"{POD} queue"),
    columns(JSONB, "wait"),
    pod="namespace pod",
    app="namespace app",
)
app_wait_history = _weekly(
    "app_wait",
    columns(TIME, "since"),
    columns(NAME, "app_uid namespace app queue"),
    columns(JSONB, "wait"),
    app="namespace app",
)
arrival_history = _weekly(
    "arrival",
    columns(TIME, "created_at"),
    columns(NAME, POD),
    columns(JSON, "rest"),
    pod="namespace pod",
    app="namespace app",
)
preemption_history = _weekly(
    "preemption",
    columns(BigInteger, "cycle_id victim_priority preemptor_priority?"),
    columns(Boolean, "whole_gang"),
    columns(Text, "rule config_version"),
    columns(JSONB, "requests"),
    columns(NAME, "node victim_uid victim_namespace victim_pod victim_app victim_queue"),
    columns(NAME, "preemptor_uid? preemptor_namespace? preemptor_pod? preemptor_app? preemptor_queue?"),
    victim="victim_namespace victim_pod",
    preemptor="preemptor_namespace preemptor_pod",
)
reprieve_history = _weekly(
    "reprieve", columns(TIME, "evicted_at"), columns(NAME, "victim_uid"), columns(Text, "answer"), victim="victim_uid"
)
app_history = _weekly(
    "app",
    columns(TIME, "created_at admitted_at? started_at? finished_at?"),
    columns(BigInteger, "priority"),
    columns(NAME, "app_uid namespace app queue user_name"),
    columns(Text, "dialect state failure? outcome asked_queue? passed_over?"),
    columns(JSONB, "pod_group? owners?"),
    app="namespace app",
)
Index(
    "app_history_owners",
    app_history.c.owners,
    postgresql_using="gin",
    postgresql_ops={"owners": "jsonb_path_ops"},
    postgresql_with={"fastupdate": "off"},
)
node_history = _weekly(
    "node", columns(BigInteger, "cycle_id"), columns(NAME, "node"), columns(JSONB, "body?"), node="node at"
)
cycle_history = _weekly(
    "cycle",
    columns(BigInteger, "cycle_id epoch"),
    columns(Integer, "rows_read rows_written placed evicted effects"),
    columns(REAL, "read_ms decide_ms write_ms"),
    columns(Text, "config_version"),
    id="cycle_id",
)
command_history = _weekly(
    "command",
    columns(BigInteger, "id cycle_id"),
    columns(NAME, "namespace"),
    columns(JSONB, "body"),
    columns(Text, "outcome detail"),
    id="id",
    namespace="namespace",
)
repair_history = _weekly("repair", columns(BigInteger, "cycle_id"), columns(Text, "kind name difference"))
config_history = _history("config", columns(BigInteger, "cycle_id"), columns(Text, "version"), columns(JSONB, "body"))
leader_history = _history(
    "leader",
    columns(BigInteger, "epoch"),
    columns(Text, "instance version cause"),
    columns(TIME, "previous_seen_at?"),
    key="epoch",
)
usage = _table(
    "usage",
    columns(TIME, "hour"),
    columns(NAME, "queue namespace user_name resource"),
    columns(Numeric, "resource_seconds"),
    hour="hour",
)
usage_mark = _table("usage_mark", columns(Boolean, "only_row"), columns(TIME, "summed_until"), key="only_row")
