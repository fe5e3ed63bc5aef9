"""Keeps in an app's row the gang that its owner declares, cut down to the pods that can exist together now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from pgsched.engine.framework.owners import declared_gang, keys
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import update_app
from pgsched.engine.lifecycle.controls import staying
from pgsched.model.apps import App
from pgsched.model.owners import JOB, Gang, GangOwner, Owner, OwnerRef
from pgsched.model.pods import Pod
from pgsched.model.tasks import Task
from pgsched.model.workload import PodSet

OUTLASTS_S = 30
"""A gang outlasts its owner by this long, so that its last pods do not start while they are being deleted."""


def declarer(task: Task) -> GangOwner | None:
    """The owner that may declare the gang of this task's whole app."""
    owner = task.member.owner
    return owner if owner and not owner.shares_app else None


def follow(session: Session, app: App, changed: Sequence[Task]) -> None:
    """For an app with a row, and those of its live tasks that have changed."""
    row, wanted = app.row, app.row.gang_owner
    for task in changed:
        if task.member.owner and task.pod.gone_by is None:
            wanted = declarer(task) or wanted
    if wanted is None:
        return
    key = wanted.key(row.namespace)
    session.revisit_on((Owner, key), app)
    gang, gone_at = None, None
    if owner := session.model.all(Owner).get(key):
        if owner.gang:
            session.revisit_on((Owner, keys(owner)[-1]), app)
        if (declared := declared_gang(session.model, owner)) and not declared.pods.invalid:
            gang = _present(session, app, owner, _as_pods_say(declared, dict(wanted.sizes)))
    elif row.owner_gang and session.now < (since := row.owner_gone_at or session.now) + OUTLASTS_S:
        gang, gone_at = row.owner_gang, since
        session.wake_at(since + OUTLASTS_S, app)
    if (wanted, gang, gone_at) != (row.gang_owner, row.owner_gang, row.owner_gone_at):
        update_app(session, app, gang_owner=wanted, owner_gang=gang, owner_gone_at=gone_at)


def _as_pods_say(gang: Gang, sizes: Mapping[str, int]) -> Gang:
    """A set without a size keeps none: its pods may not be ours."""
    if not sizes:
        return gang
    sets = (replace(each, size=each.size and sizes.get(each.name, each.size)) for each in gang.pods.children)
    return replace(gang, pods=replace(gang.pods, children=tuple(sets)))


def _present(session: Session, app: App, owner: Owner, gang: Gang) -> PodSet:
    tree = gang.pods
    if gang.stages or owner.completes:
        # As they were decoded: their roles are then names in the owner's tree.
        rows = session.model.all(Pod)
        pods = [rows[uid] for uid, task in app.tasks.items() if task.exists and task.pod.gone_by is None]
        live = [pod for pod in pods if not pod.ended]
        if owner.completes:
            done = Counter(_role(pod) for pod in pods if pod.phase == "Succeeded")
            tree = _remaining(tree, done, _job_sizes(session, app, gang, live))
        if gang.stages:
            waiting = {_role(pod) for pod in live if not (pod.node or app.tasks[pod.key].allocation)}
            tree = _begun(tree, gang.stages, Counter(map(_role, live)), waiting)
    most = min(gang.minimum or tree.minimum, _existing(app, owner, gang) if gang.stepwise else tree.minimum)
    return tree if most >= tree.minimum else replace(_unsized(tree), size=most)


def _existing(app: App, owner: Owner, gang: Gang) -> int:
    """A ReplicaSet's own app must not wait for room for the surge: old pods go only once new ones run."""
    count = sum(1 for _ in staying(app))
    return count if app.row.id == owner.ref.id else max(count - gang.surge, min(count, 1))


def _role(pod: Pod) -> str:
    return pod.member.role if pod.member else ""


def _roles(pod_set: PodSet) -> list[str]:
    return [pod_set.name, *(each.name for each in pod_set.descendants())]


def _job_sizes(session: Session, app: App, gang: Gang, live: Sequence[Pod]) -> dict[str, int]:
    """By pod set. Empty while a pod's Job is unseen: the others may be those of the run before a restart."""
    owners, uids, sizes = session.model.all(Owner), set[str](), {}
    for name, its_jobs in gang.jobs.items():
        job_keys = [f"{app.row.namespace}/{OwnerRef(JOB, job).id}" for job in its_jobs]
        for key in job_keys:
            session.revisit_on((Owner, key), app)
        jobs = [job for key in job_keys if (job := owners.get(key)) and job.parallelism is not None]
        uids.update(job.uid for job in jobs)
        if len(jobs) == len(its_jobs):
            active = [job for job in jobs if job.parallelism and not job.outcome]
            sizes[name] = sum(job.parallelism or 0 for job in active)
            if leaders := gang.leaders.get(name):  # That set came before this one.
                sizes[leaders] = sum(not job.is_past_first for job in active)
                sizes[name] -= sizes[leaders]
    return {} if any(_role(pod) in gang.jobs and pod.controller not in uids for pod in live) else sizes


def _remaining(pod_set: PodSet, done: Counter[str], job_sizes: Mapping[str, int]) -> PodSet:
    size = job_sizes.get(pod_set.name, max(pod_set.size - sum(done[role] for role in _roles(pod_set)), 0))
    return replace(pod_set, size=size, children=tuple(_remaining(each, done, job_sizes) for each in pod_set.children))


def _begun(tree: PodSet, stages: Mapping[str, int], live: Counter[str], waiting: Collection[str]) -> PodSet:
    """Without the stages that have no pod: they are over, or yet to be made.

    While a pod of an earlier stage waits, such as a replacement, a later one may get no more pods than it has.
    """
    staged = [(stages.get(each.name, 0), each, sum(live[role] for role in _roles(each))) for each in tree.children]
    begun = {stage for stage, _, count in staged if count}
    first_waiting = min(
        (stage for stage, each, _ in staged if any(role in waiting for role in _roles(each))), default=inf
    )
    children = (
        replace(each, size=min(each.size, count)) if stage > first_waiting else each
        for stage, each, count in staged
        if stage in begun
    )
    return replace(tree, size=0, children=tuple(children))


def _unsized(pod_set: PodSet) -> PodSet:
    return replace(pod_set, size=0, children=tuple(map(_unsized, pod_set.children)))
