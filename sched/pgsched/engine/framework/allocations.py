"""The making and the end of an allocation."""

from __future__ import annotations

from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_task
from pgsched.model.decisions import Allocation, Choice
from pgsched.model.effects import Bind, effect_key
from pgsched.model.history import Release
from pgsched.model.records import Ref
from pgsched.model.states import TaskEvent, TaskState
from pgsched.model.tasks import Task

EFFECT_LIFE_S = 60
"""How long an eviction or a deletion may take to be sent."""
LEAVING_SLACK_S = 30
"""A pod that is still there this long after its grace period is taken to be stuck."""


def allocation_for(session: Session, task: Task, node: str, choice: Choice, **more: Any) -> Allocation:
    pod, app, stamp = task.pod, task.app.row, session.stamp
    return Allocation(
        task.uid, pod.namespace, pod.name, app.id, app.queue, node, pod.requests, session.now, stamp.cycle_id,
        stamp.epoch, choice, app.user, session.model.config.version, **more,
    )  # fmt: skip


def is_unsent(session: Session, task: Task) -> bool:
    """Whether this very cycle made its binding."""
    return session.emitted(_bind_key(task))


def _bind_key(task: Task) -> str:
    """Its pod may have gone, and a UID is all that a key needs."""
    return effect_key(Bind, Ref("Pod", "", "", task.uid))


def release(session: Session, task: Task, reason: str, ended_at: float | None = None, estimated: bool = False) -> None:
    """End an allocation. A pod that is still there and unbound goes back to waiting for a node."""
    allocation = task.allocation
    assert allocation
    if is_unsent(session, task):
        session.plan.placed -= 1
    else:
        session.log(Release(allocation, reason, ended_at, estimated))
    if allocation.bound_at is None and allocation.held_until is None:
        session.withdraw(_bind_key(task))
    session.drop(Allocation, task.uid)
    if task.row and task.exists and not (task.pod.node or task.pod.ended):
        if task.row.state in (TaskState.ALLOCATED, TaskState.BOUND, TaskState.EVICTING):
            move_task(session, task, TaskEvent.DEALLOCATE)
        session.touch(task.row.app, task)
