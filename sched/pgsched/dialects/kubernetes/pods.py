"""Reads pods."""

from collections.abc import Container

from msgspec.structs import replace

from pgsched.dialects.kubernetes import constraints, requests, wire
from pgsched.dialects.kubernetes.affinity import placement
from pgsched.dialects.kubernetes.members import membership
from pgsched.dialects.volcano.pods import group_name
from pgsched.model.api import Decoded
from pgsched.model.pods import Phase, Pod
from pgsched.model.resources import PODS

# A pod in phase Unknown may still be running, so it keeps its room.
_PHASES: dict[str, Phase] = {"Running": "Running", "Unknown": "Running", "Succeeded": "Succeeded", "Failed": "Failed"}
_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
_MAX_GRACE_S = 2**31 - 1


def decode_pod(scheduler_names: Container[str], raw: bytes) -> Decoded:
    pod = wire.decode(raw, wire.Pod)
    meta, spec = pod.metadata, pod.spec
    phase = _PHASES.get(pod.status.phase, "Pending")
    ours, ended = spec.scheduler_name in scheduler_names, phase in ("Succeeded", "Failed")
    app = "" if ours else group_name(meta)
    if not (ours or app or (spec.node_name and not ended)):
        return meta.uid, None

    rules, member = placement(pod), None
    if ours:
        app, member = membership(pod, rules)
    try:
        amounts = requests.effective(pod)
        needs = (constraints.of_member if ours else constraints.of_bystander)(pod, rules.constraints)
    except ValueError as error:
        amounts, needs = {PODS: 1}, rules.constraints
        member = member and replace(member, invalid=f"resources.requests: {error}")

    ready, started_at = False, None
    for condition in pod.status.conditions:
        if condition.status == "True":
            ready |= condition.type == "Ready"
            if condition.type == "PodScheduled" and condition.last_transition_time:
                started_at = condition.last_transition_time.timestamp()
    owners = meta.owner_references
    return meta.uid, Pod(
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
        gone_by=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        grace_s=max(0, min(spec.termination_grace_period_seconds, _MAX_GRACE_S)),
        gated=bool(spec.scheduling_gates),
        critical=meta.namespace == "kube-system" or spec.priority_class_name in _SYSTEM_CLASSES,
        daemon=any(owner.kind in ("DaemonSet", "Node") for owner in owners) if owners else False,
        owner_pods=tuple(owner.uid for owner in owners if owner.kind == "Pod") if owners else (),
        rival=not ended and _runs_volcano(pod),
        claims=constraints.claims(pod) if spec.volumes else (),
        version=meta.resource_version if ours and not spec.node_name and not ended else "",
    )


def _runs_volcano(pod: wire.Pod) -> bool:
    if pod.metadata.labels.get("app") == "volcano-scheduler":
        return True
    return bool(pod.spec.containers) and "/vc-scheduler" in pod.spec.containers[0].image
