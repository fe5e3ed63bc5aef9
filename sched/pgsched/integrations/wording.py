"""Puts the reasons for waiting into words."""

from collections import Counter
from collections.abc import Callable

from pgsched.model.budgets import written_use
from pgsched.model.levels import tier_of
from pgsched.model.resources import PODS, written
from pgsched.model.viewers import of_namespace
from pgsched.model.waits import (
    CONFIGURED_MAXIMUMS,
    DRAINED,
    INSUFFICIENT,
    LACK_OF_ROOM,
    NOMINATED,
    PROPORTIONAL,
    REPLACEMENT,
    RESERVED,
    TIED,
    Cause,
    Code,
    Shortage,
    Wait,
)

CAUSES: dict[str, str] = {
    INSUFFICIENT: "Insufficient {}",
    "taint": "node(s) had untolerated taint {{{}}}",
    "cordoned": "node(s) were unschedulable",
    "not_selected": "node(s) didn't match the scheduler's node selector",
    "node_affinity": "node(s) didn't match Pod's node affinity/selector",
    "node_feature": "node(s) didn't match Pod's required features ({})",
    "ports": "node(s) didn't have free ports for the requested pod ports",
    "pod_affinity": "node(s) didn't match pod affinity rules",
    "pod_anti_affinity": "node(s) didn't match pod anti-affinity rules",
    "existing_anti_affinity": "node(s) didn't satisfy existing pods anti-affinity rules",
    "spread": "node(s) didn't match pod topology spread constraints",
    "spread_label": "node(s) didn't match pod topology spread constraints (missing required label)",
    "node_group": "node(s) were outside the queue's node groups",
    PROPORTIONAL: "node(s) kept their CPU and memory for idle {}",
    RESERVED: "node(s) were reserved for {}",
    NOMINATED: "node(s) were kept for another scheduler's nominated pod",
    TIED: "node(s) were kept for a pod that can run nowhere else",
    REPLACEMENT: "node(s) were kept for a gang's replacement pod",
    DRAINED: "node(s) were to be drained before the pod would end",
    "topology": "node(s) were outside the gang's topology domain",
    "volume_node_affinity": "node(s) didn't match PersistentVolume's node affinity",
    "volume_zone": "node(s) had no available volume zone",
    "no_volume": "node(s) didn't find available persistent volumes to bind",
    "storage_capacity": "node(s) did not have enough free storage",
    "attach_limit": "node(s) exceed max volume count",
    "disk_conflict": "node(s) had no available disk",
    "claim_in_use": "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
    "numa": "node(s) couldn't satisfy the pod's NUMA policy",
    "devices_unknown": "node(s) would need a claim, and pgsched cannot list {}",
    "device_no_match": "cannot allocate all claims (no device matches request {})",
    "device_too_few": "cannot allocate all claims (too few devices match request {})",
    "device_too_many": "cannot allocate all claims (request {} takes its claim past 32 devices)",
    "device_pool": "cannot allocate all claims (request {} needs a pool that is incomplete or invalid)",
    "device_tainted": "cannot allocate all claims (devices for request {} are tainted)",
    "device_taken": "cannot allocate all claims (devices for request {} are taken)",
    "device_capacity": "cannot allocate all claims (shared devices have too little capacity left for request {})",
    "device_counter": "cannot allocate all claims (a shared counter has too little left for request {})",
    "device_constraint": "cannot allocate all claims (devices for request {} do not meet the claim's constraints)",
    "device_search": "cannot allocate all claims (the search for request {} is too long)",
    "vgpu_none": "node(s) had no vGPU cards",
    "vgpu_mig": "node(s) had vGPU cards in MIG mode, which pgsched does not allocate",
    "vgpu_kind": "node(s) had too few healthy vGPU cards of a type and UUID that the pod accepts",
    "vgpu_size": "node(s) had too few or too small vGPU cards (the pod needs {})",
    "vgpu_memory": "node(s) had too few vGPU cards with {}",
    "vgpu_cores": "node(s) had too few vGPU cards with {}",
    "vgpu_slots": "node(s) had too few vGPU cards that take another container",
    "vgpu_apart": "node(s) had too few vGPU cards without a pod of the same PodGroup",
    "claim_elsewhere": "resourceclaim not available on the node ({})",
    "device_limit": "node(s) would give the pod more devices than queue {} may have",
}
"""By a cause's code; `{}` is its subject. Where kube-scheduler has a phrase, tools match on it, so it is the same."""

