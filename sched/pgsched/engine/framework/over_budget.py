"""Which pods ask for what their queue has spent, and which of those run in idle room."""

from __future__ import annotations

from collections.abc import Collection

from pgsched.engine.framework.replacements import has_begun, has_grown
from pgsched.model.apps import App
from pgsched.model.budgets import Spending
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import TAKEN_OVER
from pgsched.model.tasks import STANDING, Task

SPENT = "spent"
"""A topic, also with a queue's path: its budget was spent, or renewed."""


class Spent(Index):
    kinds = (Spending,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rows: dict[str, Spending] = {}
        """Those of which a resource is spent."""

    def record_changed(self, old: Spending | None, new: Spending | None) -> None:
        if new and new.spent_at:
            self.rows[new.key] = new
        elif old:
            self.rows.pop(old.key, None)


def spent_for(model: Model, app: App, resources: Collection[str]) -> list[Spending]:
    """The budgets that an app would exceed with more of these. A gang that began within them is completed."""
    if not (rows := _spent_above(model, app)):
        return rows
    rows = [row for row in rows if any(name in resources for name in row.spent_at)]
    if not (rows and has_begun(app)) or has_grown(app):
        return rows
    standing = (task for task in app.tasks.values() if task.status in STANDING)
    return rows if all(runs_idle(model, task) for task in standing) else []


def runs_idle(model: Model, task: Task) -> bool:
    """Whether it got its room when a budget was spent. It is an ordinary pod again once that is renewed."""
    if not (task.allocation and (rows := _spent_above(model, task.app))):
        return False
    # A placeholder got its room when its gang started.
    began = (task.allocation.choice.by == TAKEN_OVER and task.app.row.started_at) or task.allocation.decided_at
    asked = task.shape.requests
    return any(row.runs_idle and at <= began and name in asked for row in rows for name, at in row.spent_at.items())


def _spent_above(model: Model, app: App) -> list[Spending]:
    if not (model.all(Spending) and app.queue and (rows := model.index(Spent).rows)):
        return []
    return [rows[queue.path] for queue in app.queue.lineage if queue.path in rows]
