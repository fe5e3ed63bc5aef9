"""The life of an app, from its first pod or its group to its place in history."""

from __future__ import annotations

from collections.abc import Collection
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from pgsched.engine.framework.obstacles import app_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.termination import REJECTED, delete_pod
from pgsched.engine.framework.transitions import follow_wait, move_app, step_app, update_app
from pgsched.engine.lifecycle import (
    controls,
    outcomes,
    owner_gangs,
    queue_changes,
    replacements,
    runs,
    subgroups,
    tasks,
)
from pgsched.engine.lifecycle.description import describe, described_by, group_priority, live_tasks, seniority
from pgsched.engine.lifecycle.holds import settle_holds
from pgsched.engine.lifecycle.queue_changes import queue_for
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.queue_tree.assignment import assign_queue, passed_over
from pgsched.engine.queue_tree.labels import is_owner_unseen, labelled_queue, owner_keys, was_made_by_owner
from pgsched.engine.queue_tree.sync import sweep
from pgsched.model.apps import App
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.history import AppEnd
from pgsched.model.owners import Owner
from pgsched.model.states import APP_ACTIVE, APP_ENDING, APP_UNDECIDED, AppEvent, AppState
from pgsched.model.tasks import HELD, PLACED, Status, Task
from pgsched.model.waits import Code

_bearing = attrgetter("state", "wait", "queue")
"""The parts of an app's row that all its tasks follow."""
_request = attrgetter("asked_queue", "labelled_queue", "user")
"""The parts that decide its queue."""
_PAST = (
    "uid",
    "state",
    "started_at",
    "owners",
    "jobs",
    "job_verdicts",
    "ends",
    "controls",
    "gang_owner",
    "owner_gang",
    "owner_gone_at",
    "verdict",
)
"""The parts that stay when it is described again."""
_LAST_EVENTS = {
    AppState.REJECTED: (AppEvent.FAIL,),
    AppState.FAILING: (AppEvent.FAIL,),
    AppState.KILLING: (AppEvent.KILLED,),
    AppState.FAILED: (),
    AppState.KILLED: (),
}
_SUBMIT, _ACCEPT, _RUN = AppEvent.SUBMIT, AppEvent.ACCEPT, AppEvent.RUN


def advance(session: Session, key: str, changed: Collection[Task], tell_plugins: bool = True) -> None:
    """Bring an app's rows up to date with its group and these tasks, and give it another try."""
    app = session.model.apps.get(key)
    lost = replacements.lost_members(session, changed) if app and app.floor else ()
    live, ended = [], []
    for task in changed:
        if not task.is_live:
            ended.append(task)
        elif task.app is app:
            live.append(task)
    if ended:
        outcomes.end_tasks(session, app, ended)
    session.app_alarms.cancel(key)
    if app is None:
        return
    if app.exists and session.component(outcomes.MissedPods).by_app:
        outcomes.end_missed(session, app)
    session.changed_apps[key] = app
    if not (live or app.live):
        subgroups.follow(session, app, live, lost)
        if not app.exists and not _awaits_pods(app):
            return
        if app.exists and _retire_if_over(session, app):
            session.wake(app)
            return
    before = app.row if app.exists else None
    if before and before.jobs and not app.group and (new := outcomes.successors(session, app, live)):
        _hand_over(session, app, new)
    if app.exists and app.row.controls and controls.is_namesake(session, app, app.row.controls):
        _drop_controls(session, app)
    _follow(session, app)
    if (app.row.owner_unseen or not app.allocated) and not app.row.is_moved:
        _follow_label(session, app, live)
    owner_gangs.follow(session, app, live)
    row, counts = app.row, app.counts
    if len(live) < len(app.tasks) and not (before and _bearing(before) == _bearing(row)):
        live = list(live_tasks(app))
    controls.follow_kills(session, app, live)
    outcomes.count_members(session, app, live)
    outcomes.note_verdicts(session, app)
    for task in live:
        tasks.follow(session, task)
    if app.row.controls:
        controls.follow_hold(session, app, live)
    queue_changes.follow(session, app, live)
    if app.group:
        runs.follow(session, app, live)
    if counts[PLACED] and app.row.started_at is None:
        # Pods that were found running did not wait until now.
        own = (task for task in live_tasks(app) if not outcomes.is_namesakes(app.row, task))
        since = min((task.allocation.decided_at for task in own if task.allocation), default=None)
        if since is not None:
            update_app(session, app, started_at=since, admitted_at=min(app.row.admitted_at or since, since))
    if app.floor > app.row.reached_minimum and counts[PLACED] and not app.lacks(*app.counting):
        update_app(session, app, reached_minimum=app.floor)
    if tell_plugins:
        for call in session.hooks.all["advance"]:
            call(app)
        if app.group and app.queue and app.row.admitted_at is None:
            _admit_without_enqueue(session, app)
    subgroups.follow(session, app, live, lost)
    if counts[HELD]:
        settle_holds(session, app)
    replacements.follow(session, app, lost)
    if app.row.wait and app.queue and app.row.admitted_at is not None and not app.pending:
        update_app(session, app, wait=None)
    if app.row.wait or app.row.wait_since is not None:
        follow_wait(session, app)
    if not (live or app.live):
        _retire_if_over(session, app)
    session.wake(app)


