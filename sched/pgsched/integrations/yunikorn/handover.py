"""Gives the room that placeholders hold to the pods that they stand for."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice

from msgspec.structs import replace

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.obstacles import app_obstacle, task_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.engine.framework.termination import delete_pod
from pgsched.model.apps import App
from pgsched.model.cluster import ANY_ROOM, Index, Model
from pgsched.model.decisions import TAKEN_OVER, Choice
from pgsched.model.effects import Notice
from pgsched.model.nodes import Node
from pgsched.model.resources import less
from pgsched.model.tasks import QueueUsage, Status, Task
from pgsched.model.waits import NOMINATED, RESERVED, TIED

_CHOICE = Choice(TAKEN_OVER)
_KEPT_ROOM = (RESERVED, NOMINATED, TIED)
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
        if sign > 0 and task.member.synthetic:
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
    if not app_obstacle(session, attempt.app):
        with _Handover(session, attempt.app) as handover:
            handover.run()
            handover.commit()


class _Handover(Statement):
    """Placeholders that are on their way out are assumed gone throughout, so that no room counts twice."""

    def __init__(self, session: Session, app: App) -> None:
        super().__init__(session)
        self.app = app
        self.spare: defaultdict[str, dict[Task, int]] = defaultdict(dict)
        """By group: the placeholders that no pod has taken, with their nodes' rows."""
        self.dropped: dict[str, Task] = {}
        """The groups that have just lost their placeholders, with one of those."""

    def run(self) -> None:
        session, app = self.session, self.app
        for each in sorted(session.model.index(Placeholders).live(app), key=lambda task: task.pod.name):
            if each.node_usage and each.status is Status.PLACED:
                self.spare[each.member.role][each] = each.node_usage.row
            else:
                self.assume_gone(each)
        members = [task for task in app.pending.values() if self.spare.get(task.member.role)]
        for task in sorted(members, key=session.hooks.task_key):
            if self._is_kept_back(task):
                continue
            role = task.member.role
            spare = self.spare[role]
            if spare and less(task.shape.requests, next(iter(spare)).shape.requests):
                self._drop_group(task)
            if role in self.dropped:
                self._place_anywhere(task, self.dropped[role])
            elif spare:
                self._swap(task, spare)

    def _is_kept_back(self, task: Task) -> bool:
        """Devices that its requests do not count are held to the queue's limits, less what its placeholder takes."""
        spare = self.spare[task.member.role]
        if not (spare and task.shape.constraints.device_needs):
            return bool(task_obstacle(self.session, task))
        self.assume_gone(placeholder := next(iter(spare)))
        obstacle = task_obstacle(self.session, task)
        self.restore(placeholder)
        return bool(obstacle)

    def _swap(self, task: Task, spare: dict[Task, int]) -> None:
        """On a placeholder's node or, if filters keep the pod from them all, on any other."""
        session = self.session
        possible = session.fit.allowed(task.shape).copy()
        for ruling in session.hooks.predicate(task):
            if not (ruling.curable or ruling.cause in _KEPT_ROOM):
                possible &= ~ruling.excluded
        for placeholder in list(islice((each for each, row in spare.items() if possible[row]), _MOST_TRIES)):
            self.assume_gone(placeholder)
            row = spare[placeholder]
            # The room is already the app's, so neither a limit nor another gang's reservation stands in the way.
            rulings = session.hooks.predicate(task)
            if not any(each.excluded[row] and (each.curable or each.cause not in _KEPT_ROOM) for each in rulings):
                self.place(task, row, _CHOICE)
                self.wait_for(task, [placeholder])
                break
            self.restore(placeholder)
        else:
            self.assume_gone(placeholder := next(iter(spare)))
            if not self._place_anywhere(task, placeholder):
                self.restore(placeholder)
                session.retry_on(ANY_ROOM, Node)
                return
        del spare[placeholder]
        delete_pod(session, placeholder)

    def _drop_group(self, task: Task) -> None:
        role = task.member.role
        for placeholder in self.spare.pop(role):
            self.assume_gone(placeholder)
            delete_pod(self.session, placeholder)
            self.dropped[role] = placeholder
        note = f"gives up the placeholders of task group {role}: pod {task.pod.name} asks for more than its minResource"
        announce(self.session, self.app, "PlaceholderTooSmall", note, warning=True)

    def _place_anywhere(self, task: Task, placeholder: Task) -> bool:
        """It waits for the placeholders whose room, on its node or in its queue, it may have been given."""
        if self.try_place(task):
            return False
        assert task.node_usage and task.allocation
        self.session.put(replace(task.allocation, choice=replace(task.allocation.choice, by=_CHOICE.by)))
        beside = [each for each, row in self.gone.items() if row == task.node_usage.row]
        self.wait_for(task, list(dict.fromkeys((placeholder, *beside))))
        return True
