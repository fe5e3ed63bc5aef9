"""Moves an app that has a queue to another, and follows a change of the queue that its waiting pods name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_task, update_app
from pgsched.engine.lifecycle.controls import staying
from pgsched.engine.queue_tree.assignment import NO_CHOICE, assign_queue, passed_over
from pgsched.engine.queue_tree.sync import sweep
from pgsched.model.apps import App
from pgsched.model.controls import IgnoredQueue
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.effects import Notice
from pgsched.model.groups import DEFAULT_QUEUE, QueueObject
from pgsched.model.objects import Namespace
from pgsched.model.states import APP_ACTIVE
from pgsched.model.tasks import HELD, LEAVING, PLACED, Task
from pgsched.model.waits import Code, Wait

_REFUSALS = {Code.QUEUE_MISSING: "there is no such queue", Code.QUEUE_CLOSED: "that queue is not open"}


def queue_for(session: Session, row: AppRow) -> str | Wait:
    mark = session.mark()
    answer = row.wait or assign_queue(session, row, recovering=False)
    if isinstance(answer, str) and (refusal := session.hooks.job_acceptable(row, session.model.queues[answer])):
        # To make a queue and remove it again would count as a change, and wake this very app in every cycle.
        session.roll_back(mark)
        return refusal
    return answer


def revisit_on_queues(session: Session, app: App) -> None:
    for topic in (QueueRow, QueueObject, (Namespace, app.row.namespace)):
        session.revisit_on(topic, app)


def in_words(refusal: Wait) -> str:
    return refusal.detail or _REFUSALS.get(refusal.code, "that queue does not take it")


def requeue(session: Session, app: App, path: str, **changes: Any) -> None:
    """For an app with no pod on a node. It keeps its age, and a group must be admitted again."""
    old = app.queue
    for task in list(app.tasks.values()):
        if task.status is HELD:
            release(session, task, "withdrawn")
        if task.row and task.row.wait:
            move_task(session, task)  # So far it has waited in the old queue.
    admitted_at = None if app.row.needs_group else app.row.admitted_at
    update_app(session, app, wait=None, controls=app.row.controls and app.row.controls.without("top"))
    update_app(session, app, queue=path, admitted_at=admitted_at, **changes)
    session.touch_all(app)
    if old:
        sweep(session, old)


def follow(session: Session, app: App, changed: Sequence[Task]) -> None:
    """For an app whose tasks have rows."""
    row, before = app.row, app.row.ignored_queue
    if row.state not in APP_ACTIVE:
        return
    earlier = app.tasks.get(before.pod_uid) if before else None
    task = _first_to_name_another(app, (earlier, *changed) if earlier else changed)
    ignored = None
    if app.group and app.group.queue != row.asked_queue:  # It would have been described again if it could move.
        ignored = IgnoredQueue(app.group.queue or DEFAULT_QUEUE, _obstacle(app))
        task = next((each for each in staying(app) if not each.pod.node), None)
    elif task and (why := _obstacle(app) or _go_where_asked(session, app, task)) and _named(task):
        ignored = IgnoredQueue(_named(task), why, task.uid)
    if ignored != before:
        update_app(session, app, ignored_queue=ignored)
        if ignored and task and not (before and (before.name, before.why) == (ignored.name, ignored.why)):
            note = f"App {row.id} stays in queue {row.queue}, and does not go to {ignored.name}: {ignored.why}"
            session.emit(Notice(task.pod.ref, "QueueNotChanged", note, warning=True))


def _first_to_name_another(app: App, tasks: Sequence[Task]) -> Task | None:
    asked, label = app.row.asked_queue, app.row.labelled_queue
    for task in tasks:
        differs = task.is_live and (task.member.queue != asked or task.member.labelled_queue != label)
        if differs and _is_a_change(app.row, task):
            return task
    return None


def _is_a_change(row: AppRow, task: Task) -> bool:
    """To name none is a change only for the pod that named the app's: an executor need not repeat its driver's."""
    member = task.member
    if member.synthetic or member.set_aside or task.pod.node or task.pod.gone_by is not None:
        return False
    if (name := _named(task)) not in NO_CHOICE:
        is_known = name in (row.asked_queue, row.labelled_queue)
        return not (is_known or f".{row.queue}".endswith(f".{name}"))
    is_first = row.originator is not None and row.originator.uid == task.uid
    return is_first and not row.needs_group and member.queue != row.asked_queue


def _named(task: Task) -> str:
    """A label that the app has taken up leaves the dialect's own mark as the one that may have changed."""
    label = task.member.labelled_queue
    return label if label and label != task.app.row.labelled_queue else task.member.queue


def _obstacle(app: App) -> str:
    if app.row.is_moved:
        return "an administrator has moved the app"
    if app.count(PLACED, LEAVING) or (app.group and app.allocated):
        return "the app has pods on nodes, and all of an app is in one queue"
    return ""


def _go_where_asked(session: Session, app: App, task: Task) -> str:
    """Returns why it does not."""
    asked = task.member.queue
    if _named(task) != asked:
        return "only the label of the app's first pod counts"
    if app.row.needs_group:
        return "its PodGroup decides the queue"
    if any(each.member.queue != asked for each in staying(app)):
        return "the app's other pods do not all name it"
    row = replace(app.row, asked_queue=asked, wait=None)
    answer = queue_for(session, row)
    if isinstance(answer, Wait):
        revisit_on_queues(session, app)
        return in_words(answer)
    if why := passed_over(session, replace(row, queue=answer)):
        if answer != row.queue:
            sweep(session, session.model.queues[answer])
        return why
    if answer == row.queue:
        update_app(session, app, asked_queue=asked, passed_over="")
    else:
        requeue(session, app, answer, asked_queue=asked, passed_over="")
        session.emit(Notice(task.pod.ref, "QueueChanged", f"App {row.id} went from queue {row.queue} to {answer}"))
    return ""
