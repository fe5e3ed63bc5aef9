"""What actions and plugins share. It lasts as long as a leader does, so that no cycle starts from nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.attempts import Attempt, Condition, Retry
from pgsched.engine.framework.budget import Budget
from pgsched.engine.framework.fit import Fit
from pgsched.engine.framework.hooks import Hooks
from pgsched.engine.framework.journal import Journal
from pgsched.engine.framework.limits import Limits
from pgsched.engine.framework.pending_tasks import PendingTasks
from pgsched.engine.framework.registry import Registry
from pgsched.model.apps import App
from pgsched.model.cluster import Model, Topic
from pgsched.model.decisions import Stamp
from pgsched.model.plan import Plan
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

T = TypeVar("T")

FAILURE_RETRY_S = 15
_LOGGED_FAILURES = 10


class Session(Journal):
    def __init__(self, model: Model, registry: Registry) -> None:
        super().__init__(model)
        self.registry = registry
        self.now = 0.0
        self.stamp = Stamp(0, 0)
        self.plan = Plan(0)
        self.budget = Budget()
        self.hooks = Hooks()
        self.limits = Limits([kind(model) for kind in registry.limits])
        self.fit = Fit(model.nodes, self.hooks, self.budget)
        self.pending = model.index(PendingTasks)
        self.woken: dict[App, None] = {}
        """The apps that are to get another try. The scheduling queue takes them out."""
        self.attempts: dict[str, Attempt] = {}
        """The apps tried in this cycle. Those with pending tasks are still in want."""
        self.changed_apps: dict[str, App] = {}
        """Some may have lost their row, or never had one."""
        self.holding: dict[str, App] = {}
        """The apps that were given held allocations in this cycle."""
        self.dirty: dict[str, dict[str, Task]] = {}
        """The apps to advance, each with its tasks that changed."""
        self.app_alarms = Alarms[str]()
        self.task_alarms = Alarms[str]()
        self.status_alarms = Alarms[str]()
        self._retries: list[Retry] = []
        self._components: dict[object, Any] = {}
        self._cycle_alarm: float | None = None
        self._next_runs: dict[str, float] = {}

    def configure(self) -> None:
        """Start afresh with the configuration that the model holds."""
        self._components = {}
        self.pending.clear()
        self.hooks = self.registry.load(self.model.config.tiers, lambda kind, arguments: kind(self, arguments))
        self.fit = Fit(self.model.nodes, self.hooks, self.budget)
        for key in self.model.apps:
            self.touch(key)

    def component(self, kind: Callable[[Session], T]) -> T:
        """The one object of this class, built on first use. It lasts until the configuration changes."""
        if kind not in self._components:
            self._components[kind] = kind(self)
        found: T = self._components[kind]
        return found

    def begin(self, now: float, stamp: Stamp) -> None:
        self.now, self.stamp, self.plan = now, stamp, Plan(now)
        self._retries.clear()
        if self._cycle_alarm is not None and self._cycle_alarm <= now:
            self._cycle_alarm = None

    def finish(self, due_at: float | None) -> Plan:
        if self.model.failure:
            raise self.model.failure
        alarms = self.app_alarms, self.task_alarms, self.status_alarms
        times = due_at, self._cycle_alarm, *(each.next_time() for each in alarms)
        self.take().add_to(self.plan, self.model)
        self.plan.due_at = self.now if self.dirty else min((at for at in times if at is not None), default=None)
        return self.plan

    # When to advance an app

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

    def report_at(self, when: float, app_key: str) -> None:
        """Have an app among `changed_apps` when that cycle closes. Unlike an advance, this costs it no try."""
        self.status_alarms.at(app_key, when)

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

    # When to try an app again. These are for a hook that holds back the app that is being served.

    def retry_on(self, *topics: Topic) -> None:
        """What could change the answer."""
        self._retries.append(Retry(topics=set(topics)))

    def retry_at(self, when: float) -> None:
        """When the answer will change."""
        self._retries.append(Retry(at=when))

    def retry_within(self, run_s: float) -> None:
        """The answer would differ for an app that declared at most this run time."""
        self._retries.append(Retry(max_run_s=run_s))

    def poll_on(self, topic: Topic, when: Condition) -> None:
        """What is worth another search for victims, if the condition then holds. Polls share a fixed rate."""
        self._retries.append(Retry(polled={topic: when}))

    def poll_after(self, seconds: float) -> None:
        """For an answer that can change though no topic is signalled."""
        self._retries.append(Retry(poll_at=self.now + seconds))

    def wake(self, app: App) -> None:
        """Give an app another try."""
        self.woken[app] = None

    # Turns

    def attempt(self, app: App) -> Attempt:
        """This cycle's record of what holds the app back."""
        return self.attempts.get(app.key) or self.attempts.setdefault(app.key, Attempt(app))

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
        """Take one step for an app. If a plugin raises, the step is undone, and that app alone waits."""
        attempt, retries, spent = self.attempt(app), self._retries, self.budget.spent
        retries.clear()
        mark = self.mark()
        try:
            result = step(self, attempt)
        except Exception as error:
            self.roll_back(mark)
            self.stall(app, error)
            return None
        for retry in retries:
            attempt.retry.add(retry)
        self.budget.spent += 1
        attempt.steps += self.budget.spent - spent
        return result

    def guard(self, step: Callable[..., object], *arguments: object) -> bool:
        """Take a step that is no one app's. If a plugin raises, the step is undone and the cycle goes on."""
        mark = self.mark()
        try:
            step(*arguments)
        except Exception as error:
            self.roll_back(mark)
            self.blame(error)
            return False
        return True

    def stall(self, app: App, error: Exception) -> None:
        attempt = self.attempt(app)
        attempt.hold(self.blame(error))
        attempt.wants_room, attempt.again, attempt.retry.at = False, False, self.now + FAILURE_RETRY_S

    def blame(self, error: Exception) -> Wait:
        """Record a failure under the name of the innermost plugin that it passed through.

        Any other is the engine's own, and is raised: the model can then not be trusted, and its owner drops it.
        """
        culprit, names = None, {id(plugin): name for name, plugin in self.hooks.plugins.items()}
        trace = error.__traceback__
        while trace:
            culprit = names.get(id(trace.tb_frame.f_locals.get("self")), culprit)
            trace = trace.tb_next
        if culprit is None or self.model.failure:
            raise error
        if len(self.plan.failures) < _LOGGED_FAILURES:
            self.plan.failures.append((culprit, error))
        return Wait(Code.PLUGIN_FAILED, culprit, ascii(error)[:200])
