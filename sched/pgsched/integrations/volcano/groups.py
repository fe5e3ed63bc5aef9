"""Reads a PodGroup."""

from typing import cast, get_args

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.installation import VOLCANO
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.hints import hints
from pgsched.integrations.kubernetes.quantity import duration_s, resources, truth
from pgsched.integrations.volcano import network, subgroups
from pgsched.integrations.volcano.pods import PREEMPTABLE, setting
from pgsched.integrations.volcano.status import SCHEDULED, UNSCHEDULABLE, GroupPhase, GroupStatus, with_group_status
from pgsched.model.api import Decoded
from pgsched.model.groups import DEFAULT_QUEUE, Group
from pgsched.model.resources import Resources

MAX_WAIT = "sla-waiting-time"


class _Spec(wire.Wire):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    min_resources: wire.Quantities | None = None
    queue: str = ""
    priority_class_name: str = ""
    network_topology: network.NetworkTopology | None = None
    sub_group_policy: tuple[subgroups.Policy, ...] | None = None


class _Condition(wire.Wire):
    type: str = ""
    transition_id: str = msgspec.field(default="", name="transitionID")


class _Status(wire.Wire):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[_Condition, ...] | None = None


class _PodGroup(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_group(raw: bytes) -> Decoded:
    found = wire.decode(raw, _PodGroup)
    meta, spec = found.metadata, found.spec
    status = _status(found.status)
    hinted, preemptable = hints(meta.annotations), setting(meta, PREEMPTABLE)
    try:
        min_resources, invalid = _requests(spec.min_resources or {}), hinted.invalid
    except ValueError as error:
        min_resources, invalid = {}, f"spec.minResources: {error}"
    try:
        topology = network.beside(hinted.topology, spec.network_topology, "spec.networkTopology")
    except ValueError as error:
        topology, invalid = None, str(error)
    try:
        policies = subgroups.policies_of(spec.sub_group_policy or ())
    except ValueError as error:
        policies, invalid = (), str(error)
    roles = {role: count for role, count in (spec.min_task_member or {}).items() if role and count > 0}
    if excess := _excess(spec, list(min_resources), list(roles)):
        min_resources, roles, invalid = {}, {}, excess
    group = Group(
        meta.key,
        meta.uid,
        meta.namespace,
        meta.name,
        meta.created_at,
        VOLCANO,
        # The CRD writes `default` where no queue is named, and the namespace may still name one.
        queue="" if spec.queue == DEFAULT_QUEUE else limits.shortened(spec.queue, limits.NAME_LENGTH),
        min_member=max(spec.min_member, 0),
        min_by_role=roles,
        min_resources=min_resources,
        priority_class=limits.shortened(spec.priority_class_name, limits.NAME_LENGTH),
        preemptable=bool(truth(preemptable)) if preemptable else None,
        max_wait_s=_max_wait_s(meta),
        run_time_s=hinted.run_time_s,
        topology=topology,
        subgroup_policies=policies,
        invalid=invalid,
        version=meta.resource_version if len(status.conditions) == len(found.status.conditions or ()) else "",
    )
    return meta.key, with_group_status(group, status)


def _excess(spec: _Spec, resource_names: list[str], roles: list[str]) -> str:
    return limits.resource_excess("spec.minResources", resource_names) or limits.excess(
        ("the number of roles in spec.minTaskMember", len(roles), limits.ROLES),
        ("the length of a name in spec.minTaskMember", max(map(len, roles), default=0), limits.NAME_LENGTH),
        ("the length of spec.queue", len(spec.queue), limits.NAME_LENGTH),
        ("the length of spec.priorityClassName", len(spec.priority_class_name), limits.NAME_LENGTH),
    )


def _requests(quantities: wire.Quantities) -> Resources:
    """Volcano's controllers fill minResources in the names of a ResourceQuota, beside the plain ones."""
    return resources(
        {
            name.removeprefix("requests."): quantity
            for name, quantity in quantities.items()
            if not name.startswith(("limits.", "count/", "attachable-volumes-"))
        }
    )


def _max_wait_s(meta: wire.ObjectMeta) -> float | None:
    try:
        return duration_s(meta.annotations.get(f"volcano.sh/{MAX_WAIT}") or meta.annotations[MAX_WAIT]) or None
    except (KeyError, ValueError):
        return None


def _status(status: _Status) -> GroupStatus:
    conditions = tuple(
        (each.type, each.transition_id) for each in status.conditions or () if each.type in (SCHEDULED, UNSCHEDULABLE)
    )
    phase = cast(GroupPhase, status.phase if status.phase in get_args(GroupPhase) else "")
    return GroupStatus(phase, status.running, status.succeeded, status.failed, conditions)
