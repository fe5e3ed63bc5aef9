"""What if we placed these, and evicted those? Allocation, preemption and every other trial go through a Statement."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S, LEAVING_SLACK_S, allocation_for
from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.eviction import evict
from pgsched.engine.framework.journal import Savepoint
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import step_task, update_app
from pgsched.engine.plugin import Confinement
from pgsched.model.apps import App
from pgsched.model.decisions import Allocation, AssumedGone, Choice
from pgsched.model.effects import Bind, ReportWait, effect_key
from pgsched.model.states import TaskEvent
from pgsched.model.tasks import HELD, Task

_ALLOCATE = TaskEvent.ALLOCATE


class Statement(Savepoint):
    """Unless it is committed, the end of its `with` block leaves no trace of it."""

    __slots__ = ("gone", "placed", "session")

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.placed: list[Task] = []
        self.gone: dict[Task, int] = {}
        """The tasks that it assumes gone, each with the row of its node."""

    def try_place(self, task: Task, within: Confinement | None = None, pack: bool = False) -> Miss | None:
        """Give a pending task the best free room that its limits allow, or say why not."""
        session = self.session
        session.hooks.filter.turn_to(task)
        if miss := task_obstacle(session, task):
            return miss
        if wait := session.hooks.allocatable(task.app, task.shape.requests):
            return Miss(wait)
        found = session.fit.choose(task, within, pack)
        if isinstance(found, Miss):
            return found
        self.place(task, *found)
        return None

    def place(self, task: Task, row: int, choice: Choice) -> None:
        """Give a pending task this room, unchecked."""
        session = self.session
        node = session.model.nodes.names[row]
        if promise := session.hooks.promise(task, row):
            until = session.now + session.model.config.volume_timeout_s if promise.is_written_first else None
            session.put(allocation_for(session, task, node, choice, promise=promise, held_until=until))
        else:
            session.put(allocation_for(session, task, node, choice))
        self.placed.append(task)

    def unplace(self, task: Task) -> None:
        """Take back the latest placement."""
        self.placed.pop()
        with self.unannounced():
            self.session.drop(Allocation, task.uid)

    def assume_gone(self, task: Task) -> None:
        """Count a task against no node and no queue, until `restore` or the statement's end."""
        if task.node_usage:
            self.gone[task] = task.node_usage.row
            with self.unannounced():
                self.session.put(AssumedGone(task.uid))

    def restore(self, task: Task) -> None:
        if self.gone.pop(task, None) is not None:
            with self.unannounced():
                self.session.drop(AssumedGone, task.uid)

    def evict(self, victim: Task, rule: str, gainer: Task, whole_gang: bool) -> None:
        """It keeps its room until its pod has gone. Let the tasks that need that room `wait_for` it."""
        self.restore(victim)
        evict(self.session, victim, rule, gainer, whole_gang)

    def wait_for(self, task: Task, leaving: Sequence[Task]) -> None:
        """The room that a task was given is still taken by these, so it must not bind until they go."""
        allocation, now = task.allocation, self.session.now
        assert allocation
        if leaving:
            gone_by = max(other.pod.gone_by or now + EFFECT_LIFE_S + other.pod.grace_s for other in leaving)
            until = max(gone_by + LEAVING_SLACK_S, allocation.held_until or now)
            self.session.put(replace(allocation, held_until=until, after=tuple(other.uid for other in leaving)))

    def commit(self) -> None:
        """Make the placements final. None binds while the gang's minimum rests on one that is held."""
        for task in list(self.gone) if self.gone else ():
            self.restore(task)
        for app, tasks in groupby(self.placed, attrgetter("app")):
            self._bind_or_hold(app, tasks)
        self.session.plan.placed += len(self.placed)
        super().commit()

    @contextmanager
    def unannounced(self) -> Iterator[None]:
        """No room comes free by what is written here, so the signals that it raises go nowhere."""
        model = self.session.model
        signals, model.signals = model.signals, {}
        yield
        model.signals = signals
        self.session.budget.spent += 0.5

    def _bind_or_hold(self, app: App, tasks: Iterable[Task]) -> None:
        session = self.session
        gang_waits = app.counts[HELD] and app.lacks(*app.counting)
        for task in tasks:
            allocation = task.allocation
            assert allocation and task.row
            if task.row.wait:
                session.withdraw(effect_key(ReportWait, task.pod.ref))
            step_task(session, task.row, _ALLOCATE)
            if allocation.promise:
                session.hooks.notify("prepare", task)
            waits = gang_waits or (app.counts[HELD] and app.subgroup_lacks(task.member.role, *app.counting))
            if allocation.held_until is None and not waits:
                session.emit(Bind(task.pod.ref, allocation.node))
            else:
                session.holding[app.key] = app
                if allocation.held_until is None:
                    session.put(replace(allocation, held_until=session.now))
        if app.row.started_at is None or app.row.wait:
            update_app(session, app, started_at=app.row.started_at or session.now, wait=None)
        session.changed_apps[app.key] = app
