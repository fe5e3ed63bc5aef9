"""The status of PodGroups and Queues, and the effects that write it."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from pgsched.model.effects import Effect, Urgency
from pgsched.model.groups import Group, QueueObject
from pgsched.model.records import Value
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait

SCHEDULED = "Scheduled"
UNSCHEDULABLE = "Unschedulable"

GroupPhase = Literal["", "Pending", "Inqueue", "Running", "Unknown", "Completed"]


class GroupStatus(Value, frozen=True):
    phase: GroupPhase = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[tuple[str, str], ...] = ()
    """The type of each, and an id that stands for what it says."""


class QueueStatus(Value, frozen=True):
    state: str = ""
    allocated: Resources = {}
    groups: dict[str, int] = {}
    """How many are in each phase, without zeros."""
    state_owner: int | None = None
    """The index in its managedFields of an entry by which pgsched owns its state, which it then gives up."""


class ReportGroup(Effect, frozen=True):
    urgency = Urgency.STATUS

    status: GroupStatus
    since: float
    wait: Wait | None = None
    """What its Unschedulable condition says."""
    version: str = ""
    """Set while it has no conditions but a scheduler's: the precondition for replacing them all."""


class ReportQueue(Effect, frozen=True):
    urgency = Urgency.STATUS

    status: QueueStatus
    dropped: tuple[str, ...] = ()
    """Resources that its status lists and that it no longer uses."""
    version: str = ""
    """Set when its state is to change, which must not undo someone's closing or opening it."""


class ReleaseQueueState(Effect, frozen=True):
    urgency = Urgency.STATUS

    entry: int


class CreateQueue(Effect, frozen=True):
    urgency = Urgency.STATUS


def group_status(group: Group) -> GroupStatus:
    return msgspec.convert(group.status, GroupStatus)


def queue_status(queue: QueueObject) -> QueueStatus:
    return msgspec.convert(queue.status, QueueStatus)


def with_group_status(group: Group, status: GroupStatus) -> Group:
    admitted = status.phase in ("Inqueue", "Running", "Unknown")
    return replace(group, status=_as_json(status), admitted=admitted, finished=status.phase == "Completed")


def with_queue_status(queue: QueueObject, status: QueueStatus) -> QueueObject:
    return replace(queue, status=_as_json(status))


def _as_json(status: Value) -> dict[str, Any]:
    """As it would come back from the database, with lists for tuples."""
    return msgspec.json.decode(msgspec.json.encode(status), type=dict[str, Any])
