"""What a pod takes of a node, by Kubernetes' own arithmetic."""

from collections.abc import Iterable, Mapping

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import Quantity, nanos, rounded
from pgsched.model.caching import bounded_cache
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, add

_Exact = dict[str, int]
"""Amounts in billionths. Kubernetes rounds only the total."""


def effective(pod: wire.Pod) -> Resources:
    """With one of `pods` and without zeros. Equal results may be one object. Raises ValueError."""
    spec = pod.spec
    if len(spec.containers) == 1 and not (spec.init_containers or spec.resources or spec.overhead):
        requests = spec.containers[0].resources.requests
        if not (pod.status.container_statuses and _is_resizing(requests, pod.status.container_statuses[0])):
            return _single(tuple(requests.items()))
    total = _of_containers(pod)
    if spec.resources and spec.resources.requests:
        shared = _while_resizing(pod, spec.resources.requests, pod.status)
        total |= {name: n for name, n in shared.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}
    add(total, _exact(spec.overhead or {}))
    return _finished(total)


def exclusive_cpus(pod: wire.Pod) -> tuple[int, ...]:
    """The whole CPUs that a kubelet with the static policy would pin for each lasting container."""
    if pod.status.qos_class != "Guaranteed" or pod.spec.resources:
        return ()
    asked = (rounded(CPU, nanos(each.resources.requests.get(CPU, 0))) for each in lasting_containers(pod.spec))
    return tuple(milli // 1000 for milli in asked if milli and milli % 1000 == 0)


def lasting_containers(spec: wire.PodSpec) -> tuple[wire.Container, ...]:
    """Sidecars and containers."""
    return (*filter(_is_sidecar, spec.init_containers), *spec.containers) if spec.init_containers else spec.containers


def _is_sidecar(container: wire.Container) -> bool:
    return container.restart_policy == "Always"


def _is_resizing(requests: wire.Quantities, status: wire.ContainerStatus) -> bool:
    actual = status.resources.requests if status.resources else requests
    return actual != requests or (status.allocated_resources or requests) != requests


@bounded_cache
def _single(requests: tuple[tuple[str, Quantity], ...]) -> Resources:
    return _finished(_exact(dict(requests)))


def _of_containers(pod: wire.Pod) -> _Exact:
    statuses = {each.name: each for each in (*pod.status.container_statuses, *pod.status.init_container_statuses)}

    def counted(container: wire.Container) -> _Exact:
        return _while_resizing(pod, container.resources.requests, statuses.get(container.name))

    running: _Exact = {}
    peaks = []
    for container in pod.spec.init_containers:
        if _is_sidecar(container):
            add(running, counted(container))
        else:
            # Of the resources that it does not name, no more is in use now than once all have started.
            peaks.append({name: amount + running.get(name, 0) for name, amount in counted(container).items()})
    for container in pod.spec.containers:
        add(running, counted(container))
    return _largest((running, *peaks))


def _while_resizing(
    pod: wire.Pod, asked: wire.Quantities, status: wire.ContainerStatus | wire.PodStatus | None
) -> _Exact:
    """The most that a pod or a container asks for, has been granted, or has."""
    if not status or not (status.resources or status.allocated_resources):
        return _exact(asked)
    infeasible = any(each.type == "PodResizePending" and each.reason == "Infeasible" for each in pod.status.conditions)
    actual = status.resources.requests if status.resources else {}
    return _largest(map(_exact, ({} if infeasible else asked, actual, status.allocated_resources or {})))


def _exact(quantities: Mapping[str, Quantity]) -> _Exact:
    return {name: nanos(quantity) for name, quantity in quantities.items()}


def _largest(choices: Iterable[_Exact]) -> _Exact:
    largest: _Exact = {}
    for choice in choices:
        for name, amount in choice.items():
            largest[name] = max(amount, largest.get(name, 0))
    return largest


def _finished(total: _Exact) -> Resources:
    return {name: amount for name in sorted(total) if (amount := rounded(name, total[name]))} | {PODS: 1}
