"""Keeps in an app's row whose pods it has and how they ended, and so gives its outcome."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from pgsched.engine.framework.owners import known
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import update_app
from pgsched.engine.lifecycle import occupancy, tasks
from pgsched.model.apps import App
from pgsched.model.decisions import AppRow
from pgsched.model.history import Release
from pgsched.model.owners import JOB, Ends, GangOwner, LateVerdict, Outcome, Owner, OwnerRef
from pgsched.model.pods import LateNews, Pod
from pgsched.model.states import AppState
from pgsched.model.tasks import Task

_MOST_OWNERS = 32
"""An app that is never idle can see any number. The latest are kept."""
_NO_ENDS = Ends()
_owners_of = attrgetter("pod.owners")


def end_tasks(session: Session, app: App | None, ended: Sequence[Task]) -> None:
    """Send the rows of tasks whose pods have ended or gone to history, and count the app's own."""
    its_own = [task for task in ended if app and task.row and task.row.app == app.key and not _is_placeholder(task)]
    logged, news = len(session.logged()), session.model.all(LateNews)
    lasts = {task.uid: news[task.uid].last for task in its_own if task.uid in news}
    for task in ended:
        tasks.end(session, task)
    if not (app and app.exists and (its_own := [task for task in its_own if not is_namesakes(app.row, task)])):
        return
    releases = (entry for entry in session.logged()[logged:] if type(entry) is Release)
    ran = {each.allocation.key: each for each in releases if each.allocation.bound_at is not None}
    times = {uid: each.ended_at or session.now for uid, each in ran.items()}
    ends = app.row.ends or _NO_ENDS
    for task in sorted(its_own, key=lambda task: times.get(task.uid, session.now)):
        ends = _with_end(ends, lasts.get(task.uid) or _pod(task), ran.get(task.uid), session.now)
    update_app(session, app, ends=ends)


class MissedPods:
    """Those that came, ran and ended without a task, and whose app has a row."""

    def __init__(self, session: Session) -> None:
        self.by_app: dict[str, list[LateNews]] = {}


def end_missed(session: Session, app: App) -> None:
    """They count after the app's own tasks have ended, since they may be the retries of those."""
    missed = session.component(MissedPods).by_app.pop(app.key, ())
    for news in sorted(missed, key=lambda each: each.last.created_at if each.last else 0):
        session.update(LateNews, news.key, None)
        pod, release = news.last, occupancy.record_missed(session, news)
        if pod and pod.member and not (pod.member.synthetic or _is_of_namesake(app.row, pod)):
            ends = app.row.ends or _NO_ENDS
            ends = replace(ends, failures=max(ends.failures - 1, 0))
            update_app(session, app, ends=_with_end(ends, pod, release, session.now))


def _with_end(ends: Ends, pod: Pod | None, release: Release | None, now: float) -> Ends:
    """`release` is that of a pod that ran. After an outage, ends are not seen in their order."""
    at = release.ended_at or now if release else None
    is_last = at is None or ends.at is None or at >= ends.at
    ends = replace(ends, at=at) if at and is_last else ends
    if pod and pod.owner_pods:  # An executor's end is for its driver to judge.
        return ends
    outcome = _pods_outcome(pod, release)
    succeeded, failures = ends.any_succeeded or outcome == "succeeded", ends.failures + (outcome == "failed")
    return Ends(ends.at, outcome if is_last or ends.last is None else ends.last, succeeded, failures)


def _pod(task: Task) -> Pod | None:
    """As it was last seen. A leader that read the rows after its deletion never saw it."""
    return getattr(task, "pod", None)


def _is_placeholder(task: Task) -> bool:
    pod = _pod(task)
    return bool(pod and pod.member and pod.member.synthetic)


def _pods_outcome(pod: Pod | None, release: Release | None) -> Outcome:
    if pod and pod.deleted_before_end:
        return "cancelled"
    if pod and pod.ended:
        return "succeeded" if pod.phase == "Succeeded" else "failed"
    went_unseen = release and release.estimated and release.reason not in ("evicted", "killed")
    return "unknown" if went_unseen else "cancelled"


