"""What is simulated, wherever it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from msgspec import structs

from pgsched.integrations.config import UNCONFIGURED
from pgsched.model.budgets import Use
from pgsched.model.config import Config
from pgsched.model.extras import ExtraAllocatable, ExtraRequests
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.resources import Resources, less

MOST_PODS = 1_000_000
MOST_NODES = 20_000
GPU_MODEL = "nvidia.com/gpu.product"


class Submission(NamedTuple):
    at: float
    pod: Pod
    """Bound, with its time of start, if it runs from before the simulation."""
    run_s: float = inf
    gives_up_at: float = inf
    """When it is deleted if it has not started."""
    restarts: bool = True
    """If it is evicted, a new pod takes its place and runs from the beginning."""
    recorded_start: float | None = None
    job: str = ""
    """Set where the input says which job it is part of. Otherwise its group or its controller does."""
    follows: tuple[int, float] | None = None
    """In place of `at`: the index of the submission after whose end it comes, and how long after."""


def in_group(pod: Pod) -> Pod:
    """For a pod of an owner's gang, for which a group stands in."""
    assert pod.member
    return structs.replace(pod, member=structs.replace(pod.member, needs_group=True))


def without_claims(pod: Pod, requests: Resources) -> Pod:
    """For nodes that have amounts of devices, and no slices."""
    constraints = (
        structs.replace(pod.constraints, device_needs=None) if pod.constraints.device_needs else pod.constraints
    )
    return structs.replace(pod, requests=requests, constraints=constraints, resource_claims=(), extended_claim="")


class Room(NamedTuple):
    """What a node can give to the jobs of a trace."""

    amounts: Resources
    gpu_model: str = ""


class NodeEvent(NamedTuple):
    at: float
    name: str
    node: Node | None


@dataclass
class Workload:
    start: float
    until: float | None = None
    """Without it, the simulation goes on until nothing more can happen."""
    submissions: list[Submission] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    """Each comes at its time of creation, and goes with its last pod."""
    nodes: list[Node] = field(default_factory=list)
    node_events: list[NodeEvent] = field(default_factory=list)
    setting: list[Record] = field(default_factory=list)
    """Whatever else exists from the start: queues, priority classes, other schedulers' pods."""
    extra_requests: dict[str, ExtraRequests] = field(default_factory=dict)
    extra_allocatable: dict[str, ExtraAllocatable] = field(default_factory=dict)
    """With `extra_requests`: what a dump's slices and claims amount to. The engine works that out for itself."""
    config: Config = UNCONFIGURED
    later_configs: list[tuple[float, Config]] = field(default_factory=list)
    earlier_use: dict[str, dict[str, Use]] = field(default_factory=dict)
    """For budgets: what each queue had used in the `day`, `week` and `month` of the start."""
    queue_by_namespace: dict[str, str] = field(default_factory=dict)
    """For a table, whose namespaces are made up: the queue that each stands for."""
    recorded: bool = False
    """It really ran, so the simulated starts can be compared with the recorded ones."""
    notes: list[str] = field(default_factory=list)
    """What had to be assumed or left out."""

    def requests(self, pod: Pod) -> Resources:
        extra = self.extra_requests.get(pod.key)
        return (extra.added_to(pod) if extra else pod).requests

    def with_devices(self, node: Node) -> Node:
        extra = self.extra_allocatable.get(node.key)
        return extra.added_to(node) if extra else node

    def rooms(self) -> list[Room]:
        """What other schedulers' pods leave of each node."""
        rooms = {node.key: self.with_devices(node).allocatable for node in self.nodes}
        for each in self.setting:
            if isinstance(each, Pod) and not each.member and not each.ended and each.node in rooms:
                rooms[each.node] = less(rooms[each.node], self.requests(each))
        return [Room(rooms[node.key], node.labels.get(GPU_MODEL, "")) for node in self.nodes]

    def reconfigured(self, change: Callable[[Config], Config]) -> "Workload":
        later = [(at, change(config)) for at, config in self.later_configs]
        return replace(self, config=change(self.config), later_configs=later)
