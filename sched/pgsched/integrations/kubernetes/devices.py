"""Reads ResourceSlices, DeviceClasses and DeviceTaintRules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.device_claims import decode_claim
from pgsched.integrations.kubernetes.device_fields import (
    API,
    Selector,
    decode_noting_unknown,
    expressions,
    quantities,
    thousandths,
)
from pgsched.integrations.kubernetes.quantity import Quantity
from pgsched.integrations.kubernetes.selectors import node_terms
from pgsched.model.api import Decoded, Watched
from pgsched.model.caching import bounded_cache, shared
from pgsched.model.constraints import NOTHING
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.device_requests import Quantities
from pgsched.model.devices import (
    Attribute,
    Capacity,
    Device,
    DeviceClass,
    DeviceSlice,
    DevicesUnknown,
    DeviceTaintRule,
)
from pgsched.model.records import Record
from pgsched.model.resources import INT64_MAX
from pgsched.model.taints import REPELLING_EFFECTS, Taint
from pgsched.model.volumes import Reach

_RULE_VERSIONS = ("v1", "v1beta2", "v1alpha3")
_ATTRIBUTE_KINDS = ("int", "bool", "string", "version")


def watched() -> list[Watched]:
    return [
        _collection("resourceslices", DeviceSlice, decode_slice),
        _collection("deviceclasses", DeviceClass, decode_class),
        _collection("resourceclaims", DeviceClaim, decode_claim),
        *map(_rules, _RULE_VERSIONS),
    ]


def _collection(name: str, kind: type[Record], decode: Callable[[bytes], Decoded]) -> Watched:
    return Watched(
        name,
        path(name, api=API),
        kind,
        decode,
        optional=True,
        may_deny=True,
        if_absent=DevicesUnknown(name, "the cluster does not serve resource.k8s.io/v1"),
        if_denied=DevicesUnknown(name, f"pgsched lacks the right to list {name}"),
    )


def _rules(version: str) -> Watched:
    """A cluster that serves several versions shows a rule in each, which taints nothing more."""
    name = f"devicetaintrules.{version}"
    return Watched(
        name,
        path("devicetaintrules", api=f"/apis/resource.k8s.io/{version}"),
        DeviceTaintRule,
        partial(decode_rule, version),
        lambda key: key.startswith(f"{version}/"),
        optional=True,
        may_deny=True,
        if_denied=DevicesUnknown(name, "pgsched lacks the right to list devicetaintrules"),
    )


class _Located(wire.Wire):
    node_name: str = ""
    node_selector: wire.NodeSelector | None = None
    all_nodes: bool = False

    @property
    def reach(self) -> Reach:
        return None if self.node_name or self.all_nodes else node_terms(self.node_selector) or (NOTHING,)


class _Counter(wire.Wire):
    value: Quantity = 0


class _Counters(wire.Wire):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Counter] = {}


class _Range(wire.Wire):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class _Policy(wire.Wire):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range = msgspec.field(default_factory=_Range)


class _Capacity(_Counter):
    request_policy: _Policy = msgspec.field(default_factory=_Policy)


class _Taint(wire.Wire):
    key: str = ""
    effect: str = ""
    value: str = ""
    time_added: str | None = None


class _Device(_Located):
    name: str = ""
    attributes: dict[str, msgspec.Raw] = {}
    capacity: dict[str, msgspec.Raw] = {}
    consumes_counters: tuple[_Counters, ...] = ()
    taints: tuple[_Taint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False


class _Pool(wire.Named):
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Located):
    driver: str = ""
    pool: _Pool = msgspec.field(default_factory=_Pool)
    per_device_node_selection: bool = False
    devices: tuple[msgspec.Raw, ...] | None = None
    shared_counters: tuple[_Counters, ...] = ()
    partition_type_attribute: str = ""
    """It has no bearing on allocation."""


class _Specified(wire.Object):
    spec: msgspec.Raw = msgspec.Raw(b"{}")


def decode_slice(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Specified)
    spec, unknown = decode_noting_unknown(bytes(found.spec), _SliceSpec)
    per_device = spec.per_device_node_selection
    devices = tuple(_device(bytes(each), per_device) for each in spec.devices or ())
    return found.metadata.name, DeviceSlice(
        found.metadata.name,
        shared(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        spec.node_name,
        None if per_device else spec.reach,
        per_device,
        tuple(replace(each, unsupported=f"the field spec.{unknown}") for each in devices) if unknown else devices,
        _counters(spec.shared_counters),
    )


@bounded_cache
def _device(raw: bytes, per_device: bool) -> Device:
    """One that cannot be allocated keeps its counters, since another scheduler may allocate it."""
    device, unknown = decode_noting_unknown(raw, _Device)
    attributes = {name: _attribute(name, bytes(text)) for name, text in sorted(device.attributes.items())}
    capacity = {name: _capacity(name, bytes(text)) for name, text in sorted(device.capacity.items())}
    unsupported = [
        *([f"the field {unknown}"] if unknown else ()),
        *(f"the type of attribute {name}" for name, read in attributes.items() if not read),
        *(f"the form or size of capacity {name}" for name, read in capacity.items() if not read),
    ]
    return Device(
        shared(device.name),
        tuple(filter(None, attributes.values())),
        tuple(filter(None, capacity.values())),
        device.allow_multiple_allocations,
        _counters(device.consumes_counters),
        tuple(Taint(each.key, each.effect, each.value) for each in device.taints if each.effect in REPELLING_EFFECTS),
        device.node_name,
        device.reach if per_device else None,
        device.binds_to_node,
        device.binding_conditions,
        device.binding_failure_conditions,
        unsupported[0] if unsupported else "",
    )


# Devices that differ in a UUID still share the rest.
@bounded_cache
def _attribute(name: str, raw: bytes) -> tuple[str, Attribute] | None:
    forms: list[tuple[Any, Any]] = list(wire.decode(raw, dict[str, Any]).items())
    return (shared(name), Attribute(*forms[0])) if len(forms) == 1 and forms[0][0] in _ATTRIBUTE_KINDS else None


@bounded_cache
def _capacity(name: str, raw: bytes) -> tuple[str, Capacity] | None:
    capacity, unknown = decode_noting_unknown(raw, _Capacity)
    policy, amount = capacity.request_policy, thousandths(capacity.value)
    if unknown or amount == INT64_MAX:
        return None
    bounds = policy.default, policy.valid_range.min, policy.valid_range.max, policy.valid_range.step
    default, least, most, step = (None if each is None else thousandths(each) for each in bounds)
    return name, Capacity(amount, default, tuple(sorted(map(thousandths, policy.valid_values))), least, most, step)


def _counters(sets: tuple[_Counters, ...]) -> tuple[tuple[str, Quantities], ...]:
    return tuple(
        (shared(each.counter_set or each.name), quantities({name: it.value for name, it in each.counters.items()}))
        for each in sets
    )


class _ClassSpec(wire.Wire):
    selectors: tuple[Selector, ...] = ()
    config: tuple[msgspec.Raw, ...] = ()
    extended_resource_name: str = ""


def decode_class(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Specified)
    spec, unknown = decode_noting_unknown(bytes(found.spec), _ClassSpec)
    return found.metadata.name, DeviceClass(
        found.metadata.name,
        expressions(spec.selectors),
        spec.extended_resource_name,
        found.metadata.created_at,
        bool(spec.config),
        unknown and f"the field spec.{unknown}",
    )


class _RuleSelector(wire.Wire):
    """Passing over a field that is not known taints more devices, which is the safe side."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()


class _RuleSpec(wire.Wire):
    device_selector: _RuleSelector | None = None
    taint: _Taint = msgspec.field(default_factory=_Taint)


class _Rule(wire.Object):
    spec: _RuleSpec = msgspec.field(default_factory=_RuleSpec)


def decode_rule(version: str, raw: bytes) -> Decoded:
    rule = wire.decode(raw, _Rule)
    key, selector, taint = f"{version}/{rule.metadata.name}", rule.spec.device_selector, rule.spec.taint
    if selector is None or taint.effect not in REPELLING_EFFECTS:
        return key, None
    return key, DeviceTaintRule(
        key,
        Taint(taint.key, taint.effect, taint.value),
        selector.driver,
        selector.pool,
        selector.device,
        selector.device_class_name,
        expressions(selector.selectors),
    )
