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

if TYPE_CHECKING:
    from pgsched.model.queues import Queue

_NO_ROLES: Mapping[str, int] = {}
_NO_TASKS = [0] * len(Status)


class App:
    """It exists while it has a row, a group or a task. `row` is there for every app that a hook is given."""

    __slots__ = ("_by_role", "allocated", "counts", "exists", "group", "key", "pending", "queue", "row", "tasks")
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

    def __repr__(self) -> str:
        return f"<App {self.key}>"

    def count(self, *statuses: Status, role: str = "") -> int:
        found = 0
        for status in statuses:
            found += self._by_role.get((status, role), 0) if role else self.counts[status]
        return found

    @property
    def minimum(self) -> int:
        """How many members must have room before any of them binds."""
        if self.group:
            return self.group.min_member
        if self.row.gang and self.row.state is AppState.RESERVING:
            return sum(group.size for group in self.row.gang.groups)
        return 0

    @property
    def minimum_by_role(self) -> Mapping[str, int]:
        """Roles that ask for more in all than the gang's minimum are ignored."""
        group = self.group
        if group and group.min_by_role and sum(group.min_by_role.values()) <= group.min_member:
            return group.min_by_role
        return _NO_ROLES

    @property
    def floor(self) -> int:
        """With fewer members than this, the rest are useless."""
        if gang := self.row.gang:
            return sum(group.size for group in gang.groups)
        return self.minimum

    def lacks(self, *statuses: Status) -> tuple[str, int, int] | None:
        """The first minimum that the members in these statuses miss: its role if it has one, their count, and it."""
        for role, need in (("", self.minimum), *self.minimum_by_role.items()):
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
        return self.lacks(HELD, *self.counting) if self.group or self.row.gang else None

    def surplus(self, role: str = "") -> int:
        """How many members, or members of a role, it could lose and still be of use."""
        needed = self.minimum_by_role.get(role, 0) if role else self.floor
        return self.count(HELD, *self.counting, role=role) - needed

    def needs(self, member: Task) -> bool:
        """Whether it would fall short of a minimum without this one of its members with room."""
        role = member.member.role
        return self.surplus() <= 0 or (role in self.minimum_by_role and self.surplus(role) <= 0)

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
