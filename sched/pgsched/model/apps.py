"""An app in memory: its tasks and their totals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pgsched.model.decisions import AppRow
from pgsched.model.groups import Group
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources, add
from pgsched.model.states import AppState
from pgsched.model.tasks import (
    DISCOUNTED,
    FAILED,
    FOREIGN,
    HAS_ROOM,
    HELD,
    PENDING,
    PLACED,
    SUCCEEDED,
    QueueUsage,
    Status,
    Task,
)
from pgsched.model.workload import NO_GANG

if TYPE_CHECKING:
    from pgsched.model.queues import Queue

_NONE: Mapping[str, int] = {}
_NO_NAMES: Mapping[str, tuple[str, ...]] = {}
_NO_TASKS = [0] * len(Status)


class App:
    """It exists while it has a row, a group or a task. `row` is there for every app that a hook is given."""

    __slots__ = (
        "_by_role", "_roles", "_sets", "allocated", "counts", "exists", "floor", "gang", "group", "key", "minimum",
        "minimums", "pending", "queue", "row", "tasks",
    )  # fmt: skip

    row: AppRow

    def __init__(self, key: str) -> None:
        self.key = key
        self.exists = False
        """Whether it has a row."""
        self.group: Group | None = None
        self.queue: Queue | None = None
        self.tasks: dict[str, Task] = {}
        self.pending: dict[str, Task] = {}
        self.allocated: Resources = {}
        """Of its tasks that are held, placed or leaving."""
        self.counts = _NO_TASKS.copy()
        """How many of its tasks have each status."""
        self._by_role: dict[tuple[Status, str], int] = {}
        self.gang = NO_GANG
        """What must have room before any member binds."""
        self.minimum = 0
        """That of the gang's root."""
        self.minimums = _NONE
        """Those of the pod sets below the root, by name. Each comes after its children."""
        self.floor = 0
        """With fewer members than this, the rest are useless."""
        self._roles: Mapping[str, tuple[str, ...]] = _NO_NAMES
        self._sets: Mapping[str, tuple[str, ...]] = _NO_NAMES

    def __repr__(self) -> str:
        return f"<App {self.key}>"

    def follow_gang(self) -> None:
        """A group's gang always holds. One that its pods declare holds while it reserves its room."""
        declared = self.row.gang if self.exists else None
        gang = self.group.gang if self.group else NO_GANG
        if declared and not self.group and self.row.state is AppState.RESERVING:
            gang = declared
        if gang != self.gang:
            below = list(gang.descendants())
            self.gang, self.minimum = gang, gang.minimum
            self.minimums = {each.name: each.minimum for each in below}
            self._roles = {each.name: (each.name, *(low.name for low in each.descendants())) for each in below}
            sets: dict[str, tuple[str, ...]] = {}
            for name, roles in self._roles.items():
                sets |= {role: (*sets.get(role, ()), name) for role in roles}
            self._sets = sets
        self.floor = declared.minimum if declared else self.minimum

    def sets_of(self, role: str) -> tuple[str, ...]:
        """The names of the pod sets below the root that hold the pods of a role."""
        return self._sets.get(role, ())

    def count(self, *statuses: Status, role: str = "") -> int:
        """Of all its tasks, or of those in the pod set of that name."""
        found = 0
        for status in statuses:
            if role:
                found += sum([self._by_role.get((status, each), 0) for each in self._roles.get(role, (role,))])
            else:
                found += self.counts[status]
        return found

    def lacks(self, *statuses: Status) -> tuple[str, int, int] | None:
        """The first minimum that the members in these statuses miss: its role if it has one, their count, and it."""
        for role, need in (("", self.minimum), *self.minimums.items()):
            if need and (have := self.count(*statuses, role=role)) < need:
                return role, have, need
        return None

    @property
    def counting(self) -> tuple[Status, ...]:
        """The statuses, beside held, in which members count towards the minimum."""
        return (PLACED, SUCCEEDED) if self.group else (PLACED,)

    def discounts(self, pod: Pod) -> bool:
        """Whether a pod that has succeeded is to count towards no minimum."""
        if pod.gone_by is not None:
            return True
        if not self.exists or self.row.earlier_until is None or pod.created_at > self.row.earlier_until:
            return False
        return not pod.controller or pod.controller not in self.row.run_owners

    def lacks_room(self) -> tuple[str, int, int] | None:
        """The first minimum that the members with room miss."""
        return self.lacks(HELD, *self.counting) if self.minimum else None

    def surplus(self, role: str = "") -> int:
        """How many members, or members of a role, it could lose and still be of use."""
        needed = self.minimums.get(role, 0) if role else self.floor
        return self.count(HELD, *self.counting, role=role) - needed

    def needs(self, member: Task) -> bool:
        """Whether it would fall short of a minimum without this one of its members with room."""
        return any(self.surplus(name) <= 0 for name in ("", *self.sets_of(member.member.role)))

    @property
    def live(self) -> int:
        """How many of its tasks have not ended."""
        counts = self.counts
        return len(self.tasks) - counts[SUCCEEDED] - counts[FAILED] - counts[FOREIGN] - counts[DISCOUNTED]

    def account(self, task: Task, usage: QueueUsage, sign: int) -> None:
        status = usage.status
        self.counts[status] += sign
        if usage.role:
            key = status, usage.role
            if count := self._by_role.get(key, 0) + sign:
                self._by_role[key] = count
            else:
                del self._by_role[key]
        if status is PENDING:
            if sign > 0:
                self.pending[task.uid] = task
            else:
                del self.pending[task.uid]
        elif status in HAS_ROOM:
            add(self.allocated, usage.shape.requests, sign)
