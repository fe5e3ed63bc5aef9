"""An app in memory: its tasks and their totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pgsched.model.decisions import AppRow
from pgsched.model.groups import Group
from pgsched.model.pod_sets import NO_SETS, Lack, PodSets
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
from pgsched.model.workload import NO_GANG, PodSet

if TYPE_CHECKING:
    from pgsched.model.queues import Queue

_NONE: Mapping[str, int] = {}
_NO_TASKS = [0] * len(Status)


class App:
    """It exists while it has a row, a group or a task. `row` is there for every app that a hook is given."""

    __slots__ = (
        "_below", "_by_role", "allocated", "chosen", "counts", "derived", "exists", "floor", "gang", "group", "key",
        "minimum", "minimums", "pending", "queue", "row", "sets", "tasks",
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
        self._below: dict[tuple[Status, str], int] = {}
        """By pod set, without the pods whose innermost it is."""
        self.derived: PodSet | None = None
        """Its tree, if some of that follows from its pods."""
        self.gang = NO_GANG
        """What must have room before any member binds."""
        self.sets = NO_SETS
        self.minimum = 0
        """That of the gang's root."""
        self.minimums = _NONE
        """Those of the pod sets below the root that it needs, by name. Each comes after its children."""
        self.chosen = _NONE
        """The subgroups that are `starting`, with their sizes."""
        self.floor = 0
        """With fewer members than this, the rest are useless."""

    def __repr__(self) -> str:
        return f"<App {self.key}>"

    @property
    def owner_gang(self) -> PodSet | None:
        """It goes before a group's, and its sizes leave out the pods that have succeeded."""
        return self.row.owner_gang if self.exists else None

    def follow_gang(self) -> None:
        """An owner's or a group's gang always holds. One that its pods declare holds while it reserves its room."""
        declared = self.row.gang if self.exists else None
        gang = self.derived or self.owner_gang or (self.group.gang if self.group else NO_GANG)
        if declared and not self.group and self.row.state is AppState.RESERVING:
            gang = declared
        if gang != self.gang:
            self.gang, self.sets = gang, PodSets(gang)
            self.minimum, self.minimums = self.sets.minimum, self.sets.minimums
            self._below = {}
            for (status, role), count in self._by_role.items():
                self._count_below(status, role, count)
        self.floor = declared.minimum if declared else self.sets.minimum

    def sets_of(self, role: str) -> tuple[str, ...]:
        """The names of the pod sets below the root that hold the pods of a role, the innermost first."""
        return self.sets.holders.get(role, ())

    def count(self, *statuses: Status, role: str = "") -> int:
        """Of all its tasks, or of those in the pod set of that name."""
        found = 0
        for status in statuses:
            if role:
                found += self._by_role.get((status, role), 0) + self._below.get((status, role), 0)
            else:
                found += self.counts[status]
        return found

    def by_role(self, *statuses: Status) -> Counter[str]:
        found = Counter[str]()
        for (status, role), count in self._by_role.items():
            if status in statuses:
                found[role] += count
        found[""] = self.count(*statuses) - found.total()
        return found

    def lacks(self, *statuses: Status) -> Lack | None:
        """The first minimum that the members in these statuses miss."""
        if (have := self.count(*statuses)) < self.minimum:
            return "", have, self.minimum
        for role, need in self.minimums.items():
            if need and (have := self.count(*statuses, role=role)) < need:
                return role, have, need
        return self.sets.lacks(self.by_role(*statuses)) if self.derived else None

    def subgroup_lacks(self, role: str, *statuses: Status) -> int:
        """How many more members in these statuses would make a role's subgroup whole. Zero if it is in none."""
        name = self.sets.subgroup_of.get(role)
        return max(self.sets.subgroups[name] - self.count(*statuses, role=name), 0) if name else 0

    @contextmanager
    def starting(self, subgroups: Collection[str]) -> Iterator[None]:
        """Within this, the gang cannot do without these subgroups, so a search for its minimum places them whole."""
        if not subgroups:
            yield
            return
        before, having = (self.minimum, self.minimums, self.chosen), (HELD, *self.counting)
        lacking = sum(self.subgroup_lacks(name, *having) for name in subgroups)
        self.chosen = {name: self.sets.subgroups[name] for name in subgroups}
        self.minimum, self.minimums = max(self.minimum, self.count(*having) + lacking), {**self.chosen, **self.minimums}
        try:
            yield
        finally:
            self.minimum, self.minimums, self.chosen = before

    def broken_subgroups(self) -> dict[str, int]:
        """Those that have members with room but too few, each with how many it lacks."""
        return self.sets.partial(self.by_role(HELD, *self.counting)) if self.sets.subgroups else {}

    def may_place(self, role: str) -> bool:
        """Whether its pods are in no subgroup, or in one that is whole or is being started."""
        name = self.sets.subgroup_of.get(role)
        return not name or name in self.chosen or not self.subgroup_lacks(name, HELD, *self.counting)

    def placeable(self) -> list[Task]:
        """Its pending tasks, but for those of subgroups that have yet to be started."""
        if not self.sets.subgroups:
            return list(self.pending.values())
        roles = {role for role in self.by_role(PENDING) if self.may_place(role)}
        return [task for task in self.pending.values() if task.member.role in roles]

    @property
    def counting(self) -> tuple[Status, ...]:
        """The statuses, beside held, in which members count towards the minimum."""
        return (PLACED, SUCCEEDED) if (self.group or self.derived) and not self.owner_gang else (PLACED,)

    def discounts(self, pod: Pod) -> bool:
        """Whether a pod that has succeeded is to count towards no minimum."""
        if pod.gone_by is not None:
            return True
        if not self.exists or self.row.earlier_until is None or pod.created_at > self.row.earlier_until:
            return False
        return not pod.controller or pod.controller not in self.row.run_owners

    def lacks_room(self) -> Lack | None:
        """The first minimum that the members with room miss."""
        return self.lacks(HELD, *self.counting) if self.minimum or self.derived else None

    def surplus(self, role: str = "") -> int:
        """How many members, or members of a role, it could lose and still be of use."""
        needed = self.minimums.get(role) or self.sets.subgroups.get(role, 0) if role else self.floor
        surplus = self.count(HELD, *self.counting, role=role) - needed
        return min(surplus, 0) if self.group and self.group.indivisible else surplus

    def needs(self, member: Task) -> bool:
        """Whether it would fall short of a minimum without this one of its members with room."""
        return any(self.surplus(name) <= 0 for name in ("", *self.sets_of(member.member.role)))

    def can_lose_subgroup(self, role: str) -> bool:
        """Whether a role is in a subgroup without which it would still meet every minimum."""
        subgroup_of, having = self.sets.subgroup_of, self.by_role(HELD, *self.counting)
        return role in subgroup_of and not self.sets.lacks(
            {each: count for each, count in having.items() if subgroup_of.get(each) != subgroup_of[role]}
        )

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
            if self.sets.parents:
                self._count_below(status, usage.role, sign)
        if status is PENDING:
            if sign > 0:
                self.pending[task.uid] = task
            else:
                del self.pending[task.uid]
        elif status in HAS_ROOM:
            add(self.allocated, usage.shape.requests, sign)

    def _count_below(self, status: Status, role: str, count: int) -> None:
        for name in self.sets_of(role)[1:]:
            self._below[status, name] = self._below.get((status, name), 0) + count
