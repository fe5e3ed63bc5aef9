"""Which of a gang's pending pods it needs in order to start."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgsched.model.apps import App
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import Status, Task

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session


def missing_members(session: Session, app: App, smallest: bool = False) -> list[Task]:
    """The pending tasks that would complete a gang: its roles' minimums, then the first in order or the smallest."""
    pending = sorted(app.pending.values(), key=session.hooks.task_key)
    if smallest:
        pending.sort(key=lambda task: dominant_share(task.shape.requests, session.model.nodes.total))
    having = Status.HELD, *app.counting
    chosen: dict[Task, None] = {}
    for role, need in (*app.minimum_by_role.items(), ("", app.minimum)):
        lacking = need - app.count(*having, role=role) - (0 if role else len(chosen))
        fitting = [task for task in pending if task not in chosen and role in ("", task.member.role)]
        chosen |= dict.fromkeys(fitting[: max(lacking, 0)])
    return list(chosen) or pending[:1]