ROUTINE = frozenset(
    {
        Code.GATED,
        Code.ON_HOLD,
        Code.PLACEHOLDERS,
        Code.APP_ENDING,
        Code.VICTIMS_LEAVING,
        Code.GANG_HELD,
        Code.VOLUMES_BINDING,
        Code.DEVICES_BINDING,
    }
)
"""The waits that are a normal step, and worth no warning."""

_REASONS = {
    **dict.fromkeys((*LACK_OF_ROOM, Code.VOLUME, Code.DEVICE_CLAIM, Code.VICTIMS_LEAVING), "Unschedulable"),
    **dict.fromkeys((*CONFIGURED_MAXIMUMS, Code.BUDGET_SPENT), "SchedulingSkipped"),
    **dict.fromkeys((Code.BIND_REFUSED, Code.PLUGIN_FAILED), "SchedulerError"),
    **dict.fromkeys((Code.ON_HOLD, Code.OWNER_KILLED), "SchedulingSkipped"),
    Code.GATED: "SchedulingGated",
    Code.PLACEHOLDERS: "WaitingForPlaceholders",
}


def reason(wait: Wait) -> str:
    """That of the PodScheduled condition. Autoscalers add nodes for `Unschedulable` alone."""
    return _REASONS.get(wait.code) or wait.code.title().replace("_", "")


def sentence(wait: Wait) -> str:
    """The wait and the further limits in the way, ending with a full stop."""
    return " ".join(f"{SENTENCES[each.code](each).rstrip('.')}." for each in (wait, *wait.also))


def message(wait: Wait, namespace: str) -> str:
    """The same for a status or an event, which everyone in the namespace may read."""
    return sentence(wait.seen_by(of_namespace(namespace)))


def cause_phrase(cause: Cause) -> str:
    """What follows the number of nodes."""
    if cause.code == INSUFFICIENT and cause.subject == PODS:
        return "Too many pods"
    if cause.code == RESERVED and not cause.subject:
        return CAUSES[cause.code].format("a gang")
    if cause.code in CAUSES:
        return CAUSES[cause.code].format(cause.subject)
    return f"{cause.code} ({cause.subject})" if cause.subject else cause.code


def shortage_phrase(shortage: Shortage) -> str:
    asked, used, limit = (written(shortage.resource, n) for n in (shortage.asked, shortage.used, shortage.limit))
    return f"{shortage.resource} (needs {asked}, with {used} of {limit} in use)"


def _nodes(wait: Wait) -> str:
    if not wait.nodes:
        return "no nodes available to schedule pods"
    counts: Counter[str] = Counter()
    for cause in wait.causes:
        counts[cause_phrase(cause)] += cause.nodes
    causes = ", ".join(sorted(f"{count} {phrase}" for phrase, count in counts.items()))
    return _joined(f"0/{wait.nodes} nodes are available", causes)


def _short(wait: Wait) -> str:
    return ", ".join(map(shortage_phrase, wait.shortages))


def _count(wait: Wait) -> str:
    return f"{wait.have} of {wait.need} apps are running" if wait.need else ""


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))


def _gang_no_room(wait: Wait) -> str:
    fit = f"only {wait.have} of the {wait.need} pods that it needs fit" if wait.need else ""
    part = f" for subgroup {wait.subgroup}" if wait.subgroup else ""
    member = f"For {wait.subject}, " if wait.subject else ""
    return f"{_joined(f'The gang lacks room{part}', fit)}. {member}{_nodes(wait)}"


def _gang_incomplete(wait: Wait) -> str:
    if wait.subgroup:
        return f"Subgroup {wait.subgroup} has {wait.have} of the {wait.need} pods that it needs"
    role = f" of the role {wait.subject}" if wait.subject else ""
    return f"The gang has {wait.have} of the {wait.need} pods{role} that it needs"


def _topology(wait: Wait) -> str:
    best = f"the best has room for {wait.have} of {wait.need} pods" if wait.need else ""
    domain = "value of the node label" if tier_of(wait.subject) is None else "HyperNode up to"
    said = _joined(f"No single {domain} {wait.subject} has room for the gang", best)
    return f"{said}. Subgroup {wait.subgroup} is left without room" if wait.subgroup else said


def _budget(wait: Wait) -> str:
    used = (f"{each.resource} ({written_use(each.resource, each.used, each.limit)} used)" for each in wait.shortages)
    return f"{_joined(f'The budget of queue {wait.subject} is spent', ', '.join(used))}. It renews on {wait.detail}"


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))


