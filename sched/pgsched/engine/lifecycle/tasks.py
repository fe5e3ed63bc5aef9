"""The life of a task: keeps its rows in step with its pod and its app."""

from __future__ import annotations

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S, LEAVING_SLACK_S, release
from pgsched.engine.framework.eviction import reprieve
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.termination import delete_pod, fail_pod
from pgsched.engine.framework.transitions import move_task, step_task
from pgsched.engine.framework.waits import tell
from pgsched.engine.lifecycle import controls, occupancy
from pgsched.model.decisions import TaskRow
from pgsched.model.effects import Notice, Refusal
from pgsched.model.history import Arrival
from pgsched.model.states import APP_ENDING, TASK_ENDED, TASK_UNPLACED, AppState, TaskEvent, TaskState
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import Code, Wait

_FAILING = frozenset({AppState.REJECTED, AppState.FAILING, AppState.FAILED})
_DYING = frozenset({AppState.KILLING, AppState.KILLED})
_DOOMED = TASK_ENDED | {TaskState.KILLING}
_MOST_BACKOFF_S = 300
_NEW, _ALLOCATED, _EVICTING, _KILLING = TaskState.NEW, TaskState.ALLOCATED, TaskState.EVICTING, TaskState.KILLING
_RUNNING, _INIT_AND_SUBMIT, _BIND = AppState.RUNNING, (TaskEvent.INIT, TaskEvent.SUBMIT), TaskEvent.BIND


def outlives_app(task: Task) -> bool:
    """Whether a live task is to wait for the next app of that id. To end it would only bring another in its place."""
    return task.member.remade and not (task.pod.node or task.allocation or (task.row and task.row.state in _DOOMED))


def end(session: Session, task: Task) -> None:
    """Its pod has ended or gone, so its rows go to history."""
    state = task.row.state if task.row else None
    occupancy.end(session, task, "killed" if state is _KILLING else "")
    if task.row:
        if state not in TASK_ENDED:
            move_task(session, task, TaskEvent.KILLED if state is _KILLING else TaskEvent.COMPLETE)
        session.drop(TaskRow, task.uid)
    session.task_alarms.cancel(task.uid)


def follow(session: Session, task: Task) -> None:
    """For a live task whose app has a row."""
    pod, app, row = task.pod, task.app, task.row
    if row is None:
        row = TaskRow(task.uid, pod.namespace, pod.name, app.key, _NEW, pod.created_at)
        session.log(Arrival(pod))
        if warnings := task.member.warnings:
            session.emit(Notice(pod.ref, "InvalidField", "; ".join(warnings), warning=True))
    elif row.app != app.key:
        session.put(row := replace(row, app=app.key))
    if pod.node:
        _follow_bound(session, task, row)
    else:
        if (held := task.allocation) and (held.bound_at is not None or (held.held_until is not None and pod.gone_by)):
            release(session, task, "withdrawn")
        if task.allocation is None:
            _follow_unplaced(session, task, task.row or row)
    if task.row is None:
        session.put(row)
    assert task.row
    state = app.row.state
    if state in APP_ENDING and outlives_app(task):
        tell(session, task, Wait(Code.APP_ENDING, app.row.id))
    elif task.row.state is _KILLING or state in _DYING or (state in _FAILING and task.member.synthetic):
        delete_pod(session, task, "" if task.member.synthetic else app.row.failure)
    elif state in _FAILING and not pod.node and task.status is not Status.PLACED:
        fail_pod(session, task, app.row.failure)


def _follow_bound(session: Session, task: Task, row: TaskRow) -> None:
    occupancy.follow(session, task)
    if row.state is _ALLOCATED:
        step_task(session, replace(row, refusals=0, retry_at=None) if row.refusals else row, _BIND)
    elif row.state in TASK_UNPLACED:
        step_task(session, row, TaskEvent.RECOVER)
    elif row.state is _EVICTING and task.pod.gone_by is None:
        assert task.allocation
        overdue = (task.allocation.evicted_at or 0) + EFFECT_LIFE_S + LEAVING_SLACK_S
        if overdue <= session.now:
            reprieve(session, task, "the eviction could not be sent in time")
        else:
            session.task_alarms.at(task.uid, overdue)


def _follow_unplaced(session: Session, task: Task, row: TaskRow) -> None:
    pod, app = task.pod, task.app.row
    is_held = app.controls is not None and controls.is_held(task.app)
    its_turn = app.state is _RUNNING and not (task.member.synthetic or is_held)
    if row.state is _NEW and not pod.gated:
        step_task(session, row, *(_INIT_AND_SUBMIT if its_turn else (TaskEvent.INIT,)))
    elif its_turn and row.state is TaskState.PENDING:
        step_task(session, row, TaskEvent.SUBMIT)
    elif task.row is None:
        session.put(row)
    assert task.row
    if task.row.state is _NEW:
        tell(session, task, Wait(Code.GATED))
    elif is_held or app.queue:
        return
    elif app.wait and not (app.state in APP_ENDING or pod.gone_by) and task.row.state in TASK_UNPLACED:
        tell(session, task, app.wait)


def binding_refused(session: Session, task: Task, refusal: Refusal) -> None:
    """The first time it is placed again at once. After that it backs off, and a gang that has begun keeps its room."""
    allocation = task.allocation
    if not (task.row and allocation and task.is_live) or task.pod.node or allocation.held_until is not None:
        return
    app, refusals = task.app, task.row.refusals
    retry_at = session.now + (min(2.0 ** min(refusals - 1, 16), _MOST_BACKOFF_S) if refusals else 0)
    if refusals and app.minimum and app.count(Status.PLACED) > 1 and app.needs(task):
        session.put(replace(allocation, held_until=retry_at))
        session.touch(app.key, task)
    else:
        release(session, task, "refused")
    if task.status in (Status.PENDING, Status.HELD):
        session.put(replace(task.row, refusals=refusals + 1, retry_at=retry_at))
        tell(session, task, Wait(Code.BIND_REFUSED, allocation.node, refusal.answer))
