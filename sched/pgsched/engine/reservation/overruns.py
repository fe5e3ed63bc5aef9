"""Finds the pods that run longer than their place in line assumed, and takes back what their users gained."""

from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.session import Session
from pgsched.engine.reservation.draining import OVERRUN_S
from pgsched.engine.reservation.run_times import (
    LONG_RUN_S,
    LONGEST_DELAY_S,
    ExpectedRun,
    delay_s,
    expected_run,
    started_at,
)
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import AppRow
from pgsched.model.estimates import OverrunPenalty
from pgsched.model.tasks import PLACED, QueueUsage, Task

_HALF_LIFE_S = 7 * 24 * 3600
_KEPT_S = 10 * _HALF_LIFE_S
_SWEEP_S = 3600
_GROWTH = 1.25
"""A pod that has overrun is looked at again when it is this many times as old."""
_LEAST_RISE = 1.05
"""Each rise of a penalty costs a row, and a look at every app that waits."""


class PlacedPods(Index):
    statuses = (PLACED,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.unwatched: dict[str, Task] = {}
        self.watched: dict[str, ExpectedRun] = {}
        self.alarms = Alarms[str]()

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if sign > 0:
            self.unwatched[task.uid] = task
        else:
            self.unwatched.pop(task.uid, None)
            if self.watched.pop(task.uid, None):
                self.alarms.cancel(task.uid)


class Overruns:
    """They count against the user, so a new name or size for a job does not shake them off."""

    def __init__(self, session: Session) -> None:
        self.session, self.model = session, session.model
        self._rows, self._placed = self.model.all(OverrunPenalty), self.model.index(PlacedPods)
        self._sweep_at = 0.0

    def penalised(self, row: AppRow, delay: float, is_learnt: bool = False) -> float:
        """An app's delay, given its user's record.

        Several people may share one user. Adding to all their delays would leave the liar in front, so a penalty is
        also the least that any delay counts as. A wrong guess from history is nobody's lie, and adds nothing.
        """
        if not self._rows:
            return delay
        for_lies = min(self._penalty_s(_key(row, False), row.created_at), LONGEST_DELAY_S)
        for_guesses = min(self._penalty_s(_key(row, True), row.created_at), LONGEST_DELAY_S) if is_learnt else 0
        return max(delay, for_lies, for_guesses) + for_lies

    def review(self) -> set[tuple[str, str]]:
        """Returns the namespaces and users whose penalties have risen."""
        now, placed, risen = self.session.now, self._placed, set()
        for uid in placed.alarms.ringing(now, ()):
            task, expected = self.model.tasks[uid], placed.watched[uid]
            row, age = task.app.row, now - started_at(task, now)
            penalty = 2 * (delay_s(age) - delay_s(expected.seconds))
            if penalty > _LEAST_RISE * self._penalty_s(key := _key(row, expected.is_learnt), now):
                self.session.put(OverrunPenalty(key, penalty, now))
                risen.add((row.namespace, row.user))
            if age < LONG_RUN_S:
                placed.alarms.at(uid, now + age * (_GROWTH - 1))
        if self._sweep_at <= now:
            self._sweep_at = now + _SWEEP_S
            for key in [key for key, each in self._rows.items() if each.at + _KEPT_S <= now]:
                self.session.drop(OverrunPenalty, key)
        return risen

    def watch(self) -> None:
        """Set an alarm for each pod that has been placed ahead of its age."""
        now, placed = self.session.now, self._placed
        for uid, task in placed.unwatched.items():
            by_run_time = task.app.exists and self.model.rules(task.app.row.dialect).by_run_time
            if by_run_time and (expected := expected_run(self.model, task)).seconds < LONG_RUN_S:
                placed.watched[uid] = expected
                # After an outage of the API server, a pod that ended in time runs on until its kubelet has reported.
                placed.alarms.at(uid, max(started_at(task, now) + expected.seconds, now) + OVERRUN_S)
        placed.unwatched.clear()
        if (due := placed.alarms.next_time()) is not None:
            self.session.wake_at(due)

    def _penalty_s(self, key: str, at: float) -> float:
        """It fades with the time of submission, so that no app's place changes while it waits."""
        row = self._rows.get(key)
        return row.penalty_s * 0.5 ** (max(at - row.at, 0) / _HALF_LIFE_S) if row else 0


def _key(row: AppRow, is_learnt: bool) -> str:
    return f"{row.namespace}/{'learnt' if is_learnt else 'declared'}/{row.user}"
