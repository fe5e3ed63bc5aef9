"""Reads a Queue."""

import math
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import resources
from pgsched.integrations.volcano.status import QueueStatus, with_queue_status
from pgsched.model.api import Decoded
from pgsched.model.groups import QueueObject
from pgsched.model.queue_specs import NodeGroups, QueueSpec
from pgsched.model.resources import CPU, MEMORY, Resources

HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
NODE_GROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"
COUNTED_PHASES = ("Pending", "Inqueue", "Running", "Unknown", "Completed")
FIELD_MANAGER = "pgsched"
"""The name that the API server takes from our User-Agent."""
_MAX_LEVELS = 32


class _Groups(wire.Wire):
    required: tuple[str, ...] = msgspec.field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[str, ...] = msgspec.field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class _Affinity(wire.Wire):
    node_group_affinity: _Groups = msgspec.field(default_factory=_Groups)
    node_group_anti_affinity: _Groups = msgspec.field(default_factory=_Groups)


class _Guarantee(wire.Wire):
    resource: wire.Quantities = {}


class _Spec(wire.Wire):
    weight: int = 1
    priority: int = 0
    parent: str = ""
    reclaimable: bool = True
    capability: wire.Quantities = {}
    deserved: wire.Quantities = {}
    guarantee: _Guarantee = msgspec.field(default_factory=_Guarantee)
    affinity: _Affinity = msgspec.field(default_factory=_Affinity)


class _Status(wire.Wire):
    state: str = ""
    allocated: wire.Quantities = {}
    pending: int = 0
    inqueue: int = 0
    running: int = 0
    unknown: int = 0
    completed: int = 0


class _ManagedFields(wire.Wire):
    manager: str = ""
    fields_v1: dict[str, dict[str, msgspec.Raw]] = {}


class _Meta(wire.ObjectMeta):
    managed_fields: tuple[_ManagedFields, ...] = ()


class _Queue(wire.Object):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_queue(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Queue)
    meta, given, status = found.metadata, found.spec, found.status
    spec = QueueSpec(
        "",
        object_name=meta.name,
        created_at=meta.created_at,
        closed=status.state not in ("", "Open"),
        weight=max(given.weight, 1),
        priority=given.priority,
        reclaimable=given.reclaimable,
        node_groups=_node_groups(given.affinity),
        hierarchy=_hierarchy(meta),
    )
    invalid = f"{NODE_GROUP_LIMITS} is not supported" if meta.annotations.get(NODE_GROUP_LIMITS) else ""
    try:
        capability = _amounts("capability", given.capability, keep_zeros=True)
        spec = replace(
            spec,
            # To Volcano, a capability of no CPU or no memory is no limit.
            maximum={name: amount for name, amount in capability.items() if amount or name not in (CPU, MEMORY)},
            guaranteed=_amounts("guarantee.resource", given.guarantee.resource),
            deserved=_amounts("deserved", given.deserved, keep_zeros=True),
        )
    except ValueError as error:
        invalid = str(error)
    version = meta.resource_version if status.state in ("", "Closing") else ""
    queue = QueueObject(meta.name, meta.uid, spec, given.parent, invalid, version=version)
    return meta.name, with_queue_status(queue, replace(_status(status), state_owner=_state_owner(meta)))


def _state_owner(meta: _Meta) -> int | None:
    for index, entry in enumerate(meta.managed_fields):
        if entry.manager == FIELD_MANAGER and "f:state" in entry.fields_v1.get("f:status", {}):
            return index
    return None


def _amounts(field: str, quantities: wire.Quantities, keep_zeros: bool = False) -> Resources:
    try:
        return resources(quantities, keep_zeros=keep_zeros)
    except ValueError as error:
        raise ValueError(f"spec.{field}: {error}") from None


def _node_groups(affinity: _Affinity) -> NodeGroups | None:
    near, apart = affinity.node_group_affinity, affinity.node_group_anti_affinity
    groups = NodeGroups(near.required, near.preferred, apart.required, apart.preferred)
    return None if groups == NodeGroups() else groups


def _hierarchy(meta: wire.ObjectMeta) -> tuple[tuple[str, float], ...]:
    names = meta.annotations.get(HIERARCHY, "").split("/")[:_MAX_LEVELS]
    weights = meta.annotations.get(HIERARCHY_WEIGHTS, "").split("/")
    levels = zip_longest(names, weights, fillvalue="")
    return tuple((name.strip()[:253], _weight(weight)) for name, weight in levels if name.strip())


def _weight(text: str) -> float:
    """As in Volcano, a weight that is missing, malformed or below 1 is 1."""
    try:
        weight = float(text) if text.isascii() else 1
    except ValueError:
        return 1
    return weight if math.isfinite(weight) and weight > 1 else 1


def _status(status: _Status) -> QueueStatus:
    try:
        allocated = resources(status.allocated)
    except ValueError:
        allocated = dict.fromkeys(status.allocated, -1)  # Equal to no real use, so it gets written again.
    counts = {phase: count for phase in COUNTED_PHASES if (count := getattr(status, phase.lower()))}
    return QueueStatus(status.state, allocated, counts)
