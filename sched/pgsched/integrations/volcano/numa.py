"""Reads and deletes Volcano's Numatopology objects."""

import re

import msgspec

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.model.api import Call, Decoded, Request, Watched
from pgsched.model.numa import BEST_EFFORT, RESTRICTED, SINGLE_CELL, Cpus, DeleteNumaReport, NumaReport
from pgsched.model.resources import CPU

_API = "/apis/nodeinfo.volcano.sh/v1alpha1"
_MAX_CPUS = 8192
"""Linux's own limit."""
_MAX_CELLS = 64
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


class _Place(wire.Wire):
    numa: int = 0
    socket: int = 0
    core: int = 0


class _Resource(wire.Wire):
    allocatable: str = ""


class _Container(wire.Wire):
    allocations: dict[str, str] = {}


class _PodAllocation(wire.Wire):
    uid: str = ""
    namespace: str = ""
    name: str = ""
    container_allocations: tuple[_Container, ...] = ()


class _Spec(wire.Wire):
    policies: dict[str, str] = {}
    numares: dict[str, _Resource] = {}
    cpu_detail: dict[str, _Place] = {}
    res_reserved: dict[str, str] = {}
    pod_allocations: tuple[_PodAllocation, ...] = ()


class _Numatopology(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def watched() -> list[Watched]:
    return [Watched("numatopologies", path("numatopologies", api=_API), NumaReport, decode_report, optional=True)]


def decode_report(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Numatopology)
    name, uid = found.metadata.name, found.metadata.uid
    try:
        return name, _report(name, uid, found.spec)
    except ValueError as error:
        return name, NumaReport(name, uid, unreadable=str(error))


def _report(name: str, uid: str, spec: _Spec) -> NumaReport:
    free = cpu_set(spec.numares[CPU].allocatable, "numares.cpu.allocatable") if CPU in spec.numares else None
    policy, pins = spec.policies.get("TopologyManagerPolicy"), spec.policies.get("CPUManagerPolicy") == "static"
    if free is None or not (pins and spec.cpu_detail) or policy not in (BEST_EFFORT, RESTRICTED, SINGLE_CELL):
        return NumaReport(name, uid)
    places = {_cpu_number(key): place for key, place in spec.cpu_detail.items()}
    ordered = sorted(places, key=lambda cpu: (places[cpu].socket, places[cpu].core, cpu))
    numbers = sorted({place.numa for place in places.values()})
    if len(numbers) > _MAX_CELLS:
        raise ValueError(f"cpuDetail: it names more than {_MAX_CELLS} NUMA nodes")
    try:
        reserved = -(-amount(CPU, spec.res_reserved.get(CPU) or 0) // 1000)
    except ValueError as error:
        raise ValueError(f"resReserved.cpu: {error}") from None
    pinned = {
        pod.uid or f"{pod.namespace}/{pod.name}": cpus
        for pod in spec.pod_allocations
        if (cpus := cpu_set(",".join(filter(None, _cpu_texts(pod))), "podAllocations"))
    }
    cells = tuple(tuple(cpu for cpu in ordered if places[cpu].numa == number) for number in numbers)
    # The kubelet reserves whole cores from the start of the first socket.
    return NumaReport(name, uid, policy, cells, free, tuple(ordered[:reserved]), pinned)


def _cpu_number(text: str) -> int:
    found = _RANGE.fullmatch(text)
    if not found or found[2] or int(found[1]) >= _MAX_CPUS:
        raise ValueError(f"cpuDetail: {text[:40]!r} is not the number of a CPU below {_MAX_CPUS}")
    return int(found[1])


def _cpu_texts(pod: _PodAllocation) -> list[str]:
    return [container.allocations.get(CPU, "") for container in pod.container_allocations]


def cpu_set(text: str, field: str) -> Cpus:
    """Linux's list format, as in `0-3,8`. Raises ValueError."""
    bits = 0
    for part in text.split(",") if text.strip() else ():
        found = _RANGE.fullmatch(part)
        if not found or not (first := int(found[1])) <= (last := int(found[2] or first)) < _MAX_CPUS:
            raise ValueError(f"{field}: {text[:40]!r} is not a set of CPUs below {_MAX_CPUS}, such as 0-3,8")
        bits |= (2 << last) - (1 << first)
    return tuple(cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1)


@call.register
def _delete_report(effect: DeleteNumaReport, installation: Installation) -> Call:
    address = path("numatopologies", name=effect.target.name, api=_API)
    response = yield Request("DELETE", address, wire.encode({"preconditions": {"uid": effect.target.uid}}))
    return judged(response, done=(404, 409))
