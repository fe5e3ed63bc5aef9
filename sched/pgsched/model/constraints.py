"""Where a pod may run and would like to run. All of it is hashable, so that equal needs share a shape."""

from collections.abc import Callable, Mapping
from typing import Literal

from pgsched.model.device_requests import DeviceNeeds
from pgsched.model.records import Value
from pgsched.model.taints import Toleration
from pgsched.model.vgpu import CardNeeds

Labels = dict[str, str]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]


class Requirement(Value, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, satisfies this."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not (value.isascii() and value.isdigit()) or int(value) >= 2**63:
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound


Selector = tuple[Requirement, ...]
"""All requirements must hold, so the empty selector matches everything."""

NOTHING: Selector = (Requirement("", "In"),)
"""What a null or malformed selector becomes."""

NODE_NAME = "@name"
"""The key by which a node selector tests the node's name. No label can have it."""


HOSTNAME = "kubernetes.io/hostname"


def only_node(terms: tuple[Selector, ...] | None) -> str:
    """The name or hostname of the one node that a pod is tied to, as a DaemonSet's is. Empty if it has a choice."""

    def named(term: Selector) -> str:
        naming = (each for each in term if each.key in (NODE_NAME, HOSTNAME) and each.operator == "In")
        return next((each.values[0] for each in naming if len(each.values) == 1), "")

    names = {named(term) for term in terms or ()}
    return names.pop() if len(names) == 1 else ""


def matches_any(terms: tuple[Selector, ...] | None, label: Callable[[str], str | None]) -> bool:
    """For one node, given its `label`. None means any node."""
    return terms is None or any(all(each.accepts(label(each.key)) for each in term) for term in terms)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 (`all` takes twice as long, several times for each placement)
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


ANY_ADDRESS = "0.0.0.0"


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS

    def conflicts(self, other: "HostPort") -> bool:
        same_address = self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        return (self.port, self.protocol) == (other.port, other.protocol) and same_address


class PodTerm(Value, frozen=True, cache_hash=True):
    """Pods to be near to or apart from. `namespaces` already holds the owner's when the term names none."""

    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class Spread(Value, frozen=True):
    """A topology spread constraint, with matchLabelKeys merged into the selector."""

    topology_key: str
    selector: Selector
    namespace: str
    max_skew: int = 1
    hard: bool = True
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class Constraints(Value, frozen=True, cache_hash=True):
    node_terms: tuple[Selector, ...] | None = None
    """A node must match one of these. The nodeSelector is part of each. None means any node."""
    preferred_nodes: tuple[tuple[int, Selector], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    near: tuple[PodTerm, ...] = ()
    apart: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[tuple[int, PodTerm], ...] = ()
    """Weighted terms. Anti-affinity has a negative weight."""
    spreads: tuple[Spread, ...] = ()
    images: tuple[str, ...] = ()
    disks: tuple[tuple[str, bool], ...] = ()
    """Inline disks that exclude other users on a node: an identity, and whether readers may share it."""
    numa_policy: str = ""
    exclusive_cpus: tuple[int, ...] = ()
    """Whole CPUs that each container of a Guaranteed pod would have pinned."""
    node_features: tuple[str, ...] = ()
    """Those that a node must declare."""
    device_needs: DeviceNeeds | None = None
    """From its `ExtraRequests`. A stored pod never has it."""
    cards: CardNeeds | None = None

    @property
    def needs_particular_parts(self) -> bool:
        """Whether two nodes with the same amounts free may differ for it."""
        return bool(self.exclusive_cpus or self.device_needs or self.cards or self.disks)

    @property
    def has_preferences(self) -> bool:
        return bool(self.preferred_nodes or self.preferred_pods) or not all(each.hard for each in self.spreads)

    @property
    def shares_a_claim(self) -> bool:
        return self.device_needs is not None and any(need.key for need in self.device_needs.claims)


UNCONSTRAINED = Constraints()
