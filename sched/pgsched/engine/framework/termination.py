"""Deletes and fails pods."""

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S, release
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_app, move_task
from pgsched.model.apps import App
from pgsched.model.effects import DeletePod, FailPod
from pgsched.model.states import TASK_ENDED, AppEvent, TaskEvent, TaskState
from pgsched.model.tasks import Status, Task

REJECTED = "ApplicationRejected"


def fail_app(session: Session, app: App, reason: str, text: str) -> None:
    """Its unbound pods fail with this reason, and those that pgsched made are deleted. Its bound pods run on."""
    move_app(session, app, AppEvent.FAIL, failure=f"{reason}: {text}")


def _due(session: Session, task: Task) -> bool:
    """An effect that has expired unsent is made again, for as long as its pod is there."""
    assert task.row
    if task.pod.gone_by is not None:
        return False
    if task.row.retry_at is not None and task.row.retry_at > session.now:
        session.task_alarms.at(task.uid, task.row.retry_at)
        return False
    session.put(replace(task.row, retry_at=session.now + EFFECT_LIFE_S))
    session.task_alarms.at(task.uid, session.now + EFFECT_LIFE_S)
    return True


def delete_pod(session: Session, task: Task, note: str = "") -> None:
    """Delete a task's pod. It keeps its room until it has gone."""
    assert task.row
    if task.status is Status.HELD:
        release(session, task, "killed")
    if task.row.state is not TaskState.KILLING and task.row.state not in TASK_ENDED:
        move_task(session, task, TaskEvent.KILL, retry_at=None)
        session.changed_apps[task.app.key] = task.app
    if _due(session, task):
        session.emit(DeletePod(task.pod.ref, session.now + EFFECT_LIFE_S, note))


def fail_pod(session: Session, task: Task, failure: str) -> None:
    """Put an unbound pod in phase Failed, for a failure written `Reason: text`."""
    assert task.row
    if task.allocation:
        release(session, task, "withdrawn")
    if task.row.state not in TASK_ENDED:
        rejected = (TaskEvent.REJECT,) if failure.startswith(REJECTED) else ()
        move_task(session, task, *rejected, TaskEvent.FAIL, retry_at=None)
    if _due(session, task):
        reason, _, text = failure.partition(": ")
        session.emit(FailPod(task.pod.ref, session.now + EFFECT_LIFE_S, text, reason))
