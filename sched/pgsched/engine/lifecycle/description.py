"""What a new app is, by its group or its first pod: whose, of what priority, and for which queue."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.engine.framework.transitions import app_id
from pgsched.engine.lifecycle import owner_gangs
from pgsched.engine.queue_tree.labels import is_owner_unseen, labelled_queue
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow
from pgsched.model.groups import Group
from pgsched.model.objects import PriorityClass
from pgsched.model.states import AppState
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait


def live_tasks(app: App) -> Iterator[Task]:
    return (task for task in app.tasks.values() if task.is_live)


def describe(model: Model, app: App) -> AppRow:
    """An app's group says what it is. Without one, its oldest pod does."""
    if group := app.group:
        row = AppRow(
            app.key, group.uid, group.namespace, app_id(app.key), group.dialect, AppState.NEW, group.created_at,
            asked_queue=group.queue, priority=group_priority(model, group), needs_group=True,
        )  # fmt: skip
        if task := next(iter(app.pending.values()), None) or next(live_tasks(app), None):
            row = replace(row, labelled_queue=labelled_queue(model, task))
        if group.described_by_pods and app.live:
            first = min(live_tasks(app), key=seniority)
            priority = group_priority(model, group, first.pod.priority)
            row = replace(row, user=first.member.user, user_groups=first.member.user_groups, priority=priority)
        return row
    first = next(iter(app.tasks.values())) if len(app.tasks) == 1 else min(live_tasks(app), key=seniority)
    return described_by(model, app, first)


def described_by(model: Model, app: App, first: Task) -> AppRow:
    pod, member = first.pod, first.member
    gang = member.gang if model.config.pods_declare_gangs else None
    invalid = gang and not pod.node and (gang.invalid or member.invalid)
    wait = Wait(Code.INVALID, detail=invalid) if invalid else None
    if member.set_aside:  # Its user and queue may be incomplete, so no placement rule may judge it.
        wait = Wait(Code.SET_ASIDE, detail=member.set_aside)
    return AppRow(
        app.key, pod.key, pod.namespace, app_id(app.key), member.dialect, AppState.NEW, pod.created_at,
        asked_queue=member.queue, user=member.user, user_groups=member.user_groups, priority=pod.priority,
        originator=pod.ref, needs_group=member.needs_group, gang=gang if gang and gang.children else None,
        wait=wait, labelled_queue=labelled_queue(model, first), owner_unseen=is_owner_unseen(model, first),
        gang_owner=owner_gangs.declarer(first),
    )  # fmt: skip


def seniority(task: Task) -> tuple[object, ...]:
    """Times are in whole seconds, so among pods of one second the one that declares a gang or has no owner leads."""
    pod, member = task.pod, task.member
    yields = bool(member.set_aside) and not member.gang
    return member.synthetic, yields, pod.created_at, not member.gang, bool(pod.owner_pods), pod.name


def group_priority(model: Model, group: Group, of_pods: int = 0) -> int:
    if group.priority is not None:
        return group.priority
    if group.described_by_pods:
        return of_pods
    classes = model.all(PriorityClass)
    if named := classes.get(group.priority_class):
        return named.value
    return min((each.value for each in classes.values() if each.is_default), default=0)
