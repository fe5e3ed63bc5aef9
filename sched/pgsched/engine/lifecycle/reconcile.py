"""Works out which apps the changed rows concern, and undoes what an earlier leader decided and events overtook."""

from collections import Counter

from msgspec.structs import replace

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.eviction import Evictions, reprieve
from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import killed_owners, occupancy, outcomes, tasks
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import Allocation, AppRow, TaskRow
from pgsched.model.effects import Bind, DeletePod, Evict, FailPod, Refusal, StopOwner
from pgsched.model.groups import Group
from pgsched.model.objects import PriorityClass
from pgsched.model.owners import LateVerdict, Owner
from pgsched.model.pods import LateNews, Pod
from pgsched.model.states import TaskState
from pgsched.model.tasks import Status, Task

_PROMPT_EVICTION_S = 1
"""A younger one has most likely landed, or is about to."""


def take_in(session: Session) -> None:
    model = session.model
    unseen, model.unseen = model.unseen, {}
    for (kind, key), old in unseen.items():
        new = model.all(kind).get(key)
        if isinstance(old, Pod):
            if isinstance(new, Pod) and replace(old, version=new.version) == new:
                continue
            model.signal((Pod, key))
            if old.app:
                session.touch(old.app)
        elif old == new:
            continue
        if kind is Pod or kind is TaskRow or kind is Allocation or kind is LateNews:
            if task := model.tasks.get(key):
                _touch(session, task)
            continue
        if isinstance(old, Group) and isinstance(new, Group) and _only_reports(model, old, new):
            session.report_at(session.now, key)
        elif kind is AppRow or kind is Group:
            session.touch(key)
        elif kind is LateVerdict:
            model.signal((Owner, key))
        else:
            model.signal(kind)
            model.signal((kind, key))
    if PriorityClass in model.signals:
        for key in model.all(Group):
            session.touch(key)
    for refusal in list(model.all(Refusal).values()):
        session.drop(Refusal, refusal.key)
        session.guard(_refused, session, refusal)
    missed = session.component(outcomes.MissedPods).by_app
    missed.clear()
    for news in [each for each in model.all(LateNews).values() if each.key not in model.all(TaskRow)]:
        if news.last and news.last.app in model.all(AppRow):
            missed.setdefault(news.last.app, []).append(news)
            session.touch(news.last.app)
        else:
            session.drop(LateNews, news.key)
            session.guard(occupancy.record_missed, session, news)
    killed_owners.review(session)


def _only_reports(model: Model, old: Group, new: Group) -> bool:
    """Whether only its status has changed, as it does after each write of ours, and in nothing that decides."""
    row = model.all(AppRow).get(old.key)
    admitted = new.admitted if row and row.admitted_at is not None else old.admitted
    return replace(old, status=new.status, version=new.version, admitted=admitted) == new


def take_over(session: Session) -> None:
    """Committed bindings are finished rather than decided again, unless the database is older than the cluster."""
    model = session.model
    nodes = model.nodes
    for task in list(model.tasks.values()):
        _touch(session, task)
        allocation, usage = task.allocation, task.node_usage
        if not (allocation and usage and task.row):
            continue
        if task.status is Status.PLACED and not task.pod.node:
            node = nodes.facts[usage.row]
            firm = [other for other in nodes.tasks[usage.row].values() if other.status is not Status.HELD]
            lacks_room = node is None or any(
                sum(other.shape.requests.get(name, 0) for other in firm) > node.allocatable.get(name, 0)
                for name in task.shape.requests
            )
            # The API server would bind a pod whose claim has been freed since, and it could never start.
            if lacks_room or (allocation.promise and allocation.promise.claims and session.hooks.bind_ready(task)):
                release(session, task, "superseded")
    call_off_needless(session, after_s=0)


def call_off_needless(session: Session, after_s: float = _PROMPT_EVICTION_S) -> None:
    """The evictions that have not shown after so long, and whose room nobody waits for any more."""
    model, needless = session.model, dict[App, list[Task]]()
    evicted = (model.tasks[uid] for uid in model.index(Evictions).victims)
    for task in sorted((task for task in evicted if _is_needless(model, task)), key=lambda task: task.uid):
        assert task.allocation and task.allocation.evicted_at
        if after_s and (due_at := task.allocation.evicted_at + after_s) > session.now:
            session.wake_at(due_at)
        else:
            needless.setdefault(task.app, []).append(task)
    for app, evicting in needless.items():
        # What is left of a gang that has already lost members would only take room.
        partial = app.sets.partial(app.by_role(*app.counting) + Counter(task.member.role for task in evicting))
        victims = [task for task in evicting if app.sets.subgroup_of.get(task.member.role) not in partial]
        for task in victims if app.count(*app.counting) + len(victims) >= app.minimum else ():
            reprieve(session, task, "its room is no longer needed")


def _is_needless(model: Model, victim: Task) -> bool:
    allocation, usage = victim.allocation, victim.node_usage
    if not (allocation and allocation.evicted_for and usage and victim.pod.gone_by is None):
        return False
    gainer = model.apps.get(allocation.evicted_for)
    if not (victim.row and victim.row.state is TaskState.EVICTING) or (gainer and gainer.count(Status.HELD)):
        return False
    held = (task.allocation for task in model.nodes.tasks[usage.row].values() if task.status is Status.HELD)
    return not any(each and victim.uid in each.after for each in held)


def _touch(session: Session, task: Task) -> None:
    if task.exists and task.pod.app:
        session.touch(task.pod.app, task)
    elif task.row:
        session.touch(task.row.app, task)
    elif task.allocation:
        tasks.end(session, task)


def _refused(session: Session, refusal: Refusal) -> None:
    task = session.model.tasks.get(refusal.target.uid)
    if refusal.effect == Bind.__name__:
        if task:
            tasks.binding_refused(session, task, refusal)
    elif refusal.effect == Evict.__name__:
        if task and task.row and task.row.state is TaskState.EVICTING and task.node_usage and task.pod.gone_by is None:
            reprieve(session, task, refusal.answer, was_refused=True)
    elif refusal.effect == StopOwner.__name__:
        killed_owners.refused(session, refusal)
    elif refusal.effect not in (DeletePod.__name__, FailPod.__name__):  # These are made again when they expire.
        session.hooks.notify("refused", refusal)
