"""Mirrors of the objects that declare a gang or a queue, in no dialect."""

from typing import Any

from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Record
from pgsched.model.resources import Resources
from pgsched.model.workload import PodSet, SubgroupPolicy, Topology

DEFAULT_QUEUE = "default"


class Group(Record, frozen=True):
    """An object that declares a gang, such as a PodGroup. Its key is its app's."""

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
    priority: int | None = None
    """Goes before its class's and its pods'."""
    may_preempt: bool = True
    preemptable: bool | None = None
    indivisible: bool = False
    """Its pods are evicted all together or not at all, also those beyond its minimum."""
    max_wait_s: float | None = None
    run_time_s: float | None = None
    topology: Topology | None = None
    subgroup_policies: tuple[SubgroupPolicy, ...] = ()
    """A pod goes by the first that takes it."""
    unsupported: str = ""
    """A hard requirement that pgsched cannot evaluate. The group waits."""
    invalid: str = ""
    """A malformed field, with its name, that must not be ignored. The group waits."""
    described_by_pods: bool = False
    """It only sizes the gang. Its pods say whose the app is, and of what priority, so there is none without them."""
    admitted: bool = False
    """Its status says that a scheduler has admitted it."""
    finished: bool = False
    """Its status says that it has run, so it awaits no pods."""
    status: dict[str, Any] = {}
    """For its integration. The engine does not read it."""
    version: str = ""
    """Its resourceVersion, while its integration needs that for a write."""

    @property
    def gang(self) -> PodSet:
        """Roles that ask for more in all than the gang's minimum are ignored."""
        roles = self.min_by_role if sum(self.min_by_role.values()) <= self.min_member else {}
        children = tuple(PodSet(role, size) for role, size in roles.items())
        return PodSet(size=self.min_member, children=children, topology=self.topology)


class GroupsUnknown(Record, frozen=True):
    """An API's groups cannot be listed. The key is how their apps' ids begin."""

    why: str


class QueueObject(Record, frozen=True):
    """A Queue, by name. Its place in the tree, and so `spec.path`, follows from its ancestors."""

    uid: str
    spec: QueueSpec
    parent: str = ""
    invalid: str = ""
    """A field, with its name, that can be neither obeyed nor ignored. The queue's apps wait."""
    status: dict[str, Any] = {}
    """For its integration. The engine does not read it."""
    version: str = ""
    """Its resourceVersion, while its integration needs that for a write."""
