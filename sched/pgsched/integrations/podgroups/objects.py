"""Reads PodGroups. The versions differ, for a scheduler, only in `disruptionMode` and in the fields that they add."""

from typing import Any

import msgspec

from pgsched.integrations.installation import PLAIN
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.hints import hints
from pgsched.integrations.podgroups.status import (
    DISRUPTION_TARGET,
    INITIALLY_SCHEDULED,
    MESSAGE_LENGTH,
    SCHEDULED,
    Condition,
    GroupStatus,
)
from pgsched.model.api import Decoded
from pgsched.model.groups import Group
from pgsched.model.workload import Topology

ID_PREFIX = "schedulinggroup:"
"""Keeps its apps apart from those of other APIs' PodGroups of the same name."""


class _Gang(wire.Wire):
    min_count: int = 1


class _Policy(wire.Wire):
    basic: wire.Wire | None = None
    gang: _Gang | None = None


class _Level(wire.Wire):
    key: str


class _Constraints(wire.Wire):
    topology: tuple[_Level, ...] = ()


class _DisruptionMode(wire.Wire):
    all: wire.Wire | None = None


class _Spec(wire.Wire):
    scheduling_policy: _Policy
    scheduling_constraints: _Constraints = msgspec.field(default_factory=_Constraints)
    disruption_mode: _DisruptionMode | str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[wire.Named, ...] = ()


class _Condition(wire.Condition):
    message: str = ""


class _Status(wire.Wire):
    conditions: tuple[_Condition, ...] = ()


class _PodGroup(wire.Object):
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


def is_ours(key: str) -> bool:
    return f"/{ID_PREFIX}" in key


def decode_group(api_version: str, raw: bytes) -> Decoded:
    found = wire.decode(raw, _PodGroup)
    meta, spec, hinted = found.metadata, found.spec, hints(found.metadata.annotations)
    key = f"{meta.namespace}/{ID_PREFIX}{meta.name}"
    gang, levels, mode = spec.scheduling_policy.gang, spec.scheduling_constraints.topology, spec.disruption_mode
    indivisible = mode == "PodGroup" if isinstance(mode, str) else mode.all is not None
    return key, Group(
        key,
        meta.uid,
        meta.namespace,
        meta.name,
        meta.created_at,
        PLAIN,
        min_member=max(gang.min_count if gang else 0, int(indivisible)),  # Only what has a minimum is evicted whole.
        priority_class=spec.priority_class_name,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        indivisible=indivisible,
        run_time_s=hinted.run_time_s,
        topology=Topology(levels[0].key, required=True) if levels else hinted.topology,
        unsupported=_unsupported(spec),
        invalid=hinted.invalid,
        described_by_pods=True,
        status=_status(api_version, found),
        version=meta.resource_version,
    )


def _unsupported(spec: _Spec) -> str:
    if spec.parent_composite_pod_group_name:
        return "a group within a CompositePodGroup (spec.parentCompositePodGroupName)"
    if spec.resource_claims:
        return "claims that a PodGroup's pods share (spec.resourceClaims)"
    if len(spec.scheduling_constraints.topology) > 1:
        return "more than one key in a PodGroup's spec.schedulingConstraints.topology"
    if not (spec.scheduling_policy.basic or spec.scheduling_policy.gang):
        return "a PodGroup's spec.schedulingPolicy that is neither basic nor gang"
    return ""


def _status(api_version: str, found: _PodGroup) -> dict[str, Any]:
    """As it would come back from the database, with lists for tuples."""
    own = [each for each in found.status.conditions if each.type in (SCHEDULED, INITIALLY_SCHEDULED, DISRUPTION_TARGET)]
    status = GroupStatus(
        api_version,
        found.metadata.generation,
        tuple(Condition(each.type, each.status == "True", each.reason, each.message[:MESSAGE_LENGTH]) for each in own),
        {each.type: each.last_transition_time.timestamp() for each in own if each.last_transition_time},
    )
    return msgspec.json.decode(wire.encode(status), type=dict[str, Any])
