"""A pod in memory, with what has been decided about it and what it counts against."""

from __future__ import annotations

from enum import IntEnum
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct

from pgsched.model.constraints import Labels
from pgsched.model.decisions import Allocation, Promise, TaskRow
from pgsched.model.pods import ENDED_PHASES, ClaimUse, Member, Pod
from pgsched.model.shapes import Shape
from pgsched.model.states import TaskState

if TYPE_CHECKING:
    from pgsched.model.apps import App
    from pgsched.model.queues import Queue


class Status(IntEnum):
    """What a task is to its app."""

    IDLE = 0
    """Not to be placed now: gated, failing, or not yet submitted."""
    PENDING = 1
    HELD = 2
    """It has room, but may not bind yet."""
    PLACED = 3
    """Binding, bound or running."""
    LEAVING = 4
    """Evicted or terminating. It still has its room."""
    SUCCEEDED = 5
    FAILED = 6
    FOREIGN = 7
    """Another scheduler's member of the group."""
    DISCOUNTED = 8
    """Succeeded, but no help to its gang: it is of an earlier run, or it was deleted and stopped cleanly."""


# In Python 3.11, looking a member up in its enum costs as much as three calls. What runs for each pod uses these.
IDLE, PENDING, HELD, PLACED, LEAVING, SUCCEEDED, FAILED, FOREIGN, DISCOUNTED = Status

STANDING = frozenset({HELD, PLACED})
HAS_ROOM = STANDING | {LEAVING}
_traits = attrgetter("namespace", "labels", "claims", "member", "priority", "daemon")
_WAITING = frozenset({TaskState.SCHEDULING})
_TOLD_TO_GO = frozenset({TaskState.EVICTING, TaskState.KILLING})


class NodeUsage(Struct, frozen=True, gc=False):
    """A task's presence on a node."""

    row: int
    shape: Shape
    namespace: str
    labels: Labels
    claims: tuple[ClaimUse, ...]
    promise: Promise | None
    terminating: bool


class QueueUsage(Struct, frozen=True):
    """A task's part in the totals of its app and queue."""

    app: App
    queue: Queue | None
    status: Status
    shape: Shape
    role: str
    priority: int
    user: str
    user_groups: tuple[str, ...]


class Task:
    """Any pod that the model knows, also another scheduler's.

    `pod` and `shape` are there for every task that a hook is given. Only between a pod's deletion and the next cycle,
    or while rows are being read, can a task's other rows be without them: `exists` says so. Both include the pod's
    `ExtraRequests`.
    """

    __slots__ = (
        "allocation",
        "app",
        "assumed_gone",
        "exists",
        "is_live",
        "member",
        "node_usage",
        "pod",
        "queue_usage",
        "row",
        "shape",
        "uid",
    )
    pod: Pod
    member: Member
    """Its pod's. Another scheduler's task has none."""
    shape: Shape
    app: App
    """Set for every task that has a charge."""

    def __init__(self, uid: str) -> None:
        self.uid = uid
        self.exists = False
        self.is_live = False
        """Whether it is pgsched's, and has neither ended nor gone."""
        self.row: TaskRow | None = None
        self.allocation: Allocation | None = None
        self.node_usage: NodeUsage | None = None
        self.queue_usage: QueueUsage | None = None
        self.assumed_gone = False
        """A Statement counts it as gone."""

    def __repr__(self) -> str:
        return f"<Task {self.pod.namespace}/{self.pod.name}>" if self.exists else f"<Task {self.uid}>"

    @property
    def status(self) -> Status | None:
        return self.queue_usage.status if self.queue_usage else None

    @property
    def priority(self) -> int:
        """Its group's priority if it has a group, else its pod's."""
        return self.queue_usage.priority if self.queue_usage else self.pod.priority

    @property
    def run_time_s(self) -> float | None:
        """The upper bound that it or its group declares."""
        if self.pod.member is None:
            return None
        own, group = self.pod.member.run_time_s, self.app.group.run_time_s if self.app.group else None
        return min(own, group) if own and group else own or group

    def like(self, other: Task) -> bool:
        """Whether only names and times tell the two apart. For tasks that have a charge."""
        app = self.app
        return (
            self.shape is other.shape
            and _traits(self.pod) == _traits(other.pod)
            and app.queue is other.app.queue
            and app.group is other.app.group
        )

    def due_status(self) -> Status:
        """The one that follows from its rows. Its charge has it once the model has caught up."""
        pod, row, allocation = self.pod, self.row, self.allocation
        if pod.member is None:
            return FOREIGN
        if pod.phase in ENDED_PHASES:
            return SUCCEEDED if pod.phase == "Succeeded" else FAILED
        if self.assumed_gone:
            return IDLE
        if not (pod.node or allocation):
            return PENDING if row and row.state in _WAITING and pod.gone_by is None else IDLE
        if pod.gone_by is not None or (row and row.state in _TOLD_TO_GO):
            return LEAVING
        return HELD if allocation and allocation.held_until is not None and not pod.node else PLACED