SENTENCES: dict[Code, Callable[[Wait], str]] = {
    Code.NO_NODE: _nodes,
    Code.GANG_NO_ROOM: _gang_no_room,
    Code.GANG_INCOMPLETE: _gang_incomplete,
    Code.TOPOLOGY: _topology,
    Code.TIER_MISSING: lambda w: _joined(f"The gang cannot be kept within the network's {w.subject}", w.detail),
    Code.CLUSTER_FULL: lambda w: _joined("The cluster has too little room to admit the app", _short(w)),
    Code.GUARANTEED_ELSEWHERE: lambda w: _joined(
        f"Queue {w.subject} may not use what is guaranteed to other queues", _short(w)
    ),
    Code.QUEUE_MAXIMUM: lambda w: _joined(_listed(f"Queue {w.subject} would exceed its maximum", w.detail), _short(w)),
    Code.QUEUE_MAX_APPS: lambda w: _joined(
        _listed(f"Queue {w.subject} runs as many apps as it may", w.detail), _count(w)
    ),
    Code.USER_LIMIT: lambda w: _joined(
        f"The limit for {w.detail} in queue {w.subject} is reached", _listed(_short(w), _count(w))
    ),
    Code.BUDGET_SPENT: _budget,
    Code.NAMESPACE_QUOTA: lambda w: _joined(
        _listed(f"The ResourceQuota {w.subject} would be exceeded", w.detail and f"so {w.detail}"), _short(w)
    ),
    Code.QUEUE_MISSING: lambda w: _joined(f"Queue {w.subject} does not exist", w.detail),
    Code.QUEUE_CLOSED: lambda w: _joined(f"Queue {w.subject} is not open", w.detail),
    Code.QUEUE_REFUSED: lambda w: _joined(
        f"No queue takes the app, which asked for {w.subject}" if w.subject else "No queue takes the app", w.detail
    ),
    Code.APP_ENDING: lambda w: f"Waiting for the last pods of the earlier app {w.subject} to end",
    Code.GROUP_MISSING: lambda w: f"PodGroup {w.subject} does not exist",
    Code.OWNER_UNSEEN: lambda w: f"Waiting to see {w.subject}, which may declare a gang",
    Code.OWNER_UNREADABLE: lambda w: f"The size of the gang is in {w.subject}, which is unreadable",
    Code.OWNER_DENIED: lambda w: f"The size of the gang is in {w.subject}, and pgsched may not list {w.detail}",
    Code.OWNER_SUSPENDED: lambda w: f"{w.subject} is suspended or scaled to zero",
    Code.CONFIG_MISSING: lambda w: _joined("The scheduler has no valid configuration for this pod", w.detail),
    Code.PLACEHOLDERS: lambda w: _joined(
        f"Waiting for the placeholders of {w.subject}", f"{w.have} of {w.need} are placed" if w.need else "", w.detail
    ),
    Code.VICTIMS_LEAVING: lambda w: f"Waiting for pods to leave node {w.subject}",
    Code.GANG_HELD: lambda w: f"Holding room on node {w.subject} until the rest of the gang is ready",
    Code.VOLUME: lambda w: w.detail if w.subject in w.detail else _joined(f"Volume {w.subject}", w.detail),
    Code.VOLUMES_BINDING: lambda w: f"Holding room on node {w.subject} until the pod's claims are bound",
    Code.DEVICE_CLAIM: lambda w: w.detail,
    Code.DEVICES_BINDING: lambda w: f"Holding room on node {w.subject} until {w.detail}",
    Code.BIND_REFUSED: lambda w: _joined(f"The API server refused the binding to node {w.subject}", w.detail),
    Code.GATED: lambda w: "Scheduling is blocked due to non-empty scheduling gates",
    Code.ON_HOLD: lambda w: _joined(f"Held by {w.subject or 'request'}", w.detail),
    Code.OWNER_KILLED: lambda w: _joined(f"Owner killed by {w.subject or 'request'}", w.detail),
    Code.UNSUPPORTED: lambda w: _joined(f"pgsched cannot evaluate a hard requirement: {w.subject}", w.detail),
    Code.INVALID: lambda w: _joined("A setting is invalid", w.subject, w.detail),
    Code.SET_ASIDE: lambda w: _joined("pgsched has set the pod aside", w.detail),
    Code.PLUGIN_FAILED: lambda w: _joined(f"The plugin {w.subject} failed", w.detail),
    Code.PLUGIN_REFUSED: lambda w: _joined(f"The plugin {w.subject} refused", w.detail),
    Code.OTHER_SCHEDULER: lambda w: _joined(f"{w.subject} has not placed it", w.detail),
}
