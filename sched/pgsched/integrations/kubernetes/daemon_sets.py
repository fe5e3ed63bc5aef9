"""Reads DaemonSets, whose pods are made only after their nodes appear."""

import msgspec
from msgspec.structs import replace

from pgsched.integrations.kubernetes import constraints, requests, wire
from pgsched.integrations.kubernetes.affinity import placement
from pgsched.integrations.limits import pod_excess
from pgsched.model.api import Decoded
from pgsched.model.pods import DaemonSet, Pod
from pgsched.model.taints import Toleration

_CONTROLLERS_TOLERATIONS = (
    *(Toleration(f"node.kubernetes.io/{name}", "NoExecute") for name in ("not-ready", "unreachable")),
    *(
        Toleration(f"node.kubernetes.io/{name}", "NoSchedule")
        for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_ON_HOST_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "NoSchedule")


class _Template(wire.Wire):
    metadata: wire.ObjectMeta = msgspec.field(default_factory=wire.ObjectMeta)
    spec: wire.PodSpec = msgspec.field(default_factory=wire.PodSpec)


class _Spec(wire.Wire):
    template: _Template


class _DaemonSet(wire.Object):
    spec: _Spec


def decode_daemon_set(raw: bytes) -> Decoded:
    found = wire.decode(raw, _DaemonSet)
    meta, template = found.metadata, found.spec.template
    if meta.deletion_timestamp or template.spec.node_name:
        return meta.key, None
    pod = wire.Pod(wire.ObjectMeta(namespace=meta.namespace, labels=template.metadata.labels), template.spec)
    for container in pod.spec.init_containers + pod.spec.containers:
        # The API server fills these in for a pod, but not for a template.
        container.resources.requests = container.resources.limits | container.resources.requests
    rules = placement(pod)
    needs = constraints.of_incoming(pod, rules.constraints)
    added = (*_CONTROLLERS_TOLERATIONS, _ON_HOST_NETWORK) if pod.spec.host_network else _CONTROLLERS_TOLERATIONS
    needs = replace(needs, tolerations=needs.tolerations + added)
    future = Pod(meta.key, meta.namespace, meta.name, 0, requests.effective(pod), needs, pod.metadata.labels)
    return meta.key, None if rules.excess or pod_excess(future) else DaemonSet(meta.key, future)
