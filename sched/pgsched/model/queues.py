"""A queue in memory: its place in the tree and the totals of its subtree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgsched.model.queue_specs import QueueSpec
from pgsched.model.resources import Resources, RunningTotal, add, less
from pgsched.model.tasks import HAS_ROOM, LEAVING, PENDING, QueueUsage

if TYPE_CHECKING:
    from pgsched.model.apps import App


class Queue:
    """It exists while it has a row, an app or a child."""

    __slots__ = (
        "_allocated", "_pending", "apps", "children", "exists", "leaving", "lineage", "parent", "path", "priorities",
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
        self.leaving: Resources = {}
        self.priorities: dict[int, int] = {}
        """How many of its own held and placed tasks have each priority."""
        self._allocated, self._pending = RunningTotal(), RunningTotal()

    def __repr__(self) -> str:
        return f"<Queue {self.path}>"

    @property
    def allocated(self) -> Resources:
        """Of the tasks that are held, placed or leaving."""
        return self._allocated.read()

    @property
    def pending(self) -> Resources:
        return self._pending.read()

    @property
    def staying(self) -> Resources:
        """What it will use once its leaving tasks have gone."""
        return less(self.allocated, self.leaving) if self.leaving else self.allocated

    def account(self, usage: QueueUsage, sign: int) -> None:
        status, requests = usage.status, usage.shape.requests
        if status is PENDING:
            for queue in self.lineage:
                queue._pending.add(requests, sign)
        elif status in HAS_ROOM:
            for queue in self.lineage:
                queue._allocated.add(requests, sign)
            if status is LEAVING:
                for queue in self.lineage:
                    add(queue.leaving, requests, sign)
            elif count := self.priorities.get(usage.priority, 0) + sign:
                self.priorities[usage.priority] = count
            else:
                del self.priorities[usage.priority]
