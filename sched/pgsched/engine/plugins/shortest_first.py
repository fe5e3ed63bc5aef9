"""Within a queue and priority, short jobs go before long ones that came a little earlier."""

from collections.abc import Mapping
from math import inf
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, SortKey
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.reservation.overruns import Overruns
from pgsched.engine.reservation.run_times import LONGEST_DELAY_S, delay_s, expected_run
from pgsched.model.apps import App
from pgsched.model.tasks import Task


class ShortestFirst(Plugin):
    """An app counts as submitted later, by a delay that has a bound. So only so many can ever pass it."""

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._overruns = Overruns(session)
        self._delays: dict[App, float] = {}
        """Those that this cycle has worked out."""

    def open(self) -> None:
        self._delays.clear()
        if users := self._overruns.review():
            sleeping = self.session.component(SchedulingQueue).unschedulable
            sleeping.reorder(lambda app: (app.row.namespace, app.row.user) in users)

    def close(self) -> None:
        self._overruns.watch()
        self._delays.clear()

    def job_order(self, app: App) -> SortKey:
        return app.row.created_at + self._delay_s(app)

    def overtakes(self, app: App, other: App) -> bool:
        """Whether an app comes first for declaring a shorter run time than the other does."""
        if not (_declares(app) and _declares(other)):
            return False
        return self._delay_s(app) < self._delay_s(other) and self.job_order(app) < self.job_order(other)

    def _delay_s(self, app: App) -> float:
        # Apps that run keep the order of their ages, since victims are taken in the reverse of it.
        if app.allocated or not self.model.rules(app.row.dialect).by_run_time:
            return LONGEST_DELAY_S
        if len(app.pending) == 1:
            return self._task_delay_s(next(iter(app.pending.values())))
        if app not in self._delays:
            kinds = {(task.shape, task.run_time_s, task.member.deadline_s): task for task in app.pending.values()}
            declared = app.group.run_time_s if app.group else None
            self._delays[app] = (
                max(map(self._task_delay_s, kinds.values()))
                if kinds
                else self._overruns.penalised(app.row, delay_s(declared or inf))
            )
        return self._delays[app]

    def _task_delay_s(self, task: Task) -> float:
        run_s, is_learnt = expected_run(self.model, task)
        delay = self._overruns.penalised(task.app.row, delay_s(run_s), is_learnt)
        return min(delay, delay_s(task.member.deadline_s)) if task.member.deadline_s else delay


def _declares(app: App) -> bool:
    first = next(iter(app.pending.values()), None)
    return bool(first and first.run_time_s)


PLUGIN = ShortestFirst
