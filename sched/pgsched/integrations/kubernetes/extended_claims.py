"""The claim that serves a pod's extended resources, and which of its requests each container gets."""

from dataclasses import dataclass, field
from typing import Any

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.model.device_requests import ExtendedNeed


@dataclass
class Layout:
    requests: list[tuple[str, str, int]] = field(default_factory=list)
    """Each has a name, a class and a count. They are in the order of the needs."""
    mappings: list[dict[str, str]] = field(default_factory=list)

    @property
    def spec(self) -> dict[str, Any]:
        requests = [
            {"name": name, "exactly": {"deviceClassName": of, "allocationMode": "ExactCount", "count": count}}
            for name, of, count in sorted(self.requests)
        ]
        return {"devices": {"requests": requests}}

    @property
    def request_of_each_device(self) -> list[str]:
        return [name for name, _, count in self.requests for _ in range(count)]


def layout(spec: wire.PodSpec, needs: tuple[ExtendedNeed, ...]) -> Layout:
    found = Layout()
    for need in needs:
        counts, uses = _shared_out(spec, need.resource)
        containers = spec.init_containers + spec.containers
        names = {
            index: f"container-{index}-request-{sorted(containers[index].resources.requests).index(need.resource)}"
            for index in counts
        }
        found.requests += [(names[index], need.device_class, count) for index, count in counts.items()]
        found.mappings += [
            {"containerName": containers[user].name, "resourceName": need.resource, "requestName": names[index]}
            for user, index in uses
        ]
    return found


def _shared_out(spec: wire.PodSpec, resource: str) -> tuple[dict[int, int], list[tuple[int, int]]]:
    """The count of each request, by the container that it is named after, and pairs of a container and a request.

    An init container borrows from the containers that start after it. One more request covers the largest shortfall.
    """
    asked = [amount(resource, it.resources.requests.get(resource, 0)) for it in spec.init_containers + spec.containers]
    brief = {index for index, each in enumerate(spec.init_containers) if each.restart_policy != "Always"}
    counts = {index: count for index, count in enumerate(asked) if count and index not in brief}
    uses, shortfalls = [(index, index) for index in counts], {}
    for index in sorted(brief):
        wanted = asked[index]
        for lender, count in counts.items():
            if lender > index and wanted > 0:
                uses.append((index, lender))
                wanted -= count
        if wanted > 0:
            shortfalls[index] = wanted
    if shortfalls:
        largest = max(shortfalls, key=shortfalls.__getitem__)
        counts[largest] = shortfalls[largest]
        uses += [(index, largest) for index in shortfalls]
    return counts, uses