def admit(session: Session, app: App) -> None:
    """Let a group's pods be placed."""
    update_app(session, app, admitted_at=session.now, wait=None)
    session.hooks.notify("job_enqueued", app)
    session.attempts.pop(app.key, None)
    session.component(SchedulingQueue).unschedulable.passed(app)
    session.wake(app)


def _admit_without_enqueue(session: Session, app: App) -> None:
    """Where there is no such action, every group is admitted as soon as it may be."""
    if (actions := session.model.config.actions) and "enqueue" not in actions:
        if app_obstacle(session, app):
            session.revisit_on(QueueRow, app)
        else:
            admit(session, app)


def kill(session: Session, app: App, by: str, reason: str) -> None:
    failure = f"Killed: by {by or 'request'}{f' ({reason})' if reason else ''}"
    if app.row.state not in APP_ENDING:
        move_app(session, app, AppEvent.KILL, failure=failure, controls=None)
    for task in [task for task in live_tasks(app) if task.row]:
        delete_pod(session, task, "" if task.member.synthetic else failure)


def _awaits_pods(app: App) -> bool:
    """Whether this is a group of ours that has yet to run, or to finish."""
    group = app.group
    if group is None or app.count(Status.FOREIGN) or group.finished or group.described_by_pods:
        return False
    return app.count(Status.SUCCEEDED) < max(group.min_member, 1)


def _follow(session: Session, app: App) -> None:
    if not app.exists:
        _seek_queue(session, app, describe(session.model, app), first=True)
        return
    row, group = app.row, app.group
    if row.state in APP_UNDECIDED:
        fresh = describe(session.model, app) if group or app.live else row
        _seek_queue(session, app, replace(fresh, **{name: getattr(row, name) for name in _PAST}))
        return
    if row.state in APP_ENDING and app.live and all(map(tasks.outlives_app, live_tasks(app))):
        _start_anew(session, app)
        return
    if row.needs_group and not group and app.live and not app.allocated:
        if not any(task.member.needs_group for task in live_tasks(app)):  # Only namesakes.
            _start_anew(session, app)
        return
    if row.idle_since is not None and app.live:
        fresh = describe(session.model, app)
        elsewhere = (fresh.asked_queue or fresh.labelled_queue) and _request(fresh) != _request(row)
        if fresh.gang or fresh.wait or elsewhere:  # A new run under the old id.
            _start_anew(session, app)
            return
        update_app(session, app, idle_since=None)
    if group and row.queue == session.registry.fallback_queue:  # Its pods were seen before it was.
        fallback, found = app.queue, assign_queue(session, row, recovering=True)
        if fallback and found != row.queue:
            update_app(session, app, queue=found, asked_queue=group.queue, created_at=group.created_at)
            sweep(session, fallback)
            row = app.row
    if group:
        priority = group_priority(session.model, group, row.priority)
        if priority != row.priority:
            update_app(session, app, priority=priority)
        # It was moved to another queue, deleted and made again, or has outlasted an app that had its name.
        queue = row.asked_queue if row.is_moved else group.queue
        if (
            (queue, group.created_at, True) != (row.asked_queue, row.created_at, row.needs_group)
            and not app.allocated
            and row.state in APP_ACTIVE
        ):
            _start_anew(session, app)


def _follow_label(session: Session, app: App, changed: list[Task]) -> None:
    """The label may change until the app has room. An owner that is seen late takes even a running app to its queue."""
    model, row, old = session.model, app.row, app.queue
    task = _spokesman(app, changed)
    if not task or task.member.synthetic or not (task.pod.owners or task.member.labelled_queue or row.labelled_queue):
        return
    label, unseen = labelled_queue(model, task), is_owner_unseen(model, task)
    # Neither its own label nor an owner made later moves a running pod: that would be a way past a queue's maximum.
    counts = not app.allocated or (not task.member.labelled_queue and was_made_by_owner(model, task))
    if old and counts and label != row.labelled_queue and row.state in APP_ACTIVE:
        if isinstance(found := queue_for(session, replace(row, labelled_queue=label, wait=None)), str):
            if app.allocated or found == row.queue:
                update_app(session, app, queue=found, labelled_queue=label)
                sweep(session, old)
            else:
                queue_changes.requeue(session, app, found, labelled_queue=label)
        elif not app.allocated:
            _start_anew(session, app)
    if app.row.owner_unseen and not unseen:
        update_app(session, app, owner_unseen=False)
    for key in owner_keys(model, task):
        session.revisit_on((Owner, key), app)


