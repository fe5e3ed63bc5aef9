"""Which of a gang's pending pods it needs in order to start."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import Status, Task
from pgsched.model.workload import PodSet


class StillNeeded(NamedTuple):
    total: int
    """How many more members a pod set needs."""
    own: int
    """How many of those may be of any role, once the sets below it have theirs."""


def missing_members(session: Session, app: App) -> list[Task]:
    """The first pending tasks, in their order, that would complete a gang."""
    return _completing(app, sorted(app.pending.values(), key=session.hooks.task_key))


def smallest_members(session: Session, app: App, by_priority: bool = False, last: Container[Task] = ()) -> list[Task]:
    """The smallest that would. With `by_priority`, size only decides among those that the plugins rank equal."""
    keys = session.hooks.all["task_order"] if by_priority else ()

    def order(task: Task) -> SortKey:
        size = dominant_share(task.shape.requests, session.model.nodes.total)
        return task in last, *[key(task) for key in keys], bool(task.shape.devices), size, session.hooks.task_key(task)

    return _completing(app, sorted(app.pending.values(), key=order))


def _completing(app: App, pending: list[Task]) -> list[Task]:
    """Its pod sets' minimums, then the first of the rest."""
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


def still_needed(app: App) -> dict[str, StillNeeded]:
    """By the name of each pod set. The root's is empty."""
    found: dict[str, StillNeeded] = {}

    def visit(name: str, pod_set: PodSet) -> int:
        below = sum(visit(child.name, child) for child in pod_set.children)
        total = max(pod_set.minimum - app.count(Status.HELD, *app.counting, role=name), below)
        found[name] = StillNeeded(total, total - below)
        return total

    visit("", app.gang)
    return found


def is_unready(session: Session, app: App) -> bool:
    """Whether its next tasks must be placed together."""
    return app.lacks_room() is not None or session.hooks.job_unready(app) is not None
