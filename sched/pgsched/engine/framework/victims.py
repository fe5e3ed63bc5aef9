"""Who may be evicted, and who is leaving anyway."""

from __future__ import annotations

from collections import Counter
from math import inf
from typing import TYPE_CHECKING

from pgsched.engine.framework.allocations import LEAVING_SLACK_S, is_unsent
from pgsched.engine.framework.hooks import NOMINATING
from pgsched.engine.plugin import PreemptionRequest
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.pods import Pod
from pgsched.model.tasks import NodeUsage, QueueUsage, Status, Task

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session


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
    """Under YuniKorn's laws a gang, or a pod that owns others, is no shield against another queue's guarantee."""
    return model.rules(app.row.dialect).reclaim == "laws"


def implies_group(model: Model, app: App) -> bool:
    """Volcano's controller puts pods that name no group in one with a minimum of 1, and Volcano's rules go by that."""
    rules = model.rules(app.row.dialect)
    return rules.placement == "object" and not (rules.whole_gangs or app.group)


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
    """Without the gang plugin's vote Volcano would break a gang. pgsched takes it whole or not at all."""
    hook = NOMINATING.get(rule)
    guarded = hook is None or any(each.name == "gang" for tier in session.hooks.tiers[hook] for each in tier)
    return session.model.rules(dialect).whole_gangs or not guarded
