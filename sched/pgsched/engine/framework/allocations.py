"""From a choice of node to a binding: allocations are made, held if they must wait, and bound or released."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pgsched.engine.framework.transitions import move_task, step_task, update_app
from pgsched.engine.framework.waits import tell
from pgsched.model.apps import App
from pgsched.model.decisions import Allocation, Choice
from pgsched.model.effects import Bind, ReportWait, effect_key
from pgsched.model.history import Release
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.states import TaskEvent, TaskState
from pgsched.model.tasks import HELD, Status, Task
from pgsched.model.waits import Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

EFFECT_LIFE_S = 60
"""How long an eviction or a deletion may take to be sent."""
LEAVING_SLACK_S = 30
"""A pod that is still there this long after its grace period is taken to be stuck."""
_ALLOCATE = TaskEvent.ALLOCATE


def allocation_for(session: Session, task: Task, node: str, choice: Choice, **more: Any) -> Allocation:
    pod, app, stamp = task.pod, task.app.row, session.stamp
    return Allocation(
        task.uid, pod.namespace, pod.name, app.id, app.queue, node, pod.requests, session.now, stamp.cycle_id,
        stamp.epoch, choice, app.user, session.model.config.version, **more,
    )  # fmt: skip


def place(session: Session, task: Task, row: int, choice: Choice) -> None:
    """Give a pending task room. Follow with `commit`, or undo it."""
    node = session.model.nodes.names[row]
    if promise := session.hooks.promise(task, row):
        until = session.now + session.model.config.volume_timeout_s if promise.volumes else None
        session.put(allocation_for(session, task, node, choice, promise=promise, held_until=until))
    else:
        session.put(allocation_for(session, task, node, choice))


def wait_for(session: Session, task: Task, leaving: Sequence[Task]) -> None:
    """Before `commit`: the room that a task was given is still taken by these, so it must not bind until they go."""
    allocation, now = task.allocation, session.now
    assert allocation
    if leaving:
        gone_by = max(other.pod.gone_by or now + EFFECT_LIFE_S + other.pod.grace_s for other in leaving)
        until = max(gone_by + LEAVING_SLACK_S, allocation.held_until or now)
        session.put(replace(allocation, held_until=until, after=tuple(other.uid for other in leaving)))


def commit(session: Session, app: App, tasks: Sequence[Task]) -> None:
    """Make placements final. None binds while the gang's minimum rests on one that is held."""
    gang_waits = app.counts[HELD] and app.lacks(*app.counting)
    for task in tasks:
        allocation = task.allocation
        assert allocation and task.row
        if task.row.wait:
            session.withdraw(effect_key(ReportWait, task.pod.ref))
        step_task(session, task.row, _ALLOCATE)
        if allocation.promise:
            session.hooks.notify("prepare", task)
        if allocation.held_until is None and not gang_waits:
            session.emit(Bind(task.pod.ref, allocation.node))
        else:
            session.holding[app.key] = app
            if allocation.held_until is None:
                session.put(replace(allocation, held_until=session.now))
    if app.row.started_at is None or app.row.wait:
        update_app(session, app, started_at=app.row.started_at or session.now, wait=None)
    session.changed_apps[app.key] = app
    session.plan.placed += len(tasks)


def is_unsent(session: Session, task: Task) -> bool:
    """Whether this very cycle made its binding."""
    return session.emitted(_bind_key(task))


def _bind_key(task: Task) -> str:
    """Its pod may have gone, and a UID is all that a key needs."""
    return effect_key(Bind, Ref("Pod", "", "", task.uid))


def release(session: Session, task: Task, reason: str) -> None:
    """End an allocation. A pod that is still there and unbound goes back to waiting for a node."""
    allocation = task.allocation
    assert allocation
    if is_unsent(session, task):
        session.plan.placed -= 1
    else:
        session.log(Release(allocation, reason))
    if allocation.bound_at is None and allocation.held_until is None:
        session.withdraw(_bind_key(task))
    session.drop(Allocation, task.uid)
    if task.row and task.exists and not (task.pod.node or task.pod.ended):
        if task.row.state in (TaskState.ALLOCATED, TaskState.BOUND, TaskState.EVICTING):
            move_task(session, task, TaskEvent.DEALLOCATE)
        session.touch(task.row.app, task)


