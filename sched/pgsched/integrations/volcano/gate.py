"""Volcano's scheduling gate, which hides a pod from autoscalers until its queue has room for it.

The engine takes such a pod for an ungated one that may not preempt. The gate is lifted when the pod is to be bound or
to ask for a node, since it does either only within its queue's limits.
"""

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.model.api import STRATEGIC_PATCH, Request

QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"


def awaits_queue(pod: wire.Pod) -> bool:
    """As in Volcano, the pod must have opted in, and have no other gate."""
    gates = pod.spec.scheduling_gates
    return len(gates) == 1 and gates[0].name == QUEUE_GATE and pod.metadata.annotations.get(QUEUE_GATE) == "true"


def lift(pod: wire.Pod) -> Request:
    meta = pod.metadata
    patch = {"metadata": {"resourceVersion": meta.resource_version}, "spec": {"schedulingGates": None}}
    return Request("PATCH", path("pods", meta.namespace, meta.name), wire.encode(patch), STRATEGIC_PATCH)
