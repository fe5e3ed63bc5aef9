"""Which of a gang's pending pods it needs in order to start."""

from __future__ import annotations

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import Status, Task


def missing_members(session: Session, app: App, smallest: bool = False) -> list[Task]:
    """The pending tasks that would complete a gang: its pod sets' minimums, then the first in order or the smallest."""
    pending = sorted(app.pending.values(), key=session.hooks.task_key)
    if smallest:
        pending.sort(key=lambda task: dominant_share(task.shape.requests, session.model.nodes.total))
    having = Status.HELD, *app.counting
    chosen: dict[Task, None] = {}
    by_set: dict[str, list[Task]] = {"": pending}
    for task in pending if app.minimums else ():
        for name in app.sets_of(task.member.role):
            by_set.setdefault(name, []).append(task)
    for name, need in (*app.minimums.items(), ("", app.minimum)):
        members = by_set.get(name, [])
        left = [task for task in members if task not in chosen]
        lacking = need - app.count(*having, role=name) - (len(members) - len(left))
        chosen |= dict.fromkeys(left[: max(lacking, 0)])
    return list(chosen) or pending[:1]


def is_unready(session: Session, app: App) -> bool:
    """Whether its next tasks must be placed together."""
    return app.lacks_room() is not None or session.hooks.job_unready(app) is not None
