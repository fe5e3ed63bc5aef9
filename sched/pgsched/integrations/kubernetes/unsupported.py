"""The hard requirements that pgsched can recognise and cannot evaluate. A pod that has one waits."""

from pgsched.integrations.kubernetes import wire

_GANG_MARKS = frozenset(
    {
        "scheduling.x-k8s.io/pod-group",  # coscheduling
        "pod-group.scheduling.sigs.k8s.io",  # its earlier names
        "pod-group.scheduling.sigs.k8s.io/name",
        "gang.scheduling.koordinator.sh/name",
        "pod-group-name",  # KAI
    }
)


def device(spec: wire.PodSpec) -> str:
    for entry in spec.resource_claims:
        if not (entry.resource_claim_name or entry.resource_claim_template_name):
            return "an entry of spec.resourceClaims that names neither a claim nor a template"
    for container in spec.init_containers + spec.containers:
        for resource in container.resources.limits:
            if resource.startswith("volcano.sh/gpu-"):
                return f"Volcano's older GPU sharing ({resource})"
            if resource.startswith("volcano.sh/vgpu-") and container in spec.init_containers:
                return f"a vGPU for an init container ({resource})"
    return ""


def gang(pod: wire.Pod) -> str:
    """For a pod that no integration has put in a gang, as none does for another dialect's."""
    if pod.spec.scheduling_group:
        return "a gang (spec.schedulingGroup)"
    if pod.spec.workload_ref:
        return "a gang of Kubernetes 1.35 (spec.workloadRef)"
    for marks in (pod.metadata.labels, pod.metadata.annotations):
        if marks and (found := [key for key in _GANG_MARKS.intersection(marks) if marks[key]]):
            return f"a gang ({min(found)})"
    return ""
