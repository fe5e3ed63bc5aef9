"""Reads ResourceClaims, and pods' references to them."""

from collections.abc import Iterator

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.device_fields import Selector, decode_noting_unknown, expressions, quantities
from pgsched.integrations.kubernetes.quantity import nanos
from pgsched.integrations.kubernetes.selectors import node_terms
from pgsched.model.api import Decoded
from pgsched.model.caching import bounded_cache, shared
from pgsched.model.device_claims import AllocatedDevice, DeviceClaim
from pgsched.model.device_requests import MOST_DEVICES, Alternative, ClaimSpec, DeviceConstraint, DeviceRequest
from pgsched.model.pods import ClaimRef
from pgsched.model.resources import INT64_MAX
from pgsched.model.taints import Toleration

EXTENDED = "resource.kubernetes.io/extended-resource-claim"
FINALIZER = "resource.kubernetes.io/delete-protection"
_UID_LENGTH = 36


def claim_refs(pod: wire.Pod) -> tuple[ClaimRef, ...]:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    return tuple(
        ClaimRef(shared(each.name), each.resource_claim_name or made.get(each.name, ""), not each.resource_claim_name)
        for each in pod.spec.resource_claims
        if each.resource_claim_name or made.get(each.name) != ""
    )


class DeviceToleration(wire.Wire, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class _Capacity(wire.Wire):
    requests: wire.Quantities = {}


class Way(wire.Named):
    """A request's `exactly`, or an entry of its `firstAvailable`."""

    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _Capacity = msgspec.field(default_factory=_Capacity)


class Request(wire.Named):
    exactly: Way | None = None
    first_available: tuple[Way, ...] = ()

    @property
    def ways(self) -> dict[str, Way]:
        """By the name that they have in an allocation."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class _Constraint(wire.Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(wire.Wire):
    requests: tuple[Request, ...] | None = None
    constraints: tuple[_Constraint, ...] = ()


class _Spec(wire.Wire):
    devices: _Devices = msgspec.field(default_factory=_Devices)


class _DeviceId(wire.Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = msgspec.field(default="", name="shareID")

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.driver, self.pool, self.device, self.share_id


class _Result(_DeviceId):
    request: str = ""
    admin_access: bool = False
    consumed_capacity: wire.Quantities = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _Results(wire.Wire):
    results: tuple[_Result, ...] = ()


class _Allocation(wire.Wire):
    devices: _Results = msgspec.field(default_factory=_Results)
    node_selector: wire.NodeSelector | None = None


class Consumer(wire.Wire, omit_defaults=True):
    resource: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""


class _DeviceStatus(_DeviceId):
    conditions: tuple[wire.Condition, ...] | None = None


class _Status(wire.Wire):
    allocation: _Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[_DeviceStatus, ...] = ()


class _Meta(wire.ObjectMeta):
    finalizers: tuple[str, ...] = ()


class Claim(wire.Object):
    metadata: _Meta
    spec: dict[str, msgspec.Raw] = {}
    """It is read apart, so that the allocation counts whatever this holds."""
    status: _Status = msgspec.field(default_factory=_Status)


def decode_claim(raw: bytes) -> Decoded:
    claim = wire.decode(raw, Claim)
    meta, status, allocation = claim.metadata, claim.status, claim.status.allocation
    spec, unsupported = _spec(_without_config(claim.spec))
    others = (each for each in status.reserved_for if each.api_group or each.resource != "pods")
    if other := next(others, None):
        unsupported = unsupported or f"a reservation for {other.resource[: limits.KIND_LENGTH]}"
    awaited, failed = _conditions(status)
    return meta.key, DeviceClaim(
        meta.key,
        meta.uid,
        spec,
        limits.shortened(meta.controller.uid, _UID_LENGTH) if meta.controller else "",
        terminating=meta.deletion_timestamp is not None,
        extended=meta.annotations.get(EXTENDED) == "true",
        devices=tuple(map(_allocated, allocation.devices.results)) if allocation else None,
        reach=node_terms(allocation.node_selector) if allocation else None,
        reserved_for=tuple(limits.shortened(each.uid, _UID_LENGTH) for each in status.reserved_for),
        awaited=awaited,
        failed=failed,
        unsupported=unsupported,
        preallocated=allocation is not None and FINALIZER not in meta.finalizers,
    )


def _without_config(spec: dict[str, msgspec.Raw]) -> bytes:
    """Configuration may hold secrets, which must not stay in a cache."""
    devices = wire.decode(bytes(spec.get("devices", b"{}")), dict[str, msgspec.Raw])
    devices.pop("config", None)
    return wire.encode({**spec, "devices": devices})


@bounded_cache
def _spec(raw: bytes) -> tuple[ClaimSpec, str]:
    """With what is not supported. Of such a spec only enough is kept to tell the classes of allocated devices."""
    try:
        spec, unknown = decode_noting_unknown(raw, _Spec)
        requests = spec.devices.requests or ()
        unsupported = f"the field spec.{unknown}" if unknown else next(_odd_forms(spec.devices), "")
    except ValueError:
        return ClaimSpec(), "the form of its spec"
    if unsupported := unsupported or _excess(requests, len(raw)):
        return ClaimSpec(tuple(map(_outline, requests))), unsupported
    constraints = (
        DeviceConstraint(each.match_attribute or each.distinct_attribute, not each.match_attribute, each.requests)
        for each in spec.devices.constraints
    )
    return ClaimSpec(tuple(map(_request, requests)), tuple(constraints)), ""


def _odd_forms(devices: _Devices) -> Iterator[str]:
    for request in devices.requests or ():
        if bool(request.exactly) == bool(request.first_available):
            yield f"the form of request {request.name}"
        for name, way in request.ways.items():
            if way.allocation_mode not in ("ExactCount", "All"):
                yield f"the allocationMode of request {name}"
            if not all(each.cel for each in way.selectors):
                yield f"a selector of request {name}"
            if any(each.operator not in ("", "Equal", "Exists") for each in way.tolerations):
                yield f"a toleration of request {name}"
            if not all(0 <= nanos(each) // 10**6 < INT64_MAX for each in way.capacity.requests.values()):
                yield f"the amount of a capacity in request {name}"
    if any(bool(each.match_attribute) == bool(each.distinct_attribute) for each in devices.constraints):
        yield "the form of a constraint"


def _excess(requests: tuple[Request, ...], size: int) -> str:
    fewest = sum(min(way.count for way in each.ways.values()) for each in requests)
    capacities = {name for each in requests for way in each.ways.values() for name in way.capacity.requests}
    return limits.excess(
        ("the number of devices that it asks for", fewest, MOST_DEVICES),
        ("the size in bytes of its requests and constraints", size, limits.CLAIM_BYTES),
    ) or limits.resource_excess("its requests for capacity", list(capacities))


def _request(request: Request) -> DeviceRequest:
    ways = request.ways.items()
    return DeviceRequest(
        request.name, tuple(_alternative(name, way) for name, way in ways if way.count <= MOST_DEVICES)
    )


def _alternative(name: str, way: Way) -> Alternative:
    return Alternative(
        name,
        way.device_class_name,
        expressions(way.selectors),
        None if way.allocation_mode == "All" else way.count,
        way.admin_access,
        tuple(Toleration(it.key, it.effect, None if it.operator == "Exists" else it.value) for it in way.tolerations),
        quantities(way.capacity.requests),
    )


def _outline(request: Request) -> DeviceRequest:
    ways = request.ways.items()
    outlines = (Alternative(name, way.device_class_name, admin_access=way.admin_access) for name, way in ways)
    return DeviceRequest(request.name, tuple(outlines))


def _allocated(result: _Result) -> AllocatedDevice:
    return AllocatedDevice(
        shared(result.request),
        shared(result.driver),
        shared(result.pool),
        shared(result.device),
        result.admin_access,
        quantities(result.consumed_capacity) if result.share_id else None,
        result.binding_conditions,
        result.binding_failure_conditions,
    )


def _conditions(status: _Status) -> tuple[str, str]:
    """A binding condition that is not yet true, and a failure condition that is."""
    true = {each.key: {it.type for it in each.conditions or () if it.status == "True"} for each in status.devices}
    awaited = failed = ""
    for result in status.allocation.devices.results if status.allocation else ():
        met = true.get(result.key, ())
        awaited = awaited or next((each for each in result.binding_conditions if each not in met), "")
        failed = failed or next((each for each in result.binding_failure_conditions if each in met), "")
    return awaited, failed
