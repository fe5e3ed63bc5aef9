"""What actions and plugins share. It lasts as long as a leader does, so that no cycle starts from nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pgsched.engine.framework import registry
from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.fit import Fit
from pgsched.engine.framework.hooks import Hooks
from pgsched.engine.framework.journal import Journal
from pgsched.engine.framework.pending_tasks import PendingTasks
from pgsched.engine.queue.active import Agenda
from pgsched.engine.queue.unschedulable import Waitlist
from pgsched.model.apps import App
from pgsched.model.cluster import Model, Topic
from pgsched.model.decisions import Stamp
from pgsched.model.plan import Plan
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

T = TypeVar("T")

BATCH = 500
"""The turns that one action takes in one cycle, so that binding starts while a backlog is still being decided."""
FAILURE_RETRY_S = 15


class Session(Journal):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.now = 0.0
        self.stamp = Stamp(0, 0)
        self.plan = Plan(0)
        self.hooks = Hooks()
        self.fit = Fit(self)
        self.pending = model.index(PendingTasks)
        self.agenda = Agenda(self)
        """The admitted apps that are worth a try."""
        self.unadmitted: dict[str, App] = {}
        """The groups for the enqueue action to look at. It takes them out."""
        self.waitlist = Waitlist(self)
        self.attempts: dict[str, Attempt] = {}
        """The apps tried in this cycle. Those with pending tasks are still in want."""
        self.current: Attempt | None = None
        self.changed_apps: dict[str, App] = {}
        """Some may have lost their row, or never had one."""
        self.holding: dict[str, App] = {}
        """The apps that were given held allocations in this cycle."""
        self.dirty: dict[str, dict[str, Task]] = {}
        """The apps to advance, each with its tasks that changed."""
        self.app_alarms = Alarms[str]()
        self.task_alarms = Alarms[str]()
        self._cycle_alarm: float | None = None
        self._next_runs: dict[str, float] = {}

    def configure(self) -> None:
        """Start afresh with the configuration that the model holds."""
        self.fit, self.agenda, self.waitlist, self.unadmitted = Fit(self), Agenda(self), Waitlist(self), {}
        self.pending.clear()
        self.hooks = registry.load(self)
        for key in self.model.apps:
            self.touch(key)

    def begin(self, now: float, stamp: Stamp) -> None:
        self.now, self.stamp, self.plan = now, stamp, Plan(now)
        if self._cycle_alarm is not None and self._cycle_alarm <= now:
            self._cycle_alarm = None

    def finish(self) -> Plan:
        times = self._cycle_alarm, self.app_alarms.next_time(), self.task_alarms.next_time(), self.waitlist.next_time()
        busy = self.dirty or self.unadmitted or (self.agenda and "allocate" in self.model.config.actions)
        plan, written = self.plan, self.take()
        written.add_to(plan, self.model)
        plan.due_at = self.now if busy else min((at for at in times if at is not None), default=None)
        return plan

    def touch(self, app_key: str, task: Task | None = None) -> None:
        """Have an app advanced, in this cycle if it is not too late."""
        tasks = self.dirty.setdefault(app_key, {})
        if task:
            tasks[task.uid] = task

    def touch_all(self, app: App) -> None:
        self.dirty.setdefault(app.key, {}).update(app.tasks)

    def wake_at(self, when: float, app: App | None = None) -> None:
        """Run a cycle then, and advance the app in it. Only the earliest time is kept, so ask again each time."""
        if app:
            self.app_alarms.at(app.key, when)
        elif self._cycle_alarm is None or when < self._cycle_alarm:
            self._cycle_alarm = when

    def every(self, job: str, seconds: float) -> bool:
        """Whether it is time for a periodic job. Ask in every cycle, which keeps the cycles coming."""
        due = self._next_runs.get(job, self.now) <= self.now
        if due:
            self._next_runs[job] = self.now + seconds
        self.wake_at(self._next_runs[job])
        return due

    def revisit_on(self, topic: Topic, app: App) -> None:
        """Advance an app when a topic is next signalled. It lapses when the app advances for any reason."""
        self.app_alarms.on(app.key, topic)

    def retry_on(self, *topics: Topic) -> None:
        """From a hook that holds back the app at hand: what could change the answer."""
        if self.current:
            self.current.topics.update(topics)

    def retry_at(self, when: float) -> None:
        """From a hook that holds back the app at hand: when the answer will change."""
        if self.current:
            self.current.retry_at = min(self.current.retry_at, when)

    def wake(self, app: App) -> None:
        """Give an app another try."""
        self.waitlist.remove(app)
        if not app.exists or app.queue is None:
            self.agenda.remove(app)
            self.unadmitted.pop(app.key, None)
        elif app.row.needs_group and app.row.admitted_at is None and "enqueue" in self.model.config.actions:
            self.agenda.remove(app)
            self.unadmitted[app.key] = app
        elif app.pending:
            self.agenda.add(app)
        else:
            self.agenda.remove(app)

    def attempt(self, app: App) -> Attempt:
        """This cycle's record of what holds the app back."""
        return self.attempts.get(app.key) or self.attempts.setdefault(app.key, Attempt(app))

    def wanting(self) -> list[Attempt]:
        """The attempts that have left pending tasks, for a reason that room or quota could remove."""
        return [each for each in self.attempts.values() if each.wants_room and each.app.pending]

    def in_order(self, apps: Iterable[App]) -> Iterator[App]:
        """By queue and job order, which may shift as they are served."""
        agenda = Agenda(self)
        for app in apps:
            agenda.add(app)
        while next_app := agenda.pop():
            yield next_app

    def priority(self, app: App) -> int:
        """Its group's or, without one, that of the best task that it has yet to try."""
        if app.row.needs_group or not app.pending:
            return app.row.priority
        if len(app.pending) == 1:
            return next(iter(app.pending.values())).priority
        attempt = self.attempts.get(app.key)
        if attempt and attempt.cursor and attempt.cursor.head:
            return attempt.cursor.head.priority
        return max(self.pending.of(app).priorities)

    def serve(self, app: App, step: Callable[[Session, Attempt], T]) -> T | None:
        """Take one step for an app. If it raises, it is undone, and that app alone waits."""
        attempt = self.current = self.attempt(app)
        mark = self.mark()
        try:
            return step(self, attempt)
        except Exception as error:
            self.undo(mark)
            self.stall(app, error)
            return None
        finally:
            self.current = self.fit.confinement = None
            self.fit.packing = False

    def stall(self, app: App, error: Exception) -> None:
        attempt = self.attempt(app)
        attempt.hold(self.blame(error))
        attempt.wants_room, attempt.again, attempt.retry_at = False, False, self.now + FAILURE_RETRY_S

    def guard(self, step: Callable[..., object], *arguments: object) -> bool:
        """Take a step that is no one app's. If it raises, it is undone and the cycle goes on."""
        mark = self.mark()
        try:
            step(*arguments)
        except Exception as error:
            self.undo(mark)
            self.blame(error)
            return False
        return True

    def blame(self, error: Exception) -> Wait:
        """Record a failure under the name of the innermost plugin that it passed through."""
        culprit, names = "pgsched", {id(plugin): name for name, plugin in self.hooks.plugins.items()}
        trace = error.__traceback__
        while trace:
            culprit = names.get(id(trace.tb_frame.f_locals.get("self")), culprit)
            trace = trace.tb_next
        if len(self.plan.failures) < 10:
            self.plan.failures.append((culprit, error))
        return Wait(Code.PLUGIN_FAILED, culprit, ascii(error)[:200])
