"""The life of an app, from its first pod or its group to its place in history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pgsched.engine.framework.allocations import settle_holds
from pgsched.engine.framework.transitions import app_id, move_app, step_app, update_app
from pgsched.engine.lifecycle import runs, tasks
from pgsched.engine.queue_tree import assignment as placement
from pgsched.engine.queue_tree import sync as tree
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.groups import Group, QueueObject
from pgsched.model.history import AppEnd
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.queue_specs import RECOVERY
from pgsched.model.states import APP_ACTIVE, APP_ENDING, APP_UNDECIDED, AppEvent, AppState
from pgsched.model.tasks import HELD, PLACED, Status, Task
from pgsched.model.waits import Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

REJECTED = "ApplicationRejected"

_bearing = attrgetter("state", "wait", "queue")
"""The parts of an app's row that all its tasks follow."""
_LAST_EVENTS = {
    AppState.REJECTED: (AppEvent.FAIL,),
    AppState.FAILING: (AppEvent.FAIL,),
    AppState.KILLING: (AppEvent.KILLED,),
    AppState.FAILED: (),
    AppState.KILLED: (),
}
_NEW, _SUBMIT, _ACCEPT, _RUN = AppState.NEW, AppEvent.SUBMIT, AppEvent.ACCEPT, AppEvent.RUN


def advance(session: Session, key: str, changed: Iterable[Task]) -> None:
    """Bring an app's rows up to date with its group and these tasks, and give it another try."""
    app = session.model.apps.get(key)
    live = []
    for task in changed:
        if not tasks.is_live(task):
            tasks.end(session, task)
        elif task.app is app:
            live.append(task)
    session.app_alarms.cancel(key)
    if app is None:
        return
    session.changed_apps[key] = app
    if not (live or app.live):
        if not app.exists and not _awaits_pods(app):
            return
        if app.exists and _retire_if_over(session, app):
            session.wake(app)
            return
    before = app.row if app.exists else None
    _follow(session, app)
    row, counts = app.row, app.counts
    if len(live) < len(app.tasks) and not (before and _bearing(before) == _bearing(row)):
        live = list(_live(app))
    for task in live:
        tasks.follow(session, task)
    if app.group:
        runs.follow(session, app, live)
    if counts[PLACED] and app.row.started_at is None:
        update_app(session, app, started_at=session.now, admitted_at=app.row.admitted_at or session.now)
    for call in session.hooks.all["advance"]:
        call(app)
    if counts[HELD]:
        settle_holds(session, app)
    if app.row.wait and app.queue and app.row.admitted_at is not None and not app.pending:
        update_app(session, app, wait=None)
    if not (live or app.live):
        _retire_if_over(session, app)
    session.wake(app)


def admit(session: Session, app: App) -> None:
    """Let a group's pods be placed."""
    update_app(session, app, admitted_at=session.now, wait=None)
    session.hooks.notify("job_enqueued", app)
    session.attempts.pop(app.key, None)
    session.waitlist.passed(app)
    session.wake(app)


def obstacle(session: Session, app: App) -> Wait | None:
    """Why nothing of an app that has a queue may be admitted or placed."""
    row, group = app.row, app.group
    if why := session.model.rules(row.dialect).on_hold:
        return Wait(Code.CONFIG_MISSING, detail=why)
    if row.needs_group and group is None:
        return Wait(Code.GROUP_MISSING, row.id)
    if group and group.invalid:
        return Wait(Code.INVALID, detail=group.invalid)
    if group and group.unsupported:
        return Wait(Code.UNSUPPORTED, group.unsupported)
    return session.hooks.job_valid(app)


def fail(session: Session, app: App, reason: str, text: str) -> None:
    """Its unbound pods fail with this reason, and its placeholders are deleted. Its bound pods run on."""
    move_app(session, app, AppEvent.FAIL, failure=f"{reason}: {text}")


