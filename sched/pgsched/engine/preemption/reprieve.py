"""Whether a dry run's victim may stay after all, since later victims have made room too."""

from collections.abc import Collection, Container

from msgspec.structs import replace

from pgsched.engine.framework.journal import Savepoint
from pgsched.engine.framework.statement import Statement
from pgsched.engine.placement.vacancy import LIFTED_BY_MEMBERS
from pgsched.engine.preemption.candidates import Unit
from pgsched.model.decisions import Allocation
from pgsched.model.tasks import Task


class Reprieve:
    def __init__(self, run: Statement, preemptors: Container[str], contested: bool) -> None:
        """`contested` says that the run met a ruling which an eviction could lift."""
        self._run, self._preemptors, self._contested = run, preemptors, contested

    def is_needless(self, victims: Unit) -> bool:
        """Whether the placed tasks would still fit if these stayed."""
        nodes, rows = self._run.session.model.nodes, {self._run.gone[victim] for victim in victims}
        near = [task for row in rows for task in nodes.tasks[row].values() if task.uid in self._preemptors]
        for victim in victims:
            self._run.restore(victim)
        needless = self._all_fit(near) or self._promise_again(near)
        for victim in victims:
            self._run.assume_gone(victim)
        return needless

    def _all_fit(self, near: list[Task]) -> bool:
        return all(map(self._still_fits, near)) and all(map(self._still_fits, self._elsewhere()))

    def _promise_again(self, near: list[Task]) -> bool:
        """Give these tasks other devices of their nodes, if all then fit."""
        session, hooks = self._run.session, self._run.session.hooks
        moving = [
            (task, task.node_usage.row, task.allocation)
            for task in near
            if task.node_usage and task.allocation and hooks.footprints(task.shape, task.node_usage.row)
        ]
        if not moving:
            return False
        with self._run.unannounced(), Savepoint(session) as savepoint:
            for task, _, _ in moving:
                session.drop(Allocation, task.uid)
            for task, row, allocation in moving:
                session.budget.spent += 1
                if not session.model.nodes.has_room(row, task.shape.requests) or hooks.pre_predicate(task):
                    return False
                if any(
                    ruling.excluded[row] and ruling.cause not in LIFTED_BY_MEMBERS for ruling in hooks.predicate(task)
                ):
                    return False
                session.put(replace(allocation, promise=hooks.promise(task, row)))
            if fit := self._all_fit(near):
                savepoint.commit()
            return fit

    def _elsewhere(self) -> Collection[Task]:
        """There only a conflict or a limit can be in the way, and a limit is the same for all that use a resource."""
        placed = self._run.placed
        return placed if self._contested else {tuple(task.shape.requests): task for task in placed}.values()

    def _still_fits(self, task: Task) -> bool:
        session, requests = self._run.session, task.shape.requests
        with Statement(session) as statement:
            statement.assume_gone(task)
            row = statement.gone[task]
            if session.hooks.allocatable(task.app, requests) or not session.model.nodes.has_room(row, requests):
                return False
            return not any(ruling.curable and ruling.excluded[row] for ruling in session.hooks.predicate(task))
