"""What a node reports about its CPUs."""

from pgsched.model.effects import Effect
from pgsched.model.records import Record, Ref

Cpus = tuple[int, ...]

BEST_EFFORT = "best-effort"
RESTRICTED = "restricted"
SINGLE_CELL = "single-numa-node"


class NumaReport(Record, frozen=True):
    """A Numatopology, by the node's name. A NUMA node is called a cell, to tell it from a node of the cluster."""

    uid: str = ""
    policy: str = ""
    """How the kubelet aligns the CPUs that it pins. Empty if it pins none, aligns none, or has not said which."""
    cells: tuple[Cpus, ...] = ()
    """The CPUs of each, with the threads of a core together."""
    free: Cpus = ()
    reserved: Cpus = ()
    pinned: dict[str, Cpus] = {}
    """By the pod's UID or else its `namespace/name`. Older exporters do not say."""
    unreadable: str = ""
    """What is wrong with it. It then has no policy."""

    @property
    def ref(self) -> Ref:
        return Ref("Numatopology", "", self.key, self.uid)


class NumaNote(Record, frozen=True):
    """What has been seen of the report with this key, and done about it."""

    report_uid: str
    had_node: bool = False
    """A report may come before its node, so only one that has lost its node is deleted."""
    deleting: bool = False
    announced: str = ""
    """What an event has said to be unreadable."""
    matched: dict[str, Cpus] = {}
    """The CPUs that it was last taken to show for each pod, by UID."""
    pods_had: Cpus = ()
    """The CPUs that it has shown as taken ever since they were matched with some pod, which may have ended."""


class DeleteNumaReport(Effect, frozen=True):
    pass
