"""What ResourceClaims ask for. All of it is hashable, so that pods with equal claims share a shape."""

from pgsched.model.records import Value
from pgsched.model.taints import Toleration

Quantities = tuple[tuple[str, int], ...]
"""Names with amounts in thousandths, in order of name."""

MOST_DEVICES = 32
"""Kubernetes' limit for one claim."""


class Alternative(Value, frozen=True, cache_hash=True):
    """One way to serve a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str
    """As in an allocation's results: `main`, or `main/sub`."""
    device_class: str
    selectors: tuple[str, ...] = ()
    """CEL expressions."""
    count: int | None = 1
    """None asks for all that match."""
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Quantities = ()
    """By name as written, with a domain or without."""


class DeviceRequest(Value, frozen=True):
    name: str
    alternatives: tuple[Alternative, ...]


class DeviceConstraint(Value, frozen=True):
    attribute: str
    """`domain/name`."""
    distinct: bool = False
    requests: tuple[str, ...] = ()
    """None means all."""


class ClaimSpec(Value, frozen=True, cache_hash=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ClaimNeed(Value, frozen=True):
    name: str
    """That of its entry in `spec.resourceClaims`."""
    spec: ClaimSpec
    key: str = ""
    """The claim's, if other pods may share it or it was allocated already. Otherwise any equal claim fares the same."""


class ExtendedNeed(Value, frozen=True):
    """An extended resource that a DeviceClass serves on the nodes whose kubelet does not offer it."""

    resource: str
    """As the pod names it."""
    device_class: str
    count: int


class DeviceNeeds(Value, frozen=True, cache_hash=True):
    claims: tuple[ClaimNeed, ...] = ()
    extended: tuple[ExtendedNeed, ...] = ()
    obstacle: tuple[str, str] | None = None
    """The entry whose claim cannot be used, and why."""
    counted: tuple[tuple[str, int], ...] = ()
    """The amounts that the pod's requests have for its claims."""
