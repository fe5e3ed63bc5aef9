"""Gives the room that placeholders hold to the pods that they stand for."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pgsched.engine.framework.allocations import commit, place, wait_for
from pgsched.engine.framework.attempts import ANY_ROOM, Attempt
from pgsched.engine.lifecycle import apps, tasks
from pgsched.engine.placement import gang as seating
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Choice
from pgsched.model.effects import Notice
from pgsched.model.resources import less
from pgsched.model.tasks import QueueUsage, Status, Task
from pgsched.model.waits import NOMINATED, RESERVED, TIED

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_CHOICE = Choice("placeholder")
_MOST_TRIES = 32
"""How many placeholders' nodes a pod is tried on, of those that no filter rules out for good."""


class Placeholders(Index):
    """Each app's placeholder pods, ended ones too."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.by_app: dict[App, dict[Task, None]] = {}

    def live(self, app: App) -> list[Task]:
        return [task for task in self.by_app.get(app, ()) if not task.pod.ended]

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if not usage.role:
            return
        if sign > 0 and task.member.placeholder:
            self.by_app.setdefault(usage.app, {})[task] = None
        elif sign < 0 and task in (known := self.by_app.get(usage.app, {})):
            del known[task]
            if not known:
                del self.by_app[usage.app]


def announce(session: Session, app: App, action: str, note: str, warning: bool = False) -> None:
    """Tell of a gang's progress on its first pod."""
    if app.row.originator:
        session.emit(Notice(app.row.originator, "GangScheduling", f"Application {app.row.id} {note}", action, warning))


def hand_over(session: Session, attempt: Attempt) -> None:
    """Pods that find no placeholder stay pending, and are placed like any others."""
    if apps.obstacle(session, attempt.app):
        return
    handover = _Handover(session, attempt.app)
    try:
        handover.run()
    finally:
        handover.restore()


class _Handover:
    """Placeholders that are on their way out are lifted throughout, so that no room counts twice."""

    def __init__(self, session: Session, app: App) -> None:
        self.session, self.model, self.app = session, session.model, app
        self.spare: defaultdict[str, dict[Task, int]] = defaultdict(dict)
        """By group: the placeholders that no pod has taken, with their nodes' rows."""
        self.lifted: defaultdict[int, list[Task]] = defaultdict(list)
        self.dropped: dict[str, Task] = {}
        """The groups that have just lost their placeholders, with one of those."""
        self._signals = len(self.model.signals)

    def run(self) -> None:
        session, app = self.session, self.app
        for each in sorted(self.model.index(Placeholders).live(app), key=lambda task: task.pod.name):
            if each.node_usage and each.status is Status.PLACED:
                self.spare[each.member.role][each] = each.node_usage.row
            elif each.node_usage:
                self._lift(each, each.node_usage.row)
        members = [task for task in app.pending.values() if self.spare.get(task.member.role)]
        for task in sorted(members, key=session.hooks.task_key):
            if seating.obstacle(session, task):
                continue
            role = task.member.role
            spare = self.spare[role]
            if spare and less(task.shape.requests, next(iter(spare)).shape.requests):
                self._drop_group(task)
            if role in self.dropped:
                self._seat_anywhere(task, self.dropped[role])
            elif spare:
                self._swap(task, spare)

    def restore(self) -> None:
        for leaving in self.lifted.values():
            for each in leaving:
                self.model.lift(each, False)
        self.model.unsignal(self._signals)

    def _lift(self, placeholder: Task, row: int) -> None:
        self.model.lift(placeholder, True)
        self.lifted[row].append(placeholder)

    def _swap(self, task: Task, spare: dict[Task, int]) -> None:
        """On a placeholder's node or, if filters keep the pod from them all, on any other."""
        session = self.session
        possible = session.fit.allowed(task.shape).copy()
        for ruling in session.hooks.predicate(task):
            if not (ruling.curable or ruling.cause in (RESERVED, NOMINATED, TIED)):
                possible &= ~ruling.excluded
        for placeholder in list(islice((each for each, row in spare.items() if possible[row]), _MOST_TRIES)):
            self._lift(placeholder, row := spare[placeholder])
            # The room is already the app's, so neither a limit nor another gang's reservation stands in the way.
            if not any(ruling.curable and ruling.excluded[row] for ruling in session.hooks.predicate(task)):
                place(session, task, row, _CHOICE)
                wait_for(session, task, [placeholder])
                commit(session, self.app, [task])
                break
            self.model.lift(self.lifted[row].pop(), False)
        else:
            placeholder, row = next(iter(spare.items()))
            self._lift(placeholder, row)
            if not self._seat_anywhere(task, placeholder):
                self.model.lift(self.lifted[row].pop(), False)
                session.retry_on(ANY_ROOM)
                return
        del spare[placeholder]
        tasks.delete(session, placeholder)

    def _drop_group(self, task: Task) -> None:
        role = task.member.role
        for placeholder, row in self.spare.pop(role).items():
            self._lift(placeholder, row)
            tasks.delete(self.session, placeholder)
            self.dropped[role] = placeholder
        note = f"gives up the placeholders of task group {role}: pod {task.pod.name} asks for more than its minResource"
        announce(self.session, self.app, "PlaceholderTooSmall", note, warning=True)

    def _seat_anywhere(self, task: Task, placeholder: Task) -> bool:
        """It waits for the placeholders whose room, on its node or in its queue, it may have been given."""
        if seating.seat(self.session, task):
            return False
        assert task.node_usage and task.allocation
        self.session.put(replace(task.allocation, choice=replace(task.allocation.choice, by=_CHOICE.by)))
        wait_for(self.session, task, list(dict.fromkeys((placeholder, *self.lifted[task.node_usage.row]))))
        commit(self.session, self.app, [task])
        return True