def kill(session: Session, app: App, by: str) -> None:
    failure = f"Killed: by {by or 'request'}"
    if app.row.state not in APP_ENDING:
        move_app(session, app, AppEvent.KILL, failure=failure)
    for task in [task for task in _live(app) if task.row]:
        tasks.delete(session, task, "" if task.member.placeholder else failure)


def _live(app: App) -> Iterator[Task]:
    return filter(tasks.is_live, app.tasks.values())


def _awaits_pods(app: App) -> bool:
    """Whether this is a group of ours that has yet to run, or to finish."""
    group = app.group
    if group is None or app.count(Status.FOREIGN) or group.status.phase == "Completed":
        return False
    return app.count(Status.SUCCEEDED) < max(group.min_member, 1)


def _follow(session: Session, app: App) -> None:
    if not app.exists:
        _seek_queue(session, app, _describe(session.model, app), first=True)
        return
    row, group = app.row, app.group
    if row.state in APP_UNDECIDED:
        fresh = _describe(session.model, app) if group or app.live else row
        _seek_queue(session, app, replace(fresh, uid=row.uid, state=row.state, started_at=row.started_at))
        return
    if row.state in APP_ENDING and app.live and all(map(tasks.outlives_app, _live(app))):
        _start_anew(session, app)
        return
    if row.needs_group and not group and app.live and not app.allocated:
        if not any(task.member.needs_group for task in _live(app)):  # Only namesakes.
            _start_anew(session, app)
        return
    if row.idle_since is not None and app.live:
        fresh = _describe(session.model, app)
        elsewhere = fresh.asked_queue and (fresh.asked_queue, fresh.user) != (row.asked_queue, row.user)
        if fresh.gang or fresh.wait or elsewhere:  # A new run under the old id.
            _start_anew(session, app)
            return
        update_app(session, app, idle_since=None)
    if group and row.queue == RECOVERY:  # Its pods were seen before it was.
        recovery, found = app.queue, placement.place(session, row, recovering=True)
        if recovery and found != RECOVERY:
            update_app(session, app, queue=found, asked_queue=group.queue, created_at=group.created_at)
            tree.sweep(session, recovery)
            row = app.row
    if group:
        priority = _group_priority(session.model, group)
        if priority != row.priority:
            update_app(session, app, priority=priority)
        # It was moved to another queue, deleted and made again, or has outlasted an app that had its name.
        if (
            (group.queue, group.created_at, True) != (row.asked_queue, row.created_at, row.needs_group)
            and not app.allocated
            and row.state in APP_ACTIVE
        ):
            _start_anew(session, app)


def _start_anew(session: Session, app: App) -> None:
    _retire(session, app)
    _seek_queue(session, app, _describe(session.model, app), first=True)


def _describe(model: Model, app: App) -> AppRow:
    """An app's group says what it is. Without one, its oldest pod does."""
    if group := app.group:
        return AppRow(
            app.key, group.uid, group.namespace, app_id(app.key), group.dialect, _NEW, group.created_at,
            asked_queue=group.queue, priority=_group_priority(model, group), needs_group=True,
        )  # fmt: skip
    return _described_by(model, app, next(_live(app)) if len(app.tasks) == 1 else min(_live(app), key=_seniority))


def _described_by(model: Model, app: App, first: Task) -> AppRow:
    pod, member = first.pod, first.member
    gang = member.gang if model.config.placeholders else None
    invalid = gang and not pod.node and (gang.invalid or member.invalid)
    wait = Wait(Code.INVALID, detail=invalid) if invalid else None
    if member.set_aside:  # Its user and queue may be incomplete, so no placement rule may judge it.
        wait = Wait(Code.SET_ASIDE, detail=member.set_aside)
    return AppRow(
        app.key, pod.key, pod.namespace, app_id(app.key), member.dialect, _NEW, pod.created_at,
        asked_queue=member.queue, user=member.user, user_groups=member.user_groups, priority=pod.priority,
        originator=pod.ref, needs_group=member.needs_group, gang=gang if gang and gang.groups else None,
        wait=wait,
    )  # fmt: skip


