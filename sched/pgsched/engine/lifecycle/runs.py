"""Tells apart the runs of a group that is used again, so that one's successes do not complete the next one's gang.

A run is a set of owners: those whose pods waited together before the gang started, and those whose pods have had room
since. It is over when the only pods that are to run are other owners'. Pods without an owner count as having the
same one, until the group has completed.
"""

from __future__ import annotations

from collections.abc import Sequence

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import update_app
from pgsched.model.apps import App
from pgsched.model.tasks import PLACED, SUCCEEDED, Task

_MOST_OWNERS = 1000
"""A group that is never idle can see any number. The latest are kept."""


def follow(session: Session, app: App, changed: Sequence[Task]) -> None:
    """For an app with a group, and those of its live tasks that have changed."""
    if not app.live:
        return
    known = app.row.run_owners
    started = app.count(PLACED, SUCCEEDED)
    if known and (app.counts[PLACED] or not started):
        staying = (task for task in changed if task.pod.gone_by is None)
        _join(session, app, [task for task in staying if task.pod.node or not started])
        return
    owners = {task.pod.controller for task in app.tasks.values() if task.is_live and task.pod.gone_by is None}
    if not owners or not owners.isdisjoint(known):
        return
    if not known and _has_begun(app, owners):
        _join(session, app, list(app.tasks.values()))
        return
    ended = [task.pod for task in app.tasks.values() if task.pod.ended]
    earlier_until = max(
        (pod.created_at for pod in ended if not pod.controller or pod.controller not in owners), default=None
    )
    update_app(session, app, run_owners=tuple(sorted(owners))[-_MOST_OWNERS:], earlier_until=earlier_until)


def _has_begun(app: App, owners: set[str]) -> bool:
    """For a new row: whether these owners go on with a run that an earlier row, or another scheduler, saw begin."""
    pods = (task.pod for task in app.tasks.values())
    return any(pod.node and pod.controller in owners and (pod.controller or not pod.ended) for pod in pods)


def _join(session: Session, app: App, tasks: Sequence[Task]) -> None:
    known = app.row.run_owners
    if new := {task.pod.controller for task in tasks}.difference(known):
        update_app(session, app, run_owners=(*known, *sorted(new))[-_MOST_OWNERS:])
