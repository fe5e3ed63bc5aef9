"""What holds an app or a task back, whatever room there is."""

from collections.abc import Hashable

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.owners import owner_wait
from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.groups import GroupsUnknown
from pgsched.model.network import Network
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait
from pgsched.model.workload import Topology


def app_obstacle(session: Session, app: App) -> Wait | None:
    """Why nothing of an app that has a queue may be admitted or placed."""
    row, group = app.row, app.group
    if row.controls and not app.allocated and (wait := row.controls.wait):
        return wait
    if why := session.model.rules(row.dialect).on_hold:
        return Wait(Code.CONFIG_MISSING, detail=why)
    if row.needs_group and group is None:
        return _missing_group(session, row.id)
    if group and group.invalid:
        return Wait(Code.INVALID, detail=group.invalid)
    if app.derived and app.derived.invalid:
        return Wait(Code.INVALID, detail=app.derived.invalid)
    if group and group.unsupported:
        return Wait(Code.UNSUPPORTED, group.unsupported)
    for pod_set in (app.gang, *app.sets.by_name.values()):
        if pod_set.topology and (wait := _missing_tier(session, pod_set.topology)):
            return wait
    return session.hooks.job_valid(app)


def obstacle_key(app: App) -> Hashable:
    """Equal for apps of which the built-in plugins' `app_obstacle` says the same, but for limits on their number."""
    row = app.row
    if app.group or app.derived or row.needs_group or row.controls or row.gang or row.owner_gang:
        return app
    return (
        row.queue, row.dialect, row.namespace, row.user, row.user_groups, row.asked_queue, row.labelled_queue,
        row.admitted_at is None, row.started_at is None,
    )  # fmt: skip


def _missing_group(session: Session, app_id: str) -> Wait:
    api, colon, name = app_id.rpartition(":")
    session.retry_on((GroupsUnknown, api + colon))
    if unknown := session.model.all(GroupsUnknown).get(api + colon):
        return Wait(Code.UNSUPPORTED, f"PodGroup {name}", unknown.why)
    return Wait(Code.GROUP_MISSING, name)


def task_obstacle(session: Session, task: Task) -> Miss | None:
    member, row = task.member, task.row
    if member.set_aside:
        return Miss(Wait(Code.SET_ASIDE, detail=member.set_aside), personal=True)
    if member.invalid:
        return Miss(Wait(Code.INVALID, detail=member.invalid), personal=True)
    if member.unsupported:
        return Miss(Wait(Code.UNSUPPORTED, member.unsupported), personal=True)
    if member.topology and (wait := _missing_tier(session, member.topology)):
        return Miss(wait, personal=True)
    if task.app.group and not member.needs_group:
        return Miss(namesake_wait(task.app), personal=True)
    if member.owner and (wait := owner_wait(session, task, member.owner)):
        return Miss(wait, personal=True)
    if row and row.retry_at is not None and row.retry_at > session.now:
        session.retry_at(row.retry_at)
        return Miss(row.wait or Wait(Code.BIND_REFUSED), personal=True)
    wait = session.hooks.pre_predicate(task)
    return Miss(wait, personal=True) if wait else None


def _missing_tier(session: Session, topology: Topology) -> Wait | None:
    """Whatever else it comes to wait for, a change of the network may end that."""
    session.retry_on(Network)
    why = session.model.index(Network).lacking(topology)
    return Wait(Code.TIER_MISSING, topology.within or topology.key, why) if why else None


def namesake_wait(app: App) -> Wait:
    return Wait(Code.INVALID, detail=f"{app.row.id} names both a PodGroup and another app here: rename one of them")
