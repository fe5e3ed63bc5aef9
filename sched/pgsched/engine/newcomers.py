"""Keeps the first rows of a backlog out of the plans, so that each is stored once, when its pod has had its turn.

The model has those rows at once, so the order is that of the whole backlog. They decide nothing, and follow from the
pods alone: a new leader that finds none makes them again.
"""

from itertools import islice

from pgsched.engine.framework.journal import Written
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, TaskRow
from pgsched.model.history import Arrival, Entry, Transitions
from pgsched.model.tasks import PENDING

BACKLOG = 500
"""With fewer new tasks than this, a plan goes whole."""
PATIENCE_S = 20
_RELEASED_PER_PLAN = 5000


class Newcomers:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._tasks: dict[str, list[Entry]] = {}
        self._apps: dict[str, list[Entry]] = {}
        """By the key of each row that is held back: its history."""
        self._since = 0.0

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def sift(self, written: Written, now: float, busy: bool) -> None:
        """Add to a cycle's writes what it has made due, and take from them what can wait while the engine is `busy`."""
        if not self._tasks:
            self._since = now
            if busy and len(written.before[TaskRow]) > BACKLOG:
                self._hold_back(written)
        elif busy and now < self._since + PATIENCE_S:
            self._release(written, [])
            self._hold_back(written)
        else:
            self._release(written, list(islice(self._tasks, _RELEASED_PER_PLAN)))

    def _release(self, written: Written, overdue: list[str]) -> None:
        """A row that was written again goes with its history, and a task's with that of its app."""
        tasks, apps, rows = written.before[TaskRow], written.before[AppRow], self.model.all(TaskRow)
        earlier: list[Entry] = []
        uids = [*overdue, *tasks]
        # A task that has ended, or joined another app, may have been the last that kept its app's row here.
        keys = [row.app for row in (*map(rows.get, uids), *tasks.values()) if type(row) is TaskRow]
        for held, before, candidates in ((self._apps, apps, [*apps, *keys]), (self._tasks, tasks, uids)):
            for key in candidates:
                if key in held:
                    earlier += held.pop(key)
                    before[key] = None
        written.history[:0] = earlier

    def _hold_back(self, written: Written) -> None:
        model, tasks, apps = self.model, written.before[TaskRow], written.before[AppRow]
        by_task: dict[str, list[Entry]] = {}
        waiting, needed = [], set()
        for uid, old in tasks.items():
            if (task := model.tasks.get(uid)) and (row := task.row):
                if old is None and row.wait is None and task.status is PENDING:
                    by_task[uid] = []
                    waiting.append(task.app)
                else:
                    needed.add(row.app)
        if not by_task:
            return
        by_app: dict[str, list[Entry]] = {}
        for app in waiting:
            if app.key in apps and apps[app.key] is None and app.key not in needed:
                del apps[app.key]
                self._apps[app.key] = by_app[app.row.uid] = []
        rest: list[Entry] = []
        for entry in written.history:
            if type(entry) is Transitions:
                (by_task if entry.of == "task" else by_app).get(entry.uid, rest).append(entry)
            else:
                (by_task.get(entry.pod.key, rest) if type(entry) is Arrival else rest).append(entry)
        for uid in by_task:
            del tasks[uid]
        self._tasks |= by_task
        written.history = rest
