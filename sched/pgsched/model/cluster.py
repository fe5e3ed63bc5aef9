"""The in-memory model. Rows are the only way in, whether they come from the database or from the engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, TypeVar

from pgsched.model.config import ACTIVE, DEFAULT_CONFIG, DEFAULT_RULES, Config, Rules
from pgsched.model.decisions import Allocation, AppRow, AssumedGone, QueueRow, TaskRow
from pgsched.model.extras import ExtraAllocatable, ExtraRequests, ResourceAlias
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.owners import Owner
from pgsched.model.pods import Pod
from pgsched.model.records import Changes, Record, RecordId
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import Status
from pgsched.model.totals import ANY_ROOM, PRIORITY, QUOTA, ROOM, TaskListener, Topic, Totals

__all__ = ["ANY_ROOM", "PRIORITY", "QUOTA", "ROOM", "Index", "Model", "Topic"]

R = TypeVar("R", bound=Record)
Kept = TypeVar("Kept", bound="Index")


class Index(TaskListener):
    """Derived state that the model keeps up to date for whoever asks for it. It is first told all that there is."""

    kinds: ClassVar[tuple[type[Record], ...]] = ()
    """The kinds that `record_changed` is called for."""
    statuses: ClassVar[Collection[Status]] = tuple(Status)
    """Those of the charges that `charge_changed` is called for."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def record_changed(self, old: Any, new: Any) -> None:
        """A row was added (`old` is None), changed, or deleted (`new` is None)."""


class Model(Totals):
    def __init__(self) -> None:
        super().__init__()
        self.config = DEFAULT_CONFIG
        self.unseen: dict[RecordId, Record | None] = {}
        """Rows read since the last cycle, each with what it was before."""
        self.failure: Exception | None = None
        """Set when a change was followed only in part. The model is then of no further use."""
        self._by_kind: defaultdict[type[Record], list[Index]] = defaultdict(list)

    def all(self, kind: type[R]) -> dict[str, R]:
        """The rows of one kind by key, live. Do not modify it."""
        return self._records[kind]

    def records(self) -> Iterator[Record]:
        for rows in self._records.values():
            yield from rows.values()

    def rules(self, dialect: str) -> Rules:
        return self.config.rules.get(dialect, DEFAULT_RULES)

    def index(self, kind: type[Kept]) -> Kept:
        """The model's one index of this class, built on first use."""
        index: Kept | None = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self)
            try:
                self._fill(index)
            except Exception as error:
                self.failure = error
                raise
        return index

    def _fill(self, index: Index) -> None:
        kind = type(index)
        for record_kind in kind.kinds:
            self._by_kind[record_kind].append(index)
            for record in self._records[record_kind].values():
                index.record_changed(None, record)
        if kind.stand_changed is not Index.stand_changed:
            self._by_stand.append(index)
            for task in self.tasks.values():
                if task.node_usage:
                    index.stand_changed(task, task.node_usage, 1)
        if kind.charge_changed is not Index.charge_changed:
            for status in kind.statuses:
                self._by_status[status].append(index)
            for task in self.tasks.values():
                if task.queue_usage and task.queue_usage.status in kind.statuses:
                    index.charge_changed(task, task.queue_usage, 1)

    def apply(self, changes: Changes) -> None:
        """Take in rows from the database, in any order. The next cycle will look at them."""
        unseen = self.unseen
        for record in changes.puts:
            kind = type(record)
            unseen.setdefault((kind, record.key), self.write(kind, record.key, record))
        for record_id in changes.drops:
            # A row that came and went unseen leaves nothing behind, so a standby's memory stays bounded.
            if unseen.setdefault(record_id, self.write(*record_id, None)) is None:
                del unseen[record_id]

    def write(self, kind: type[R], key: str, new: R | None) -> R | None:
        """Put or delete one row, and return the one that it replaces."""
        rows = self._records[kind]
        old: R | None = rows.get(key)
        if new is not None:
            rows[key] = new
        elif old is not None:
            del rows[key]
        else:
            return None
        try:
            if follow := _FOLLOWERS.get(kind):
                follow(self, key, old, new)
            for index in self._by_kind.get(kind, ()):
                index.record_changed(old, new)
        except Exception as error:
            self.failure = error
            raise
        return old

    def _follow_config(self, *_: object) -> None:
        self.config = self.all(Config).get(ACTIVE, DEFAULT_CONFIG)


_FOLLOWERS: dict[type[Record], Any] = {
    Pod: Model._follow_pod,
    TaskRow: Model._follow_task_row,
    Allocation: Model._follow_allocation,
    AssumedGone: Model._follow_assumption,
    AppRow: Model._follow_app_row,
    Group: Model._follow_group,
    Owner: Model._follow_owner,
    DerivedGang: Model._follow_derived_gang,
    DerivedRole: Model._follow_extra_requests,
    QueueRow: Model._follow_queue_row,
    Node: Model._follow_node,
    ExtraRequests: Model._follow_extra_requests,
    ExtraAllocatable: Model._follow_extra_allocatable,
    ResourceAlias: Model._follow_alias,
    Config: Model._follow_config,
}
