"""Pod sets: the members of an app that are to share one value of a node label, and where they are."""

from collections.abc import Iterable
from typing import NamedTuple

from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.groups import Group
from pgsched.model.nodes import Scores
from pgsched.model.pods import Pod, Topology
from pgsched.model.tasks import NodeUsage, QueueUsage, Status, Task


class PodSet(NamedTuple):
    role: str | None
    """None for all the members of a group."""
    topology: Topology


def podsets_of(task: Task) -> tuple[PodSet, ...]:
    """A group may ask for one zone, and each of its roles for one rack."""
    group, member = task.app.group, task.member
    whole = (PodSet(None, group.topology),) if group and group.topology else ()
    if member.topology and not (group and group.topology == member.topology):
        return *whole, PodSet(member.role, member.topology)
    return whole


def by_podset(tasks: Iterable[Task]) -> dict[PodSet, list[Task]]:
    found: dict[PodSet, list[Task]] = {}
    for task in tasks:
        for podset in podsets_of(task):
            found.setdefault(podset, []).append(task)
    return found


class Settled(Index):
    """It follows an app from when it is asked about until no member of a pod set stands. Leaving pods do not count."""

    kinds = (Group, Pod)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.apps: dict[str, dict[PodSet, Tally]] = {}
        self._seats: dict[str, dict[Task, tuple[tuple[PodSet, ...], int]]] = {}

    def members(self, app: App, podset: PodSet) -> Scores | None:
        """How many stand in each of `nodes.domains(key)`. None if none stands in any."""
        if app.key not in self.apps:
            self.apps[app.key], self._seats[app.key] = {}, {}
            for task in app.tasks.values():
                self._add(task)
        tally = self.apps[app.key].get(podset)
        if not self._seats[app.key]:
            self._forget(app.key)
        counts = tally.by_domain(self.model.nodes, podset.topology.key) if tally else None
        return counts if counts is not None and counts.any() else None

    def record_changed(self, old: Group | Pod | None, new: Group | Pod | None) -> None:
        if isinstance(group := old or new, Group):
            self._forget(group.key)
        elif isinstance(old, Pod) and isinstance(new, Pod) and new.app in self.apps and old.member != new.member:
            self._forget(new.app)

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if task.queue_usage:
            self.charge_changed(task, task.queue_usage, sign)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        key = usage.app.key
        if (seats := self._seats.get(key)) is None:
            return
        podsets, row = seats.pop(task, ((), 0))
        for podset in podsets:
            self.apps[key][podset].add(row, -1)
        if sign > 0:
            self._add(task)
        if not seats:
            self._forget(key)

    def _add(self, task: Task) -> None:
        if task.node_usage and task.status in (Status.HELD, Status.PLACED) and (podsets := podsets_of(task)):
            self._seats[task.app.key][task] = podsets, task.node_usage.row
            for podset in podsets:
                self.apps[task.app.key].setdefault(podset, Tally()).add(task.node_usage.row, 1)

    def _forget(self, key: str) -> None:
        self.apps.pop(key, None)
        self._seats.pop(key, None)
