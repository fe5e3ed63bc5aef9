"""Evicts the pods that run in idle room beyond their queue's budget, for any pod that is within its own."""

from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.over_budget import SPENT, Spent, runs_idle
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import Running
from pgsched.engine.plugin import PreemptionRequest
from pgsched.model.apps import App
from pgsched.model.budgets import Spending
from pgsched.model.tasks import Task

_POLL_S = 15
"""Such a pod may be placed in room that was too small, and later be all that is in the way."""


class ForBudget(EvictionRule):
    NAME = "budget"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._is_in_use: bool | None = None

    def applies_to(self, app: App) -> bool:
        if self._is_in_use is None:
            self._is_in_use = any(row.runs_idle for row in self.model.all(Spending).values())
        return self._is_in_use

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        if _idle_queues(self.session):
            self.session.poll_after(_POLL_S)
            return True
        self.session.poll_on(SPENT, lambda: True)
        return False

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        return idle_tasks(self.session, preemptor.app)


def idle_tasks(session: Session, preemptor: App) -> list[Task]:
    """Those of other apps. They cannot opt out of eviction, or a budget would bind nobody who did."""
    model = session.model
    if not (paths := _idle_queues(session)):
        return []
    return [
        task
        for queue, tasks in model.index(Running).by_queue.items()
        if any(each.path in paths for each in queue.lineage)
        for task in tasks
        if task.app is not preemptor and not task.pod.daemon and runs_idle(model, task)
        if not model.rules(task.app.row.dialect).on_hold
    ]


def _idle_queues(session: Session) -> set[str]:
    """The queues below which pods may be running in idle room."""
    model = session.model
    return {path for path, row in model.index(Spent).rows.items() if row.runs_idle} if model.all(Spending) else set()
