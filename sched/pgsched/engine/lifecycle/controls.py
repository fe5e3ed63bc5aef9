"""Keeps an app's pods in step with what commands have done to it.

A held pod's task is Pending, as before its app was accepted. So it is no part of any demand, line or reservation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.owners import known
from pgsched.engine.framework.replacements import has_grown, shortfall
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_task, update_app
from pgsched.engine.framework.waits import tell
from pgsched.model.apps import App
from pgsched.model.controls import Controls, KilledOwner, owner_ids
from pgsched.model.decisions import TAKEN_OVER
from pgsched.model.owners import GangOwner
from pgsched.model.states import APP_ENDING, AppState, TaskEvent, TaskState
from pgsched.model.tasks import HELD, PLACED, Task

_MOST_OWNERS = 32


def staying(app: App) -> Iterator[Task]:
    """Its own pods that have neither ended nor been deleted."""
    live = (task for task in app.tasks.values() if task.is_live)
    return (task for task in live if task.pod.gone_by is None and not task.member.synthetic)


def change(session: Session, app: App, **changes: Any) -> None:
    """Its tasks follow when it next advances."""
    uids = [app.group.uid if app.group else "", _uid(session, app, app.row.gang_owner)]
    uids += [*app.row.jobs.values(), *(task.pod.controller for task in staying(app))]
    owners = tuple(filter(None, dict.fromkeys(uids)))[:_MOST_OWNERS]
    controls = replace(app.row.controls or Controls(), owners=owners, **changes)
    update_app(session, app, controls=None if controls == Controls(owners) else controls)
    session.touch_all(app)


def _uid(session: Session, app: App, wanted: GangOwner | None) -> str:
    owner = wanted and known(session.model, app.row.namespace, wanted)
    return owner.uid if owner else ""


def follow_kills(session: Session, app: App, changed: Sequence[Task]) -> None:
    """An app is held while it has pods of a killed owner."""
    killed, controls = session.model.all(KilledOwner), app.row.controls
    before = controls.kill if controls else None
    if before or (killed and app.row.state not in APP_ENDING):
        pods = (task.pod for task in (staying(app) if before else changed))
        owner = next((killed[key] for pod in pods if not pod.gone_by for key in owner_ids(pod) if key in killed), None)
        if owner and owner.app != app.key:
            session.put(replace(owner, app=app.key))
        if (order := owner and owner.order) != before:
            change(session, app, kill=order)


def is_namesake(session: Session, app: App, controls: Controls) -> bool:
    """An app's row can outlast its pods, and so come to stand for others that only have its id.

    Ask before its new tasks get their rows.
    """
    if app.group and app.group.uid in controls.owners:
        return False
    has_pods = False
    for task in staying(app):
        if task.row or {task.pod.controller, _uid(session, app, task.member.owner)}.intersection(controls.owners):
            return False
        has_pods = True
    return has_pods or bool(app.group)


def follow_hold(session: Session, app: App, changed: Sequence[Task]) -> None:
    """For an app whose tasks have rows."""
    wait = app.row.controls and app.row.controls.wait
    if not wait or app.row.state in APP_ENDING or not is_held(app):
        return
    hands_over = _has_placeholders_to_hand_over(app)
    started = bool(app.floor and app.counts[PLACED]) and not has_grown(app)
    tasks = list(staying(app)) if app.floor else [task for task in changed if task.pod.gone_by is None]
    for task in tasks:
        if task.status is HELD and not ((started and app.needs(task)) or (hands_over and _has_taken_over(task))):
            release(session, task, "withdrawn")
    waiting = [task for task in tasks if task.row and task.row.state in (TaskState.PENDING, TaskState.SCHEDULING)]
    spared = _heirs(session, app, waiting) if hands_over else set()
    if started:
        spared |= _replacements(session, app, [task for task in waiting if task not in spared])
    for task in waiting:
        assert task.row
        if task not in spared:
            if task.row.state is TaskState.SCHEDULING:
                move_task(session, task, TaskEvent.HOLD)
            tell(session, task, wait)
        elif task.row.state is TaskState.PENDING and app.row.state is AppState.RUNNING:
            move_task(session, task, TaskEvent.SUBMIT)


def is_held(app: App) -> bool:
    """Whether its pods are to wait for `follow_hold`."""
    controls = app.row.controls
    ends_reserving = app.row.state is not AppState.RUNNING and _has_placeholders_to_hand_over(app)
    return bool(controls and controls.wait) and not ends_reserving


def _has_placeholders_to_hand_over(app: App) -> bool:
    """Such a gang has started: its room is taken already, and not only promised."""
    has_room = app.allocated if app.row.state is AppState.RUNNING else app.counts[PLACED]
    return bool(app.row.gang and app.row.deadline is not None and has_room)


def _has_taken_over(task: Task) -> bool:
    return task.allocation is not None and task.allocation.choice.by == TAKEN_OVER


def _heirs(session: Session, app: App, waiting: list[Task]) -> set[Task]:
    """One for each placeholder that still holds room."""
    spare = Counter(task.member.role for task in app.tasks.values() if task.status is PLACED and task.member.synthetic)
    chosen = set[Task]()
    for task in _ranked(session, app, waiting):
        if spare[task.member.role]:
            spare[task.member.role] -= 1
            chosen.add(task)
    return chosen


def _ranked(session: Session, app: App, waiting: list[Task]) -> list[Task]:
    return sorted(waiting, key=lambda task: (task.uid not in app.pending, session.hooks.task_key(task)))


def _replacements(session: Session, app: App, waiting: list[Task]) -> set[Task]:
    """As few as make a started gang whole again."""
    lacking, chosen = Counter(shortfall(app)), set[Task]()
    ranked = _ranked(session, app, waiting)
    for name in list(lacking):
        for task in ranked:
            sets = {"", task.member.role, *app.sets_of(task.member.role)}
            if lacking[name] > 0 and name in sets and task not in chosen:
                chosen.add(task)
                lacking.subtract(sets)
    return chosen
