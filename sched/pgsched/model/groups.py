"""Mirrors of the objects that declare a gang or a queue, with the status that pgsched writes to them."""

from typing import Literal

from pgsched.model.effects import Effect, Urgency
from pgsched.model.pods import Topology
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Record, Value
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait

DEFAULT_QUEUE = "default"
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


class Group(Record, frozen=True):
    """A PodGroup. Its key is its app's."""

    uid: str
    namespace: str
    name: str
    created_at: float
    dialect: str
    queue: str = ""
    min_member: int = 1
    min_by_role: dict[str, int] = {}
    min_resources: Resources = {}
    priority_class: str = ""
    preemptable: bool | None = None
    max_wait_s: float | None = None
    run_time_s: float | None = None
    topology: Topology | None = None
    unsupported: str = ""
    """A hard requirement that pgsched cannot evaluate. The group waits."""
    invalid: str = ""
    """A malformed field, with its name, that must not be ignored. The group waits."""
    status: GroupStatus = GroupStatus()
    version: str = ""
    """Its resourceVersion while it has no conditions but a scheduler's: the precondition for replacing them all."""


class QueueObject(Record, frozen=True):
    """A Queue, by name. Its place in the tree, and so `spec.path`, follows from its ancestors."""

    uid: str
    spec: QueueSpec
    parent: str = ""
    invalid: str = ""
    """A field, with its name, that can be neither obeyed nor ignored. The queue's apps wait."""
    status: QueueStatus = QueueStatus()
    version: str = ""
    """Its resourceVersion while its state is one that pgsched moves on: the precondition for doing so."""
    state_owner: int | None = None
    """The index in its managedFields of an entry by which pgsched owns its state, as 0.2.0 came to."""


class ReportGroup(Effect, frozen=True):
    urgency = Urgency.STATUS
    status: GroupStatus
    since: float
    wait: Wait | None = None
    """What its Unschedulable condition says."""
    version: str = ""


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
