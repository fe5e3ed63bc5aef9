"""Reads pods."""

from collections.abc import Collection, Container

from msgspec.structs import replace

from pgsched.integrations.kubernetes import constraints, requests, wire
from pgsched.integrations.kubernetes.affinity import placement
from pgsched.integrations.kubernetes.device_claims import claim_refs
from pgsched.integrations.kubernetes.members import group_of, membership, owners
from pgsched.integrations.kubernetes.users import with_recorded_user
from pgsched.integrations.limits import UID_LENGTH, shortened, within_limits
from pgsched.integrations.registry import Integration, gate_lifter, overriding
from pgsched.model.api import Decoded
from pgsched.model.constraints import only_node
from pgsched.model.pods import Phase, Pod
from pgsched.model.resources import CPU, MEMORY, PODS

# A pod in phase Unknown may still be running, so it keeps its room.
_PHASES: dict[str, Phase] = {"Running": "Running", "Unknown": "Running", "Succeeded": "Succeeded", "Failed": "Failed"}
_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
_USUAL_RESOURCES = frozenset({CPU, MEMORY, PODS})
_MAX_GRACE_S = 2**31 - 1


def decode_pod(
    scheduler_names: Container[str], raw: bytes, own_namespace: str = "", trust_users_outside: Collection[str] = ()
) -> Decoded:
    pod = wire.decode(raw, wire.Pod)
    meta, spec = pod.metadata, pod.spec
    phase = _PHASES.get(pod.status.phase, "Pending")
    ours, ended = spec.scheduler_name in scheduler_names, phase in ("Succeeded", "Failed")
    app = "" if ours else group_of(meta)
    if not (ours or app) and ended:
        return meta.uid, None

    rules, member, nominated_node = placement(pod), None, ""
    read_constraints = constraints.of_bystander
    gated, version = bool(spec.scheduling_gates), meta.resource_version
    if ours:
        app, member = membership(pod, rules)
        member = with_recorded_user(meta, member, trust_users_outside)
        read_constraints = constraints.of_member
        if gated and gate_lifter(pod):
            # Without a version, the call that says why it waits reads it first, and so sees the gate.
            member, gated, version = replace(member, may_preempt=False), False, ""
    elif not spec.node_name:
        nominated_node, read_constraints = pod.status.nominated_node_name, constraints.of_incoming
        if not (app or nominated_node or only_node(rules.constraints.node_terms)):
            return meta.uid, None
    try:
        amounts = requests.effective(pod)
        needs = read_constraints(pod, rules.constraints)
    except ValueError as error:
        amounts, needs = {PODS: 1}, rules.constraints
        member = member and replace(member, invalid=f"resources.requests: {error}")

    ready, preempted, evicted, started_at = False, False, False, None
    for condition in pod.status.conditions:
        if condition.status == "True":
            ready |= condition.type == "Ready"
            preempted |= condition.reason == "PreemptionByScheduler"
            evicted |= condition.reason == "EvictionByEvictionAPI"
            if condition.type == "PodScheduled" and condition.last_transition_time:
                started_at = condition.last_transition_time.timestamp()
    references, controller = meta.owner_references, meta.controller
    gone_by = meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None
    extended = pod.status.extended_resource_claim_status
    record = Pod(
        meta.uid,
        meta.namespace,
        meta.name,
        meta.created_at,
        amounts,
        needs,
        meta.labels,
        spec.priority,
        app and f"{meta.namespace}/{app}",
        member,
        spec.node_name,
        phase,
        ready=ready,
        started_at=started_at,
        gone_by=gone_by,
        grace_s=max(0, min(spec.termination_grace_period_seconds, _MAX_GRACE_S)),
        gated=gated,
        critical=meta.namespace == "kube-system" or spec.priority_class_name in _SYSTEM_CLASSES,
        daemon=any(owner.kind in ("DaemonSet", "Node") for owner in references) if references else False,
        owner_pods=tuple(owner.uid for owner in references if owner.kind == "Pod") if references else (),
        rival=not ended and any(each.is_rival(pod, own_namespace) for each in overriding(Integration.is_rival)),
        claims=constraints.claims(pod) if spec.volumes else (),
        version=version if ours and not spec.node_name and not ended else "",
        nominated_node=nominated_node,
        preempted=preempted,
        evicted=evicted,
        controller=shortened(controller.uid, UID_LENGTH) if controller and member else "",
        owners=owners(controller, meta.labels) if controller and member else (),
        daemon_set=controller.name if controller and controller.kind == "DaemonSet" else "",
        ended_at=_ended_at(pod, started_at) if ended else None,
        resized_at=_resized_at(raw) if ours and meta.generation != 1 and b'"resize"' in raw else None,
        deleted_at=gone_by and gone_by - meta.deletion_grace_period_seconds,
        resource_claims=claim_refs(pod) if spec.resource_claims else (),
        extended_claim=extended.resource_claim_name if extended else "",
    )
    if not _USUAL_RESOURCES.issuperset(amounts):
        for each in overriding(Integration.extended):
            record = each.extended(pod, record)
    return meta.uid, within_limits(record, rules.excess)


def _ended_at(pod: wire.Pod, bound_at: float | None) -> float | None:
    """A node that says it took the pod before the pod was bound has a clock that is slow by at least that much."""
    at, taken = _finished_at(pod), pod.status.start_time
    return at + max(0, bound_at - taken.timestamp()) if at and bound_at and taken else at


def _finished_at(pod: wire.Pod) -> float | None:
    """None unless the last container's end was the pod's: not if one still ran or waited, or the node was lost."""
    status = pod.status
    if any(each.reason == "DeletionByPodGC" for each in status.conditions):
        return None
    inits = [each.state and each.state.terminated for each in status.init_container_statuses]
    mains = [each.state and each.state.terminated for each in status.container_statuses]
    ends = inits + (mains or [None])
    if pod.spec.restart_policy == "Never" and any(end and end.exit_code for end in inits):
        # What comes after an init container that failed for good never begins.
        states = [each.state for each in (*status.init_container_statuses, *status.container_statuses)]
        ends = [state.terminated for state in states if state and (state.running or state.terminated)]
    seconds = [end.finished_at.timestamp() if end and end.finished_at else 0 for end in ends]
    return max(seconds) if min(seconds) > 0 else None


def _resized_at(raw: bytes) -> float | None:
    managers = wire.decode(raw, wire.Managed).metadata.managed_fields
    return max((each.time.timestamp() for each in managers if each.subresource == "resize" and each.time), default=None)
