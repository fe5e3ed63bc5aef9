"""Builders for Kubernetes and Volcano objects. Extra keyword arguments go into the spec, in Kubernetes' spelling."""

from typing import Any

Json = dict[str, Any]
Quantity = int | float | str

HOME_NAMESPACE = "pgsched"
GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GROUP_NAME = "scheduling.k8s.io/group-name"
RUN_SECONDS = "sandbox.pgsched.io/run-seconds"
STOP_SECONDS = "sandbox.pgsched.io/stop-seconds"
EXIT_CODE = "sandbox.pgsched.io/exit-code"
_OWNER = "sandbox.pgsched.io/owner"
_VOLCANO = "scheduling.volcano.sh/v1beta1"


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name: str, *, labels: Json | None = None, annotations: Json | None = None) -> Json:
    return _marked(manifest("v1", "Namespace", name), labels, annotations)


def node(
    name: str,
    cpu: Quantity = 4,
    memory: Quantity = "64Gi",
    gpus: int = 0,
    *,
    pods: int = 110,
    labels: Json | None = None,
    **spec: Any,
) -> Json:
    room = _resources(cpu, memory, gpus) | {"pods": str(pods)}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return _marked(manifest("v1", "Node", name, spec=spec, status=status), {HOST: name, **(labels or {})}, None)


def simulated_nodes(count: int) -> list[Json]:
    """Those that a sandbox starts with."""
    return [node(f"node-{index}", cpu=16) for index in range(count)]


def container(name: str = "main", cpu: Quantity = 1, memory: Quantity = "64Mi", gpus: int = 0, **fields: Any) -> Json:
    resources = {"requests": _resources(cpu, memory, gpus), "limits": {GPU: str(gpus)} if gpus else {}}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def pod(
    name: str,
    cpu: Quantity = 1,
    memory: Quantity = "64Mi",
    gpus: int = 0,
    *,
    namespace: str = "default",
    labels: Json | None = None,
    annotations: Json | None = None,
    group: str | None = None,
    run_s: float | None = None,
    stop_s: float | None = None,
    **spec: Any,
) -> Json:
    """A pod for the scheduler `pgsched`. It joins the PodGroup `group`, and succeeds `run_s` after it starts.

    Once deleted, it takes `stop_s` to stop, or its grace period if that is shorter.
    """
    given = {GROUP_NAME: group, RUN_SECONDS: run_s, STOP_SECONDS: stop_s}
    notes = {key: str(value) for key, value in given.items() if value is not None}
    spec = {"schedulerName": "pgsched", "containers": [container("main", cpu, memory, gpus)], **spec}
    return _marked(manifest("v1", "Pod", name, namespace, spec=spec), labels, notes | (annotations or {}))


def pods(prefix: str, count: int, *args: Any, **options: Any) -> list[Json]:
    """Pods named PREFIX-0, PREFIX-1 and so on. The other arguments are those of `pod`."""
    return [pod(f"{prefix}-{index}", *args, **options) for index in range(count)]


def job(template: Json, count: int = 1, **spec: Any) -> Json:
    """A Job that runs `count` copies of this pod at once. Like the next two, it takes the pod's name and namespace."""
    template = template | {"spec": {"restartPolicy": "Never", **template["spec"]}}
    return _owner("batch/v1", "Job", template, {"parallelism": count, "completions": count, **spec})


def deployment(template: Json, replicas: int = 1, **spec: Any) -> Json:
    return _owner("apps/v1", "Deployment", template, {"replicas": replicas, "selector": _selector(template), **spec})


def daemon_set(template: Json, **spec: Any) -> Json:
    return _owner("apps/v1", "DaemonSet", template, {"selector": _selector(template), **spec})


def priority_class(name: str, value: int, **fields: Any) -> Json:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def config_map(name: str, data: dict[str, str], namespace: str = HOME_NAMESPACE) -> Json:
    return manifest("v1", "ConfigMap", name, namespace, data=data)


def queue(name: str, **spec: Any) -> Json:
    return manifest(_VOLCANO, "Queue", name, spec={"weight": 1, "reclaimable": True, **spec})


def pod_group(name: str, min_member: int, queue: str = "default", *, namespace: str = "default", **spec: Any) -> Json:
    return manifest(_VOLCANO, "PodGroup", name, namespace, spec={"minMember": min_member, "queue": queue, **spec})


def anti_affinity(labels: Json, topology_key: str = HOST) -> Json:
    """A value for `affinity`: never share a domain with a pod that has these labels."""
    term = {"topologyKey": topology_key, "labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def even_spread(labels: Json, topology_key: str = ZONE) -> list[Json]:
    """A value for `topologySpreadConstraints`: pods with these labels differ by at most one between domains."""
    selector = {"matchLabels": labels}
    return [
        {"topologyKey": topology_key, "labelSelector": selector, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    ]


def _owner(api_version: str, kind: str, pod: Json, spec: Json) -> Json:
    metadata = pod["metadata"]
    marks = {"labels": metadata["labels"] | _selector(pod)["matchLabels"], "annotations": metadata["annotations"]}
    template = {"metadata": marks, "spec": pod["spec"]}
    return manifest(api_version, kind, metadata["name"], metadata["namespace"], spec={"template": template, **spec})


def _selector(pod: Json) -> Json:
    return {"matchLabels": {_OWNER: pod["metadata"]["name"]}}


def _resources(cpu: Quantity, memory: Quantity, gpus: int) -> dict[str, str]:
    return {"cpu": str(cpu), "memory": str(memory)} | ({GPU: str(gpus)} if gpus else {})


def _marked(obj: Json, labels: Json | None, annotations: Json | None) -> Json:
    obj["metadata"].update(labels=dict(labels or {}), annotations=dict(annotations or {}))
    return obj