def settle_holds(session: Session, app: App) -> None:
    """Bind the app's held tasks that are ready, release those that never will be, and say why the others wait."""
    waits: dict[Task, Wait | None] = {}
    for task in [task for task in app.tasks.values() if task.status is Status.HELD]:
        assert task.allocation and task.allocation.held_until is not None
        wait = _obstacle(session, task)
        if wait and task.allocation.held_until <= session.now:
            release(session, task, "refused" if wait.code is Code.BIND_REFUSED else "expired")
        elif not _still_fits(session, task, ready=wait is None):
            release(session, task, "superseded")
        else:
            waits[task] = wait
    if app.lacks_room():
        for task in waits:
            release(session, task, "withdrawn")
        return
    ready = [task for task, wait in waits.items() if wait is None]
    complete = all(
        app.count(*app.counting, role=role) + sum(role in ("", task.member.role) for task in ready) >= need
        for role, need in (("", app.minimum), *app.minimum_by_role.items())
    )
    for task, wait in waits.items():
        allocation = task.allocation
        assert allocation and allocation.held_until is not None and task.row
        if wait is None and complete:
            if task.row.wait:
                session.withdraw(effect_key(ReportWait, task.pod.ref))
            move_task(session, task)
            session.put(replace(allocation, held_until=None, after=()))
            session.emit(Bind(task.pod.ref, allocation.node))
            continue
        session.revisit_on((Node, allocation.node), app)
        if wait:
            session.wake_at(allocation.held_until, app)
        # A pod that takes over a placeholder's room is bound within moments, and has nothing to report.
        if allocation.choice.by != "placeholder" or (wait and wait.code is not Code.VICTIMS_LEAVING):
            tell(session, task, wait or Wait(Code.GANG_HELD, allocation.node))


def _obstacle(session: Session, task: Task) -> Wait | None:
    assert task.allocation and task.row
    if task.row.wait and task.row.wait.code is Code.BIND_REFUSED:
        return task.row.wait
    tasks = session.model.tasks
    if staying := [uid for uid in task.allocation.after if uid in tasks and tasks[uid].node_usage]:
        for uid in staying:
            session.revisit_on((Pod, uid), task.app)
        return Wait(Code.VICTIMS_LEAVING, task.allocation.node)
    return session.hooks.bind_ready(task)


def _still_fits(session: Session, task: Task, ready: bool) -> bool:
    """Other schedulers do not know of a hold, and a node can change under it."""
    model, usage = session.model, task.node_usage
    assert usage and task.allocation
    nodes, row, node = model.nodes, usage.row, model.nodes.facts[usage.row]
    if node is None or not session.fit.allowed(task.shape)[row]:
        return False
    if not ready:
        return not any(uid in model.tasks and model.tasks[uid].status is Status.PLACED for uid in task.allocation.after)
    # What is leaving may be promised to other held tasks. They wait for it, so their part is not taken yet.
    unready = [
        other.shape.requests
        for other in nodes.tasks[row].values()
        if other.status is Status.HELD and other.allocation
        if any(uid in model.tasks and model.tasks[uid].node_usage for uid in other.allocation.after)
    ]
    used = nodes.exact_used[row]
    for name in task.shape.requests:
        if used[name] - sum(requests.get(name, 0) for requests in unready) > node.allocatable.get(name, 0):
            return False
    signals = len(model.signals)
    model.lift(task, True)
    try:
        return not any(ruling.conflict and ruling.excluded[row] for ruling in session.hooks.predicate(task))
    finally:
        model.lift(task, False)
        model.unsignal(signals)
