"""A queue in memory: its place in the tree and the totals of its subtree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgsched.model.queue_specs import QueueSpec
from pgsched.model.resources import Resources, add, less
from pgsched.model.tasks import HAS_ROOM, Charge, Status

if TYPE_CHECKING:
    from pgsched.model.apps import App


class Queue:
    """It exists while it has a row, an app or a child."""

    __slots__ = (
        "allocated", "apps", "children", "exists", "leaving", "lineage", "parent", "path", "pending", "priorities",
        "spec",
    )  # fmt: skip

    def __init__(self, path: str, parent: Queue | None) -> None:
        self.path = path
        self.parent = parent
        self.lineage: tuple[Queue, ...] = (self, *parent.lineage) if parent else (self,)
        """Itself, then its ancestors."""
        self.children: dict[str, Queue] = {}
        self.exists = False
        """Whether it has a row."""
        self.spec = QueueSpec(path)
        self.apps: dict[str, App] = {}
        """Its own, not its children's."""
        self.allocated: Resources = {}
        """Of the tasks that are held, placed or leaving."""
        self.leaving: Resources = {}
        self.pending: Resources = {}
        self.priorities: dict[int, int] = {}
        """How many of its own held and placed tasks have each priority."""

    def __repr__(self) -> str:
        return f"<Queue {self.path}>"

    @property
    def staying(self) -> Resources:
        """What it will use once its leaving tasks have gone."""
        return less(self.allocated, self.leaving) if self.leaving else self.allocated

    def account(self, charge: Charge, sign: int) -> None:
        status, requests = charge.status, charge.shape.requests
        if status is Status.PENDING:
            for queue in self.lineage:
                add(queue.pending, requests, sign)
        elif status in HAS_ROOM:
            for queue in self.lineage:
                add(queue.allocated, requests, sign)
                if status is Status.LEAVING:
                    add(queue.leaving, requests, sign)
            if status is not Status.LEAVING:
                if count := self.priorities.get(charge.priority, 0) + sign:
                    self.priorities[charge.priority] = count
                else:
                    del self.priorities[charge.priority]
