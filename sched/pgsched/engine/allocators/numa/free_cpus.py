"""Which CPUs are really free: those that a node reports, less those of the pods that its report does not show yet.

A promise lasts as long as its pod, so no report, however stale, can make pgsched forget it. But the kubelet may pin
other CPUs than the promised ones, and those must not count twice. So each pod is matched with CPUs that the report
shows as taken, and only what remains unmatched is set aside.
"""

from math import inf
from typing import NamedTuple

from pgsched.engine.allocators.numa.alignment import align, narrowest
from pgsched.engine.allocators.row_tables import RowTables
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Promise
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Amounts
from pgsched.model.numa import BEST_EFFORT, RESTRICTED, SINGLE_CELL, Cpus, NumaNote, NumaReport
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.tasks import NodeUsage, Task

POLICIES = ("", BEST_EFFORT, RESTRICTED, SINGLE_CELL)
REFUSED = -1
SETTLED_S = 120
"""A pod that a report has not shown by then has taken over an ended pod's CPUs, which changes no report."""

_NO_PROMISE = Promise()


class _User(NamedTuple):
    task: Task
    need: int
    promise: Promise
    matched: Cpus


def taken_cpus(report: NumaReport) -> set[int]:
    return {cpu for cell in report.cells for cpu in cell}.difference(report.free, report.reserved)


class FreeCpus(Index):
    """A task that is assumed gone stays listed, since the report still shows its CPUs."""

    kinds = (NumaReport, NumaNote, Pod)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._pinning = Multimap[str, Task, NodeUsage]()
        self._node_of: dict[Task, str] = {}
        self._free: dict[str, set[int]] = {}
        self._recounts: dict[str, float] = {}
        self._tables = RowTables(model.nodes)

    @property
    def next_recount(self) -> float:
        """When time alone may free some CPUs."""
        return min(self._recounts.values(), default=inf)

    def verdicts(self, containers: tuple[int, ...], now: float) -> Amounts:
        """Two arrays: each node's place in `POLICIES`, and how many cells the pod would use there, or `REFUSED`."""
        reports, names = self.model.all(NumaReport), self.model.nodes.names
        for node in [node for node, due in self._recounts.items() if due <= now]:
            self._outdate(node)

        def judge(row: int) -> tuple[int, int]:
            report = reports.get(names[row])
            if not (report and report.policy):
                return 0, 0
            cells = align(report, self.free(report, now), containers)
            return POLICIES.index(report.policy), REFUSED if cells is None else len(cells)

        return self._tables.get(containers, 2, judge)

    def free(self, report: NumaReport, now: float) -> set[int]:
        """Do not modify it."""
        if report.key not in self._free:
            self._free[report.key] = self._count(report, now)
        return self._free[report.key]

    def shown(self, report: NumaReport, now: float) -> dict[Task, set[int]]:
        """The CPUs of each bound pod that the report has taken into account."""
        bound = [user for user in self._users(report.key) if user.task.pod.node]
        if listed := report.pinned:
            names = {
                task: task.uid if task.uid in listed else f"{task.pod.namespace}/{task.pod.name}" for task, *_ in bound
            }
            return {task: set(listed.get(name, ())) for task, name in names.items()}
        unexplained, shown = taken_cpus(report), {}
        for user in sorted(bound, key=lambda user: not user.matched):
            shown[user.task] = unexplained.intersection(user.matched or user.promise.cpus)
            unexplained -= shown[user.task]
        # Those with the fewest CPUs to choose from go first.
        bound.sort(key=lambda user: (not user.promise.cpus, -len(user.promise.cpus_taken_before)))
        for user in bound:
            if (missing := user.need - len(shown[user.task])) > 0:
                found = narrowest(report.cells, unexplained - self._not_its_own(report.key, user, now), missing)
                shown[user.task] |= found
                unexplained -= found
        return shown

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if not usage.shape.constraints.exclusive_cpus:
            return
        if node := self._node_of.get(task):
            self._outdate(node)
            if task.assumed_gone:
                return
            self._pinning.remove(self._node_of.pop(task), task)
        if sign > 0:
            node = self._node_of[task] = self.model.nodes.names[usage.row]
            self._pinning.add(node, task, usage)
            self._outdate(node)

    def record_changed(self, old: Record | None, new: Record | None) -> None:
        if isinstance(changed := old or new, NumaReport | NumaNote):
            self._outdate(changed.key)
        elif isinstance(old, Pod) and isinstance(new, Pod) and old.node != new.node and new.constraints.exclusive_cpus:
            # The report may have shown its CPUs before the pod was seen to be bound.
            self._outdate(new.node)
            self.model.signal(NumaReport)

    def _outdate(self, node: str) -> None:
        self._free.pop(node, None)
        self._recounts.pop(node, None)
        self._tables.outdate_node(node)

    def _users(self, node: str) -> list[_User]:
        note = self.model.all(NumaNote).get(node)
        matched = note.matched if note else {}
        return [
            _User(
                task,
                sum(usage.shape.constraints.exclusive_cpus),
                usage.promise or _NO_PROMISE,
                matched.get(task.uid, ()),
            )
            for task, usage in sorted(self._pinning[node].items(), key=lambda each: each[0].uid)
        ]

    def _not_its_own(self, node: str, user: _User, now: float) -> set[int]:
        earlier, note = set(user.promise.cpus_taken_before), self.model.all(NumaNote).get(node)
        if note and not earlier.isdisjoint(note.pods_had):
            if (settled_at := (user.task.pod.started_at or inf) + SETTLED_S) <= now:
                return earlier.difference(note.pods_had)
            self._recounts[node] = min(settled_at, self._recounts.get(node, inf))
        return earlier

    def _count(self, report: NumaReport, now: float) -> set[int]:
        free, shown = set(report.free), self.shown(report, now)
        for task, cpus in shown.items():
            free = free | cpus if task.assumed_gone else free - cpus
        free.difference_update(report.reserved)
        unplaced = []
        for task, need, promise, matched in self._users(report.key):
            if not task.assumed_gone and (unshown := need - len(shown.get(task, ()))) > 0:
                promised = [cpu for cpu in matched or promise.cpus if cpu in free][:unshown]
                free.difference_update(promised)
                unplaced.append(unshown - len(promised))
        for count in filter(None, unplaced):
            free -= narrowest(report.cells, free, count)
        return free
