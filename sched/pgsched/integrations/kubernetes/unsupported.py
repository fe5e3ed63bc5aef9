"""The hard requirements that pgsched can recognise and cannot evaluate. A pod that has one waits."""

from pgsched.integrations.kubernetes import wire

_SHARED_DEVICES = ("volcano.sh/vgpu-", "volcano.sh/gpu-")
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
    if spec.resource_claims:
        return "dynamic resource allocation (spec.resourceClaims)"
    for container in spec.init_containers + spec.containers:
        for resource in container.resources.limits:
            if resource.startswith(_SHARED_DEVICES):
                return f"a share of a device ({resource})"
    return ""


def gang(pod: wire.Pod) -> str:
    if pod.spec.scheduling_group:
        return "a gang (spec.schedulingGroup)"
    if pod.spec.workload_ref:
        return "a gang (spec.workloadRef)"
    for marks in (pod.metadata.labels, pod.metadata.annotations):
        if marks and (found := [key for key in _GANG_MARKS.intersection(marks) if marks[key]]):
            return f"a gang ({min(found)})"
    return ""
