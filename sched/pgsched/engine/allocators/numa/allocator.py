"""Keeps a pod that pins CPUs from the nodes whose kubelet would refuse it, and prefers those that align it best.

It runs even if unlisted: a pod that the kubelet refuses fails for good.
"""

from collections.abc import Iterable, Iterator

from pgsched.engine.allocators.numa.alignment import align
from pgsched.engine.allocators.numa.free_cpus import POLICIES, REFUSED, FreeCpus, taken_cpus
from pgsched.engine.allocators.numa.reports import keep_up
from pgsched.engine.framework.allocator import Allocator
from pgsched.engine.plugin import Ruling
from pgsched.model.decisions import Promise
from pgsched.model.nodes import Amounts, Mask, Scores
from pgsched.model.numa import NumaReport
from pgsched.model.tasks import Task

_TOPICS = (NumaReport,)


class NumaAware(Allocator):
    ARGUMENTS = {"weight": int}

    def open(self) -> None:
        keep_up(self.session)

    def bears_on(self, task: Task) -> bool:
        needs = task.shape.constraints
        return bool(needs.numa_policy or (needs.exclusive_cpus and self.model.all(NumaReport)))

    def predicate(self, task: Task) -> Iterable[Ruling]:
        return self._rulings(task) if self.bears_on(task) else ()

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        needs = task.shape.constraints
        if not (needs.numa_policy and needs.exclusive_cpus):
            return None
        _, cells = self._verdicts(task)
        scores: Scores = 100 * self.arguments.get("weight", 1) * (1 - cells / cells[feasible].max(initial=1))
        return scores

    def promise(self, task: Task, row: int) -> Promise | None:
        if not (containers := task.shape.constraints.exclusive_cpus):
            return None
        report = self.model.all(NumaReport).get(self.model.nodes.names[row])
        if not (report and report.policy):
            return None
        cells = align(report, self.model.index(FreeCpus).free(report, self.session.now), containers) or ()
        cpus = sorted(cpu for cell in cells for cpu in cell)
        return Promise(cpus=tuple(cpus), cpus_taken_before=tuple(sorted(taken_cpus(report))))

    def _verdicts(self, task: Task) -> Amounts:
        return self.model.index(FreeCpus).verdicts(task.shape.constraints.exclusive_cpus, self.session.now)

    def _rulings(self, task: Task) -> Iterator[Ruling]:
        policies, cells = self._verdicts(task)
        if asked := task.shape.constraints.numa_policy:
            other = policies != (POLICIES.index(asked) if asked in POLICIES else -1)
            yield Ruling("numa", other, topics=_TOPICS, conflict=True, personal=False)
        self.session.retry_at(self.model.index(FreeCpus).next_recount)
        # The kubelet has its victims' CPUs back as soon as they have gone, which is before its report says so.
        evicted = bool(task.allocation and task.allocation.after)
        yield Ruling("numa", cells == REFUSED, topics=_TOPICS, curable=True, conflict=not evicted, personal=False)


ALLOCATOR = NumaAware
NAME = "numa-aware"
