"""Leaves a pod's domain to Kueue, where its topology-aware scheduling chooses one.

Kueue reads the same annotations, knows which pods are of one pod set, and writes its choice into each pod's node
selector. To choose again could only contradict it.
"""

from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.model.constraints import HOSTNAME

_GATE = "kueue.x-k8s.io/topology"
_WORKLOAD = "kueue.x-k8s.io/workload"
_REQUEST = "kueue.x-k8s.io/podset-"


def without_assigned_requests(pod: wire.Pod) -> wire.Pod:
    annotations = pod.metadata.annotations
    requests = {key: text for key, text in annotations.items() if key.startswith(_REQUEST)}
    if not (requests and _is_assigned(pod, list(requests.values()))):
        return pod
    rest = {key: text for key, text in annotations.items() if key not in requests}
    return replace(pod, metadata=replace(pod.metadata, annotations=rest))


def _is_assigned(pod: wire.Pod, requests: list[str]) -> bool:
    """The selector names every level, or only the host if that is the narrowest. Nested slices name theirs in JSON."""
    if any(gate.name == _GATE for gate in pod.spec.scheduling_gates):
        return True
    return _WORKLOAD in pod.metadata.annotations and any(
        label == HOSTNAME or any(label == text.strip() or f'"{label}"' in text for text in requests)
        for label in pod.spec.node_selector or ()
    )