def _spokesman(app: App, changed: list[Task]) -> Task | None:
    """The pod whose label counts, found without a search."""
    first = app.tasks.get(app.row.originator.uid) if app.row.originator else None
    return first if first and first.is_live else next(chain(app.pending.values(), changed), None)


def _drop_controls(session: Session, app: App) -> None:
    was_moved = app.row.is_moved
    update_app(session, app, controls=None)
    session.touch_all(app)
    if was_moved and not app.allocated:
        _start_anew(session, app)


def _start_anew(session: Session, app: App) -> None:
    outcomes.take_verdict(session, app)
    fresh, kept = describe(session.model, app), app.row.controls
    if kept and not app.row.is_moved and _request(fresh) != _request(app.row):
        kept = kept.without("top")
    fresh = replace(fresh, controls=kept, gang_owner=fresh.gang_owner or app.row.gang_owner)
    _retire(session, app)
    _seek_queue(session, app, fresh, first=True)
    outcomes.count_members(session, app, list(live_tasks(app)))


def _hand_over(session: Session, app: App, new: list[Task]) -> None:
    """To the pods of a Job that was made again. The old one's pods stay under the same id until they have stopped."""
    row, fresh = app.row, described_by(session.model, app, min(new, key=seniority))
    if app.allocated and (fresh.gang or fresh.wait or _request(fresh) != _request(row)):
        return  # An app that holds room is let in unchecked, and would take the old pods' charge to its queue.
    if len(new) < app.live:
        outcomes.give_up(session, app)
    outcomes.take_verdict(session, app)
    _retire(session, app)
    _seek_queue(session, app, fresh, first=True)
    outcomes.count_members(session, app, new)


def _seek_queue(session: Session, app: App, row: AppRow, first: bool = False) -> None:
    recovering = bool(app.allocated)
    events = [AppEvent.RECOVER if recovering else _SUBMIT] if first else []
    answer = assign_queue(session, row, recovering=True) if recovering else queue_for(session, row)
    remade = [] if isinstance(answer, str) or recovering else [task for task in live_tasks(app) if task.member.remade]
    if remade and not app.group:
        # A rollout keeps the old pod until the new one runs, so a corrected template must be able to speak for the app.
        latest = described_by(session.model, app, max(remade, key=seniority))
        if latest.uid != row.uid and isinstance(found := queue_for(session, latest), str):
            row, answer = replace(latest, uid=row.uid, state=row.state), found
    if isinstance(answer, str):
        events += (_ACCEPT,) if row.gang else (_ACCEPT, _RUN)
        was_admitted = app.group and app.group.admitted
        admitted_at = session.now if recovering or was_admitted or not row.needs_group else None
        row = replace(row, queue=answer, wait=None, admitted_at=admitted_at)
        why = passed_over(session, row)
        step_app(session, row if why == row.passed_over else replace(row, passed_over=why), *events)
    elif (
        answer.code is Code.QUEUE_REFUSED
        and session.model.rules(row.dialect).fail_refused
        and not (recovering or remade)
    ):
        failure = f"{REJECTED}: {answer.detail}"
        step_app(session, replace(row, wait=answer, failure=failure), *events, AppEvent.REJECT, AppEvent.FAIL)
    else:
        step_app(session, replace(row, wait=answer), *events)
        queue_changes.revisit_on_queues(session, app)


def _retire_if_over(session: Session, app: App) -> bool:
    """For an app without a live task."""
    outcomes.take_verdict(session, app)
    row = app.row
    if row.state in APP_ACTIVE or row.state in APP_UNDECIDED:
        if _awaits_pods(app):
            return False
        linger_s = 0 if row.needs_group else session.model.rules(row.dialect).linger_s
        if row.controls and row.controls.owners and not app.group:  # Its owner may be about to replace its pods.
            linger_s = max(linger_s, replacements.ARRIVAL_S)
        stays = row.state is AppState.RUNNING or row.controls
        if linger_s and stays:
            if row.idle_since is None:
                update_app(session, app, idle_since=session.now)
            assert app.row.idle_since is not None
            if app.row.idle_since + linger_s > session.now:
                session.wake_at(app.row.idle_since + linger_s, app)
                return False
        if stays and (row.jobs or outcomes.is_unfinished(session, row)):
            return False
    _retire(session, app)
    return True


def _retire(session: Session, app: App) -> None:
    queue = app.queue
    replacements.forget(session, app)
    step_app(session, app.row, *_LAST_EVENTS.get(app.row.state, (AppEvent.COMPLETE,)))
    row, group = app.row, app.group
    if row.owner_gang and not group:
        group = row.as_group(max(row.reached_minimum, app.floor, 1))
    session.log(AppEnd(row, group, outcomes.outcome_of(app)))
    session.drop(AppRow, app.key)
    session.app_alarms.cancel(app.key)
    if queue:
        sweep(session, queue)
