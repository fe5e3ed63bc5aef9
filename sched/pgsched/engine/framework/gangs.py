"""Which of a gang's pending pods it needs in order to start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.subgroups import choices
from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import Status, Task


class StillNeeded:
    """How many more members each pod set needs, by name. The root's is empty."""

    def __init__(self, app: App) -> None:
        self._app, having = app, (Status.HELD, *app.counting)
        self.total = {"": 0}
        self._short = {name: need - app.count(*having, role=name) for name, need in app.minimums.items()}
        self._short[""] = app.minimum - app.count(*having)
        self._below = Counter[str]()
        self._sum_up(self._short)

    def wants(self, role: str) -> bool:
        """Whether a member of this role would help a set that the sets below it do not complete."""
        return any(self.total.get(name, 0) > self._below[name] for name in ("", *self._app.sets_of(role)))

    def count(self, role: str, members: int) -> None:
        """So many more have room."""
        names = [name for name in (*self._app.sets_of(role), "") if name in self._short]
        for name in names:
            self._short[name] -= members
        self._sum_up(names)

    def _sum_up(self, names: Iterable[str]) -> None:
        """Each comes after its children."""
        sets = self._app.sets
        for name in names:
            total = max(self._short[name], self._below[name])
            if name and not sets.by_name[name].overlaps:
                self._below[sets.parents.get(name, "")] += total - self.total.get(name, 0)
            self.total[name] = total


def missing_members(session: Session, app: App) -> list[Task]:
    """The first pending tasks, in their order, that would complete a gang."""
    return _completing(session, app, session.hooks.task_key)


def smallest_members(session: Session, app: App, by_priority: bool = False, last: Container[Task] = ()) -> list[Task]:
    """The smallest that would. With `by_priority`, size only decides among those that the plugins rank equal."""
    keys = session.hooks.all["task_order"] if by_priority else ()

    def order(task: Task) -> SortKey:
        size = dominant_share(task.shape.requests, session.model.nodes.total)
        return task in last, *[key(task) for key in keys], bool(task.shape.devices), size, session.hooks.task_key(task)

    return _completing(session, app, order)


def _completing(session: Session, app: App, order: Callable[[Task], SortKey]) -> list[Task]:
    """Unless it is known which subgroups are starting, they are those of the first choice."""
    with app.starting(app.chosen or next(choices(session, app))):
        return _first_needed(app, sorted(app.placeable() or app.pending.values(), key=order))


def _first_needed(app: App, pending: list[Task]) -> list[Task]:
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


def is_unready(session: Session, app: App) -> bool:
    """Whether its next tasks must be placed together."""
    return app.lacks_room() is not None or session.hooks.job_unready(app) is not None
