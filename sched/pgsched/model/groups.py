"""Mirrors of the objects that declare a gang or a queue, with the status that pgsched writes to them."""

from typing import Literal

from pgsched.model.pods import Topology
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Record, Value
from pgsched.model.resources import Resources

GroupPhase = Literal["", "Pending", "Inqueue", "Running", "Unknown", "Completed"]


class GroupStatus(Value, frozen=True):
    phase: GroupPhase = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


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


class QueueObject(Record, frozen=True):
    """A Queue, by name. Its place in the tree, and so `spec.path`, follows from its ancestors."""

    uid: str
    spec: QueueSpec
    parent: str = ""
