"""The engine's one entry: model, configuration and time in, plan out."""

from collections.abc import Iterable
from itertools import islice

from pgsched.engine import requests
from pgsched.engine.framework import waits
from pgsched.engine.framework.owners import Lookups
from pgsched.engine.framework.registry import Registry
from pgsched.engine.framework.session import FAILURE_RETRY_S, Session
from pgsched.engine.lifecycle import apps, outcomes, reconcile
from pgsched.engine.lifecycle.holds import settle_holds
from pgsched.engine.limits.budgets import Accounts
from pgsched.engine.placement.progress import Searches
from pgsched.engine.preemption.idle import ForBudget
from pgsched.engine.preemption.search import preempt
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.queue_tree.sync import sync_queues
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Allocation, AppRow, AssumedGone, Stamp, TaskRow
from pgsched.model.effects import Notice
from pgsched.model.plan import Plan
from pgsched.model.records import Record
from pgsched.model.requests import Request
from pgsched.model.tasks import Task

_TASKS_PER_CYCLE = 5000
"""How many changed pods one cycle takes in. Nothing is placed until all have been, since any may come first."""
_OWN_KINDS: frozenset[type[Record]] = frozenset({AppRow, TaskRow, Allocation, AssumedGone})


class Engine:
    """Make a new one for each term as leader, and whenever the model is replaced."""

    def __init__(self, model: Model, registry: Registry) -> None:
        self.model = model
        self.session = Session(model, registry)
        self._configured: Config | None = None

    @property
    def queue(self) -> SchedulingQueue:
        return self.session.component(SchedulingQueue)

    def cycle(self, now: float, stamp: Stamp, config: Config | None = None, notices: Iterable[Notice] = ()) -> Plan:
        """The plan's changes are already in the model. If this raises, or the plan is not committed, drop both."""
        session = self.session
        session.begin(now, stamp)
        for notice in notices:
            session.emit(notice)
        self._take_in(config)
        rung = self._ring(0)
        if self._advance() and self._obey():
            outcomes.forget_late_verdicts(session)
            rung = self._ring(rung)
            self._schedule()
        self._ring(rung)
        return session.finish(self.queue.next_time())

    def _take_in(self, config: Config | None) -> None:
        model, session, first = self.model, self.session, self._configured is None
        if config is not None and config != model.all(Config).get(ACTIVE):
            session.put(config)
        if model.config is not self._configured and model.config != self._configured:
            session.configure()
        self._configured = model.config
        if first:
            reconcile.take_over(session)
        reconcile.take_in(session)
        for observe in session.registry.observers:
            observe(session)
        sync_queues(session)

    def _ring(self, since: int) -> int:
        """Wake whatever waits for the time that has come, for a topic, or for a row written `since`."""
        model, session = self.model, self.session
        session.component(Accounts).follow()
        for kind, key in session.written(_OWN_KINDS, since):
            model.signal(kind)
            model.signal((kind, key))
        topics, model.signals = model.signals, {}
        for key in session.app_alarms.ringing(session.now, topics):
            session.touch(key)
        for uid in session.task_alarms.ringing(session.now, ()):
            if (task := model.tasks.get(uid)) and task.row:
                session.touch(task.row.app, task)
        self.queue.unschedulable.ring(topics)
        return session.writes

    def _advance(self) -> bool:
        """Returns whether all that changed has been taken in."""
        session, dirty, budget = self.session, self.session.dirty, _TASKS_PER_CYCLE
        while dirty:
            for key in list(islice(dirty, budget)):
                changed = dirty.pop(key)
                budget -= len(changed) or 1
                mark = session.mark()
                try:
                    apps.advance(session, key, changed.values())
                except Exception as error:
                    session.roll_back(mark)
                    self._stall(key, changed, error)
                if budget <= 0:
                    return not dirty
        return True

    def _obey(self) -> bool:
        """Returns whether all that the requests changed has been taken in."""
        for request in requests.waiting(self.session):
            self._carry_out(request)
            if not self._advance():
                return False
        return True

    def _carry_out(self, request: Request) -> None:
        requests.carry_out(self.session, request)

    def _stall(self, key: str, changed: dict[str, Task], error: Exception) -> None:
        """Keep the app's rows in step without the plugins, so that its pods still count and can say why they wait."""
        session = self.session
        wait = session.blame(error)
        app, tasks = self.model.apps.get(key), self.model.tasks
        # A task whose pod has gone was forgotten with its rows, and the undo has made a new one.
        uids = changed | app.tasks if app else changed
        known = [tasks[uid] for uid in uids if uid in tasks]
        session.guard(lambda: apps.advance(session, key, known, tell_plugins=False))
        session.dirty.pop(key, None)
        if app := self.model.apps.get(key):
            session.wake_at(session.now + FAILURE_RETRY_S, app)
            self.queue.remove(app)
            if app.exists:
                session.attempt(app).hold(wait)

    def _schedule(self) -> None:
        session, queue = self.session, self.queue
        for call in session.hooks.all["open"]:
            session.guard(call)
        session.guard(queue.unschedulable.poll)
        queue.sort_in()
        queue.active.refresh()
        queue.unadmitted.refresh()
        for name in self.model.config.actions:
            if action := session.registry.actions.get(name):
                for rule in getattr(action, "RULES", ()):
                    preempt(session, rule(session))
                if hasattr(action, "run"):
                    action.run(session)
            if name == "allocate":  # No configuration turns this off, and it comes before any other eviction.
                preempt(session, ForBudget(session))
        self._conclude()
        reconcile.call_off_needless(session)
        session.component(Lookups).close()
        for key in session.status_alarms.ringing(session.now, ()):
            if app := self.model.apps.get(key):
                session.changed_apps[key] = app
        for call in session.hooks.all["close"]:
            session.guard(call)
        session.attempts, session.holding, session.changed_apps = {}, {}, {}

    def _conclude(self) -> None:
        session, queue = self.session, self.queue
        for app in session.holding.values():
            session.guard(settle_holds, session, app)
        for attempt in list(session.attempts.values()):
            app = attempt.app
            held_back = app.pending and (attempt.cursors or attempt.again or app.row.wait or app not in queue)
            if app.exists and (attempt.wait or held_back):
                session.guard(queue.conclude, attempt)
            session.pending.trim(app)
        queue.unschedulable.close(queue.__contains__)
        session.component(Searches).keep_only(queue.__contains__)
        session.guard(waits.use_headroom, session)
