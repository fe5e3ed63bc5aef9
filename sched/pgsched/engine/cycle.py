"""The engine's one entry: model, configuration and time in, plan out."""

from collections.abc import Iterable
from itertools import islice

from pgsched.engine.framework import registry
from pgsched.engine.framework import waits as reports
from pgsched.engine.framework.allocations import settle_holds
from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.journal import Mark
from pgsched.engine.framework.session import FAILURE_RETRY_S, Session
from pgsched.engine.lifecycle import apps, reconcile
from pgsched.engine.queue_tree import sync as tree
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Allocation, AppRow, Stamp, TaskRow
from pgsched.model.effects import Notice
from pgsched.model.plan import Plan
from pgsched.model.records import Record
from pgsched.model.tasks import Task

_TASKS_PER_CYCLE = 5000
"""How many changed pods one cycle takes in. Nothing is placed until all have been, since any may come first."""
_OWN_KINDS: frozenset[type[Record]] = frozenset({AppRow, TaskRow, Allocation})


class Engine:
    """Make a new one for each term as leader, and whenever the model is replaced."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.session = Session(model)
        self._configured: Config | None = None

    def cycle(self, now: float, stamp: Stamp, config: Config | None = None, notices: Iterable[Notice] = ()) -> Plan:
        """The plan's changes are already in the model. If it is not committed, both are of no further use."""
        model, session = self.model, self.session
        session.begin(now, stamp)
        start = session.mark()
        if config is not None and config != model.all(Config).get(ACTIVE):
            session.put(config)
        for notice in notices:
            session.emit(notice)
        first = self._configured is None
        if model.config is not self._configured and model.config != self._configured:
            session.configure()
        self._configured = model.config
        if first:
            reconcile.take_over(session)
        reconcile.take_in(session)
        before_sync = session.mark()
        tree.sync(session)
        for kind, key in session.written(before_sync):
            if kind is AppRow:
                session.touch_all(model.apps[key])
        start = self._ring(start)
        if self._advance():
            start = self._ring(start)
            self._schedule()
        self._ring(start)
        return session.finish()

    def _ring(self, since: Mark) -> Mark:
        """Wake whatever waits for the time that has come, or for a topic that has been signalled."""
        model, session = self.model, self.session
        for kind, key in session.written(since, but=_OWN_KINDS):
            model.signal(kind)
            model.signal((kind, key))
        topics, model.signals = model.signals, {}
        for key in session.app_alarms.ringing(session.now, topics):
            session.touch(key)
        for uid in session.task_alarms.ringing(session.now, ()):
            if (task := model.tasks.get(uid)) and task.row:
                session.touch(task.row.app, task)
        session.waitlist.ring(topics)
        return session.mark()

    def _advance(self) -> bool:
        """Returns whether all that changed has been taken in."""
        session, dirty, budget = self.session, self.session.dirty, _TASKS_PER_CYCLE
        while dirty:
            for key in list(islice(dirty, budget)):
                changed, mark = dirty.pop(key), session.mark()
                budget -= len(changed) or 1
                try:
                    apps.advance(session, key, changed.values())
                except Exception as error:
                    session.undo(mark)
                    self._stall(key, changed, error)
                if budget <= 0:
                    return not dirty
        return True

    def _stall(self, key: str, changed: dict[str, Task], error: Exception) -> None:
        """Keep the app's rows in step without the plugins, so that its pods still count and can say why they wait."""
        session = self.session
        wait = session.blame(error)
        calls, session.hooks.all["advance"] = session.hooks.all["advance"], []
        app, tasks = self.model.apps.get(key), self.model.tasks
        # A task whose pod has gone was forgotten with its rows, and the undo has made a new one.
        uids = changed | app.tasks if app else changed
        session.guard(apps.advance, session, key, [tasks[uid] for uid in uids if uid in tasks])
        session.hooks.all["advance"] = calls
        session.dirty.pop(key, None)
        if app := self.model.apps.get(key):
            session.wake_at(session.now + FAILURE_RETRY_S, app)
            session.agenda.remove(app)
            session.unadmitted.pop(key, None)
            if app.exists:
                session.attempt(app).hold(wait)

    def _schedule(self) -> None:
        session = self.session
        for call in session.hooks.all["open"]:
            session.guard(call)
        session.agenda.reorder()
        actions = registry.actions()
        for name in self.model.config.actions:
            if name in actions:
                actions[name](session)
        for app in session.holding.values():
            session.guard(settle_holds, session, app)
        for attempt in list(session.attempts.values()):
            app = attempt.app
            held_back = attempt.wait or attempt.cursors or attempt.again or app.row.wait or app not in session.agenda
            if app.exists and (attempt.wait or (app.pending and held_back)):
                session.guard(self._conclude, attempt)
            session.pending.trim(app)
        session.waitlist.close()
        session.guard(reports.use_headroom, session)
        for call in session.hooks.all["close"]:
            session.guard(call)
        session.attempts, session.holding, session.changed_apps = {}, {}, {}

    def _conclude(self, attempt: Attempt) -> None:
        session, app = self.session, attempt.app
        reports.report(session, attempt)
        if attempt.again:
            session.wake(app)
        elif app not in session.agenda and app.key not in session.unadmitted:
            session.waitlist.park(attempt)
