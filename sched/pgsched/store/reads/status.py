"""Who leads, and how much there is to do."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Column, func, select

from pgsched.store import schema, tables
from pgsched.store.connection import Connection
from pgsched.store.reads import apps, cluster, leaders, rows, scalar


@dataclass(frozen=True)
class Leader:
    instance: str
    version: str
    epoch: int
    since: datetime
    active: bool
    silent_s: float
    waiting_for: str
    installation: dict[str, Any]


@dataclass(frozen=True)
class Status:
    leader: Leader | None
    """The latest, which need not be active."""
    standbys: int
    schema: str
    config_version: str
    config_errors: list[str]
    config_sources: dict[str, str]
    """By dialect, the ConfigMaps that its text in force was read from."""
    held: dict[str, str]
    """By dialect, why none of its pods is placed."""
    nodes: int
    apps: dict[str, int]
    pods: dict[str, int]
    effects: dict[str, int]


def _leader(connection: Connection) -> Leader | None:
    found = leaders.last(connection)
    if found is None:
        return None
    return Leader(
        instance=found.instance,
        version=found.version,
        epoch=found.epoch,
        since=found.started_at,
        active=found.active,
        silent_s=found.silent_s,
        waiting_for=found.waiting_for,
        installation=found.installation,
    )


def read(connection: Connection) -> Status:
    """Call it in a snapshot."""

    def tally(column: Column[Any]) -> dict[str, int]:
        return dict(rows(connection, select(column, func.count()).group_by(column).order_by(func.count().desc())))

    leader, config = _leader(connection), cluster.config(connection)
    return Status(
        leader=leader,
        standbys=leaders.replicas(connection) - bool(leader and leader.active),
        schema=schema.HEAD,
        config_version=config.version,
        config_errors=[f"{name}: {source.error}" for name, source in config.sources.items() if source.error],
        config_sources={name: source.origin for name, source in config.sources.items() if source.origin},
        held=leaders.holds(connection),
        nodes=scalar(connection, select(func.count()).select_from(tables.nodes)),
        apps=apps.tally(connection),
        pods=tally(tables.tasks.c.state),
        effects=tally(tables.outbox.c.kind),
    )