def _seniority(task: Task) -> tuple[object, ...]:
    """Times are in whole seconds, so among pods of one second the one that declares a gang or has no owner leads."""
    pod, member = task.pod, task.member
    yields = bool(member.set_aside) and not member.gang
    return member.placeholder, yields, pod.created_at, not member.gang, bool(pod.owner_pods), pod.name


def _group_priority(model: Model, group: Group) -> int:
    classes = model.all(PriorityClass)
    if named := classes.get(group.priority_class):
        return named.value
    return min((each.value for each in classes.values() if each.is_default), default=0)


def _seek_queue(session: Session, app: App, row: AppRow, first: bool = False) -> None:
    recovering = bool(app.allocated)
    events = [AppEvent.RECOVER if recovering else _SUBMIT] if first else []
    answer = placement.place(session, row, recovering=True) if recovering else _queue_for(session, row)
    remade = [] if isinstance(answer, str) or recovering else [task for task in _live(app) if task.member.remade]
    if remade and not app.group:
        # A rollout keeps the old pod until the new one runs, so a corrected template must be able to speak for the app.
        latest = _described_by(session.model, app, max(remade, key=_seniority))
        if latest.uid != row.uid and isinstance(found := _queue_for(session, latest), str):
            row, answer = replace(latest, uid=row.uid, state=row.state), found
    if isinstance(answer, str):
        events += (_ACCEPT,) if row.gang else (_ACCEPT, _RUN)
        was_admitted = app.group and app.group.status.phase in ("Inqueue", "Running", "Unknown")
        admitted_at = session.now if recovering or was_admitted or not row.needs_group else None
        step_app(session, replace(row, queue=answer, wait=None, admitted_at=admitted_at), *events)
    elif (
        answer.code is Code.QUEUE_REFUSED
        and session.model.rules(row.dialect).fail_refused
        and not (recovering or remade)
    ):
        failure = f"{REJECTED}: {answer.detail}"
        step_app(session, replace(row, wait=answer, failure=failure), *events, AppEvent.REJECT, AppEvent.FAIL)
    else:
        step_app(session, replace(row, wait=answer), *events)
        for topic in (QueueRow, QueueObject, (Namespace, row.namespace)):
            session.revisit_on(topic, app)


def _queue_for(session: Session, row: AppRow) -> str | Wait:
    mark = session.mark()
    answer = row.wait or placement.place(session, row, recovering=False)
    if isinstance(answer, str) and (refusal := session.hooks.job_acceptable(row, session.model.queues[answer])):
        # To make a queue and remove it again would count as a change, and wake this very app in every cycle.
        session.undo(mark)
        return refusal
    return answer


def _retire_if_over(session: Session, app: App) -> bool:
    """For an app without a live task."""
    row = app.row
    if row.state in APP_ACTIVE or row.state in APP_UNDECIDED:
        if _awaits_pods(app):
            return False
        linger_s = 0 if row.needs_group else session.model.rules(row.dialect).linger_s
        if linger_s and row.state is AppState.RUNNING:
            if row.idle_since is None:
                update_app(session, app, idle_since=session.now)
            assert app.row.idle_since is not None
            if app.row.idle_since + linger_s > session.now:
                session.wake_at(app.row.idle_since + linger_s, app)
                return False
    _retire(session, app)
    return True


def _retire(session: Session, app: App) -> None:
    queue = app.queue
    step_app(session, app.row, *_LAST_EVENTS.get(app.row.state, (AppEvent.COMPLETE,)))
    session.log(AppEnd(app.row, app.group))
    session.drop(AppRow, app.key)
    session.app_alarms.cancel(app.key)
    if queue:
        tree.sweep(session, queue)
