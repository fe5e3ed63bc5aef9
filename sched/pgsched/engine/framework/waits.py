"""Records why tasks wait, and tells their pods: a new reason at once, new figures as often as can be afforded."""

from __future__ import annotations

from math import inf

from msgspec.structs import replace

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.headroom import Headroom
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import end_wait, update_app
from pgsched.model.apps import App
from pgsched.model.effects import ReportWait
from pgsched.model.resources import PODS
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

REFRESHES_PER_S = 20


def news_at(session: Session, old: Wait | None, told_at: float | None, new: Wait) -> float:
    """When `new` is worth saying to those who were told `old`."""
    if old == new:
        return inf
    if old is None or told_at is None or old.reason != new.reason:
        return session.now
    return told_at + max(1, session.model.root.pending.get(PODS, 0) / REFRESHES_PER_S)


def _has_lost_its_owner(app: App, wait: Wait | None) -> bool:
    """One that was seen and is now missing has been deleted, as its pods are about to be. That is no new reason."""
    return wait is not None and wait.code is Code.OWNER_UNSEEN and not app.row.owner_unseen


def tell(session: Session, task: Task, wait: Wait) -> float:
    """Returns when to try again, if it is too soon for new figures."""
    row, now = task.row, session.now
    assert row
    if row.wait and _has_lost_its_owner(task.app, wait):
        return inf
    old, since, wait = row.wait, row.wait_since, session.model.index(Headroom).reconsidered(session, task, wait)
    if (due := news_at(session, old, row.wait_seen_at, wait)) > now:
        return due
    if old is None or since is None or old.gist != wait.gist:
        since = now
        if old:
            end_wait(session, row)
    session.budget.spent += 2
    session.put(replace(row, wait=wait, wait_since=since, wait_seen_at=now))
    # The nearest miss is for `why`. It is not in the pod's condition.
    unchanged = old and wait.causes and replace(old, nearest=wait.nearest, shortages=wait.shortages) == wait
    if not unchanged and not task.pod.gated:
        session.emit(ReportWait(task.pod.ref, wait, task.pod.version, since))
    return inf


def use_headroom(session: Session) -> None:
    """Let more pods ask for nodes, as their limits come to allow."""
    for task, wait in session.model.index(Headroom).released(session):
        tell(session, task, wait)


def tell_app(session: Session, app: App, wait: Wait | None, figures_too: bool = False) -> None:
    old = app.row.wait
    if old and _has_lost_its_owner(app, wait):
        return
    is_news = not (old and wait) or (old.reason != wait.reason if app.pending else old.gist != wait.gist)
    if old != wait and (figures_too or is_news):
        update_app(session, app, wait=wait)


def report(session: Session, attempt: Attempt) -> None:
    app, whole = attempt.app, attempt.wait
    task_waits = {} if whole else {uid: wait for each in attempt.cursors for uid, wait in each.task_waits.items()}
    batch_waits = {key: wait for each in attempt.cursors for key, wait in each.batch_waits.items()}
    due, refreshed = inf, False
    for key, batch in session.pending.batches(app).items() if app.pending else ():
        if wait := whole or batch_waits.get(key):
            at = news_at(session, *batch.told, wait) if batch.told and not task_waits else session.now
            everyone = at <= session.now
            listeners = [
                task for uid, task in (batch.tasks if everyone else batch.untold).items() if uid not in task_waits
            ]
            later = min((tell(session, task, wait) for task in listeners), default=inf)
            batch.untold.clear()
            if everyone:
                batch.told = None if task_waits or later < inf else (wait, session.now)
            due, refreshed = min(due, later, inf if everyone else at), refreshed or (everyone and later == inf)
        elif task_waits:
            batch.told = None
    for uid, wait in task_waits.items():
        if uid in app.pending:
            due = min(due, tell(session, app.pending[uid], wait))
    if whole or not attempt.again:  # A paused search has not shown that the old reason is over.
        tell_app(session, app, whole, refreshed)
    attempt.figures_at = due