def count_members(session: Session, app: App, live: Sequence[Task]) -> None:
    """For live tasks that have changed. Ask before the new ones get their rows."""
    row = app.row
    if not (row.ends or row.jobs or row.gang_owner or any(map(_owners_of, live))):
        return
    owners, jobs, ends = dict.fromkeys(row.owners), dict(row.jobs), row.ends
    for task in live:
        pod = task.pod
        if task.member.synthetic:
            continue
        if ends and ends.failures and task.row is None:
            ends = replace(ends, failures=ends.failures - 1)
        if pod.owners:
            owners.update(dict.fromkeys(pod.owners))
            if task.member.owner:
                owners[task.member.owner.ref] = None
            is_latest = task.row is None and pod.gone_by is None
            if pod.owners[0].kind == JOB and (is_latest or pod.owners[0].name not in jobs):
                jobs[pod.owners[0].name] = pod.controller
    if row.gang_owner and (outer := known(session.model, row.namespace, row.gang_owner)) and outer.controller:
        owners[outer.controller] = None
    if jobs:
        jobs = _worth_keeping(row, jobs) if len(jobs) > _MOST_OWNERS else jobs
        owners.update((job.controller, None) for job in _known(session, row, jobs) if job.controller)
    if (latest := tuple(owners)[-_MOST_OWNERS:]) != row.owners or jobs != row.jobs or ends is not row.ends:
        update_app(session, app, owners=latest, jobs=jobs, ends=ends)


def _worth_keeping(row: AppRow, jobs: dict[str, str]) -> dict[str, str]:
    """Those that have failed, then those that still may, and of each kind the latest."""

    def weight(job: tuple[str, str]) -> tuple[bool, bool]:
        outcome = row.job_verdicts.get(job[1], _NO_ENDS).last
        return outcome == "failed", outcome != "succeeded"

    return dict(sorted(jobs.items(), key=weight)[-_MOST_OWNERS:])


def _known(session: Session, row: AppRow, jobs: dict[str, str]) -> list[Owner]:
    """Those of these Jobs that are still there or have only just gone, if pgsched may read them."""
    found = (job for name in jobs for job in _named(session, row, OwnerRef(JOB, name)))
    return [job for job in found if job.uid == jobs[job.name]]


def _key(row: AppRow, ref: OwnerRef) -> str:
    return f"{row.namespace}/{ref.id}"


def _named(session: Session, row: AppRow, ref: OwnerRef) -> list[Owner]:
    """The owner of this name, and then one that has only just gone with its verdict."""
    key = _key(row, ref)
    owner, late = session.model.all(Owner).get(key), session.model.all(LateVerdict).get(key)
    return [each for each in (owner, late and late.last) if each]


def is_namesakes(row: AppRow, task: Task) -> bool:
    """Whether its pod is that of another owner with the name of one that the app knows: an earlier one, or a later."""
    pod = _pod(task)
    return pod is not None and _is_of_namesake(row, pod)


def _is_of_namesake(row: AppRow, pod: Pod) -> bool:
    is_other_job = bool(pod.owners and row.jobs.get(pod.owners[0].name) not in (None, pod.controller))
    return is_other_job or _has_other_gang_owner(row, pod)


def _has_other_gang_owner(row: AppRow, pod: Pod) -> bool:
    own, its = row.gang_owner, pod.member.owner if pod.member else None
    return bool(own and its and own.ref == its.ref and own.uid and its.uid not in ("", own.uid))


def successors(session: Session, app: App, changed: Sequence[Task]) -> list[Task]:
    """The first pods of an owner that was made again, if the app's only other live pods are those of its old self."""
    new = [task for task in changed if task.row is None and not task.pod.gone_by and is_namesakes(app.row, task)]
    if any(_has_other_gang_owner(app.row, task.pod) for task in new):
        return new
    if not new or is_unfinished(session, app.row):  # A JobSet that restarts makes its Jobs again.
        return []
    names = {task.pod.owners[0].name for task in new}
    pods = (task.pod for task in app.tasks.values() if task.is_live)
    return new if all(pod.owners and pod.owners[0].name in names for pod in pods) else []


def give_up(session: Session, app: App) -> None:
    """For an app that ends before the last pods of its deleted Job have stopped."""
    ends = app.row.ends or _NO_ENDS
    update_app(session, app, ends=replace(ends, at=session.now if app.allocated else ends.at, last="cancelled"))


