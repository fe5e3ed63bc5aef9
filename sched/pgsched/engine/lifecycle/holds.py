"""Allocations that have their room and may not bind yet: for victims, for volumes, or for the rest of their gang."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial

from msgspec.structs import replace

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.engine.framework.transitions import move_task
from pgsched.engine.framework.waits import tell
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.drains import Drain
from pgsched.model.effects import Bind, ReportWait, effect_key
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import Code, Wait

_PROMPT_S = 10
"""How long a hold that should be over in a moment goes unreported."""


def settle_holds(session: Session, app: App) -> None:
    """Bind the app's held tasks that are ready, release those that never will be, and say why the others wait."""
    waits: dict[Task, Wait | None] = {}
    taken = cache(partial(_taken, session.model))
    held = [task for task in app.tasks.values() if task.status is Status.HELD]
    for task in sorted(held, key=lambda task: task.pod.name):  # A restart loads them in another order.
        assert task.allocation and task.allocation.held_until is not None
        wait = _obstacle(session, task)
        if wait and task.allocation.held_until <= session.now:
            release(session, task, "refused" if wait.code is Code.BIND_REFUSED else "expired")
            taken.cache_clear()
        elif not _still_fits(session, task, wait is None, taken):
            release(session, task, "superseded")
            taken.cache_clear()
        else:
            waits[task] = wait
    is_broken = app.lacks_room()
    for task in [task for task in waits if is_broken or not app.may_place(task.member.role)]:
        release(session, task, "withdrawn")
        del waits[task]
    ready = app.by_role(*app.counting) + Counter(task.member.role for task, wait in waits.items() if wait is None)
    is_complete, unready = not app.sets.lacks(ready), app.sets.partial(ready)
    for task, wait in waits.items():
        allocation = task.allocation
        assert allocation and allocation.held_until is not None and task.row
        may_bind = wait is None and is_complete and app.sets.subgroup_of.get(task.member.role) not in unready
        step = session.hooks.bind(task, allocation.node) if may_bind else wait
        if isinstance(step, Bind):
            if task.row.wait:
                session.withdraw(effect_key(ReportWait, task.pod.ref))
            move_task(session, task)
            session.put(replace(allocation, held_until=None, after=()))
            session.emit(step)
            continue
        session.revisit_on((Node, allocation.node), app)
        session.revisit_on(Drain, app)
        if wait:
            session.wake_at(allocation.held_until, app)
        is_prompt = allocation.promise and allocation.promise.is_prompt and not allocation.after
        if is_prompt and session.now < allocation.decided_at + _PROMPT_S:
            session.wake_at(allocation.decided_at + _PROMPT_S, app)
        elif not (wait and wait.code is Code.VICTIMS_LEAVING and _awaits_only_our_own(session, task)):
            tell(session, task, step or Wait(Code.GANG_HELD, allocation.node))


def _awaited(model: Model, task: Task) -> list[Task]:
    """The pods that must leave before a held task binds, and are still on a node."""
    assert task.allocation
    return [other for uid in task.allocation.after if (other := model.tasks.get(uid)) and other.node_usage]


def _awaits_only_our_own(session: Session, task: Task) -> bool:
    """Pods that pgsched made for the same app go at once, so the task has nothing to report."""
    awaited = _awaited(session.model, task)
    return all(other.uid in task.app.tasks and other.pod.member and other.member.synthetic for other in awaited)


def _obstacle(session: Session, task: Task) -> Wait | None:
    assert task.allocation and task.row
    if task.row.wait and task.row.wait.code is Code.BIND_REFUSED:
        return task.row.wait
    if awaited := _awaited(session.model, task):
        for other in awaited:
            session.revisit_on((Pod, other.uid), task.app)
        return Wait(Code.VICTIMS_LEAVING, task.allocation.node)
    return session.hooks.bind_ready(task)


def _still_fits(session: Session, task: Task, ready: bool, taken: Callable[[int], Counter[str]]) -> bool:
    """Other schedulers do not know of a hold, and a node can change under it."""
    model, usage = session.model, task.node_usage
    assert usage
    row, node = usage.row, model.nodes.facts[usage.row]
    if node is None or not session.fit.allowed(task.shape)[row]:
        return False
    maintenance = session.component(Maintenance)
    if maintenance.drains and maintenance.closed_within(maintenance.length_s(task))[row]:
        return False
    if not ready:
        return not any(other.status is Status.PLACED for other in _awaited(model, task))
    if any(taken(row)[name] > node.allocatable.get(name, 0) for name in task.shape.requests):
        return False
    with Statement(session) as statement:
        statement.assume_gone(task)
        return not any(ruling.conflict and ruling.excluded[row] for ruling in session.hooks.predicate(task))


def _taken(model: Model, row: int) -> Counter[str]:
    """What is leaving a node may be promised to held tasks. They wait for it, so their part is not taken yet."""
    taken = Counter(model.nodes.exact_used[row])
    for task in model.nodes.tasks[row].values():
        if task.status is Status.HELD and _awaited(model, task):
            taken.subtract(task.shape.requests)
    return taken
