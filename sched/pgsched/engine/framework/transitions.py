"""Changes the rows of apps and tasks, by their state machines and with their history."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.decisions import AppRow, TaskRow
from pgsched.model.history import AppWaitEnd, Transitions, WaitEnd
from pgsched.model.states import APP_ACTIVE, APP_UNDECIDED, AppEvent, TaskEvent, app_path, task_path
from pgsched.model.tasks import Task


def app_id(app_key: str) -> str:
    return app_key.partition("/")[2]


def update_app(session: Session, app: App, **changes: Any) -> None:
    _put_app(session, replace(app.row, **changes))
    session.changed_apps[app.key] = app


def move_app(session: Session, app: App, *events: AppEvent, **changes: Any) -> None:
    """Its tasks follow when the app next advances."""
    before = app.row.state
    step_app(session, replace(app.row, **changes), *events)
    session.changed_apps[app.key] = app
    if app.row.state is not before:
        session.touch_all(app)


def step_app(session: Session, row: AppRow, *events: AppEvent) -> None:
    states = app_path(row.state, events)
    if events:
        session.log(Transitions("app", row.uid, row.namespace, row.id, row.id, states, events))
    _put_app(session, replace(row, state=states[-1]))


def follow_wait(session: Session, app: App) -> None:
    """A group's own wait is recorded while it has no pods, so their coming ends a period and their going begins one."""
    if (app.row.wait_since is None) == _waits_without_pods(app, app.row):
        update_app(session, app)


def _waits_without_pods(app: App, row: AppRow) -> bool:
    return bool(row.wait and app.group and not app.live) and (row.state in APP_ACTIVE or row.state in APP_UNDECIDED)


def _put_app(session: Session, row: AppRow) -> None:
    app = session.model.apps[row.key]
    if not (row.wait or row.wait_since is not None or (app.exists and app.row.wait_since is not None)):
        session.put(row)
        return
    old, waits = app.row if app.exists else None, _waits_without_pods(app, row)
    since = old.wait_since if old else None
    if old and old.wait and since is not None and not (waits and row.wait and row.wait.gist == old.wait.gist):
        if since < session.now:
            session.log(AppWaitEnd(old.uid, old.namespace, old.id, old.queue, old.wait, since))
        since = None
    if waits and since is None:
        since = session.now
    session.put(row if row.wait_since == since else replace(row, wait_since=since))


def move_task(session: Session, task: Task, *events: TaskEvent, **changes: Any) -> None:
    assert task.row
    step_task(session, replace(task.row, **changes) if changes else task.row, *events)


def step_task(session: Session, row: TaskRow, *events: TaskEvent) -> None:
    """Ends the task's wait, with events or without."""
    states = task_path(row.state, events)
    if events:
        session.log(Transitions("task", row.key, row.namespace, row.name, app_id(row.app), states, events))
    if row.wait:
        end_wait(session, row)
        row = replace(row, wait=None, wait_since=None, wait_seen_at=None)
    session.put(replace(row, state=states[-1]))


def end_wait(session: Session, row: TaskRow) -> None:
    assert row.wait and row.wait_since is not None
    app = session.model.apps.get(row.app)
    queue = app.queue.path if app and app.queue else ""
    session.log(WaitEnd(row.key, row.namespace, row.name, app_id(row.app), queue, row.wait, row.wait_since))