def is_unfinished(session: Session, row: AppRow) -> bool:
    """Whether its gang's owner is yet to give a verdict. A RayJob above that may go on with another cluster."""
    owner = known(session.model, row.namespace, row.gang_owner) if row.gang_owner else None
    return owner is not None and owner.completes and owner.outcome is None


def note_verdicts(session: Session, app: App) -> None:
    """Copy them into its row, because its owners may be deleted before it ends."""
    row = app.row
    if row.jobs:
        _note_jobs_verdicts(session, app)
    if row.gang_owner and row.gang_owner.ref.kind != JOB:
        _note_outer_verdict(session, app, row.gang_owner)


def _note_jobs_verdicts(session: Session, app: App) -> None:
    row = app.row
    verdicts = {uid: verdict for uid, verdict in row.job_verdicts.items() if uid in row.jobs.values()}
    verdicts |= {job.uid: _verdict(job) for job in _known(session, row, row.jobs) if job.outcome}
    for name in row.jobs:
        session.revisit_on((Owner, _key(row, OwnerRef(JOB, name))), app)
    if verdicts != row.job_verdicts:
        update_app(session, app, job_verdicts=verdicts)


def _note_outer_verdict(session: Session, app: App, wanted: GangOwner) -> None:
    """That of the outermost owner that has one is the app's, whatever those of its Jobs are."""
    row = app.row
    above = [each for ref in reversed(row.owners) if ref != wanted.ref for each in _named(session, row, ref)[:1]]
    own = [each for each in _named(session, row, wanted.ref) if wanted.uid in ("", each.uid)][:1]
    if judges := [each for each in above + own if each.completes]:
        for each in judges:
            session.revisit_on((Owner, each.key), app)
        # Once the gang's owner has gone, one above it that has no verdict may be a namesake.
        verdict = next((_verdict(each) for each in judges if each.outcome), None if own else row.verdict)
        if verdict != row.verdict:
            update_app(session, app, verdict=verdict)


def forget_late_verdicts(session: Session) -> None:
    """Once every app that changed has been advanced."""
    for key in list(session.model.all(LateVerdict)):
        session.drop(LateVerdict, key)


def _verdict(owner: Owner) -> Ends:
    return Ends(last=owner.outcome, failure=_failure(owner) if owner.outcome == "failed" else "")


def _failure(owner: Owner) -> str:
    return f"{owner.reason or f'{owner.kind}Failed'}: {owner.kind} {owner.name} has given up"


def take_verdict(session: Session, app: App) -> None:
    """For an app without a live task. Its `jobs` are left only if one of them may make more pods."""
    note_verdicts(session, app)
    row = app.row
    ends = row.ends or _NO_ENDS
    if row.verdict:
        update_app(session, app, jobs={}, job_verdicts={}, ends=replace(row.verdict, at=ends.at))
        return
    if not row.jobs or is_unfinished(session, row):
        return
    if any(job.outcome is None for job in _known(session, row, row.jobs)):
        return
    verdicts = [row.job_verdicts[uid] for uid in row.jobs.values() if uid in row.job_verdicts]
    worst = (each for outcome in ("failed", "unknown") for each in verdicts if each.last == outcome)
    if verdict := next(worst, None):
        ends = replace(verdict, at=ends.at)
    elif len(verdicts) == len(row.jobs):
        ends = Ends(ends.at, "succeeded")
    else:  # A Job that went without a verdict was not done if its last pod was stopped, whatever the others did.
        ends = Ends(ends.at, "failed" if ends.failures else ends.last)
    update_app(session, app, jobs={}, job_verdicts={}, ends=ends)


def outcome_of(app: App) -> Outcome:
    """For an app in its last state."""
    row = app.row
    ends = row.ends or _NO_ENDS
    if row.state is AppState.KILLED:
        return "cancelled"
    if row.state is AppState.FAILED or ends.failures:
        return "failed"
    if ends.last is None:
        has_run = row.started_at is not None or any(task.pod.ended for task in app.tasks.values())
        return "unknown" if has_run else "cancelled"
    # An operator that stops the workers of a finished job looks just like a user who gives up half way.
    return "unknown" if ends.last == "cancelled" and ends.any_succeeded else ends.last
