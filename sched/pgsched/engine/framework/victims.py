"""Who may be evicted, and who is leaving anyway."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf

from pgsched.engine.framework.allocations import LEAVING_SLACK_S, is_unsent
from pgsched.engine.framework.hooks import NOMINATING
from pgsched.engine.framework.over_budget import runs_idle
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PreemptionRequest
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.multimap import Multimap
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.queues import Queue
from pgsched.model.tasks import STANDING, NodeUsage, QueueUsage, Status, Task


class Leaving(Index):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reasons: Counter[Task] = Counter()

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if usage.terminating:
            self._count(task, sign)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.status is Status.LEAVING:
            self._count(task, sign)

    def _count(self, task: Task, sign: int) -> None:
        self._reasons[task] += sign
        if not self._reasons[task]:
            del self._reasons[task]

    def tasks(self, now: float) -> list[Task]:
        """The pods of any scheduler whose room will soon be free."""
        return [task for task in self._reasons if task.node_usage and (task.pod.gone_by or inf) + LEAVING_SLACK_S > now]


class Running(Index):
    """Each queue's own tasks that are held or placed."""

    statuses = STANDING

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.by_queue = Multimap[Queue, Task, None]()

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.queue and sign > 0:
            self.by_queue.add(usage.queue, task, None)
        elif usage.queue:
            self.by_queue.remove(usage.queue, task)


class Owners(Index):
    """The pods that own others, as a Spark driver does."""

    kinds = (Pod,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.uids: Counter[str] = Counter()

    def record_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.owner_pods and not new.ended:
            self.uids.update(new.owner_pods)
        if old and old.owner_pods and not old.ended:
            for uid in old.owner_pods:
                self.uids[uid] -= 1
                if not self.uids[uid]:
                    del self.uids[uid]


def revocable(session: Session, task: Task) -> bool:
    """No binding can have been sent for it, so its room can be taken back without an eviction."""
    return not task.pod.node and (task.status is Status.HELD or is_unsent(session, task))


def evictable(task: Task) -> bool:
    """What no plugin can overrule."""
    group = task.app.group
    return not (task.member.preemptable is False or task.pod.daemon or (group and group.preemptable is False))


def divisible(model: Model, app: App) -> bool:
    return model.rules(app.row.dialect).reclaims_by_pod


def implies_group(model: Model, app: App) -> bool:
    return not (app.group or app.owner_gang) and model.rules(app.row.dialect).implies_groups


def is_last_choice(model: Model, task: Task) -> bool:
    member = task.member
    if member.last_choice is not None:
        return member.last_choice
    named = model.all(PriorityClass).get(member.priority_class)
    return named is not None and named.last_choice


def available_now(session: Session, tasks: Iterable[Task]) -> list[Task]:
    """Without those whose eviction was just refused, whose binding is on its way, or for which this cycle evicts."""
    available = []
    for task in tasks:
        if task.row and task.row.retry_at is not None and task.row.retry_at > session.now:
            session.retry_at(task.row.retry_at)
        elif task.pod.node or (revocable(session, task) and not _just_nominated(session, task)):
            available.append(task)
        else:
            session.poll_after(1)
    return available


def _just_nominated(session: Session, task: Task) -> bool:
    return bool(task.allocation and task.allocation.after and task.allocation.cycle_id == session.stamp.cycle_id)


def in_eviction_order(session: Session, tasks: Iterable[Task]) -> list[Task]:
    model = session.model
    return session.hooks.victims_in_order(
        tasks, lambda task: (bool(task.pod.node), not runs_idle(model, task), is_last_choice(model, task))
    )


def may_shed(session: Session, task: Task, rule: str) -> bool:
    """Whether a task may be evicted though nobody gains: it is surplus, and no plugin spares it."""
    app, row = task.app, task.row
    if not (task.status is Status.PLACED and task.pod.node and row and evictable(task)):
        return False
    if (app.needs(task) or task.uid in session.model.index(Owners).uids) and not divisible(session.model, app):
        return False
    preemptor = PreemptionRequest(rule, app, (task,), {})
    guards = session.hooks.guards("spares", rule)
    return (row.retry_at or 0) <= session.now and not any(guard.spares(preemptor, task) for guard in guards)


def takes_whole_gangs(session: Session, rule: str, dialect: str) -> bool:
    """Whether any gang may go whole. Where a configuration limits their size, the gang plugin spares the larger."""
    rules = session.model.rules(dialect)
    return rules.whole_gangs or rule in rules.whole_gangs_up_to or rule not in NOMINATING


def has_surplus(model: Model, app: App) -> bool:
    return app.surplus() > implies_group(model, app)


def is_too_large(model: Model, rule: str, app: App) -> bool:
    """Whether it is an intact gang that this rule may not take whole."""
    rules = model.rules(app.row.dialect)
    if rules.whole_gangs or rule not in rules.whole_gangs_up_to:
        return False
    return (app.floor or implies_group(model, app)) > rules.whole_gangs_up_to[rule] and app.lacks_room() is None


def without_whole_gangs(model: Model, tasks: Sequence[Task]) -> list[Task]:
    """Leaves out one member of each gang, since a gang goes whole only if all of it is offered."""
    kept = {task.app: task for task in reversed(tasks) if task.app.floor or implies_group(model, task.app)}
    return [task for task in tasks if kept.get(task.app) is not task]
