"""The amounts of resources that devices count as, for queues, nodes and bills."""

from collections.abc import Iterable
from typing import Any

from pgsched.engine.allocators.devices.answers import Taking
from pgsched.engine.allocators.devices.supply import Supply
from pgsched.model.cluster import Index, Model
from pgsched.model.device_claims import Allocated
from pgsched.model.device_requests import Alternative, ClaimSpec, Quantities
from pgsched.model.devices import CLASS_PREFIX, IMPLICIT_PREFIX, DeviceClass
from pgsched.model.resources import Resources, add, total_of


class Charges(Index):
    """A class that serves an extended resource counts as that, so a GPU counts once however it was asked for."""

    kinds = (DeviceClass,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.serving: dict[str, str] = {}
        """By extended resource: the newest class that names it."""
        self.dimensions: dict[str, frozenset[str]] = {}
        """By class: the capacities that its devices give out in shares. Only these count as resources."""

    def record_changed(self, old: Any, new: Any) -> None:
        classes = sorted(self.model.all(DeviceClass).values(), key=lambda each: (-each.created_at, each.key))
        self.serving = {each.extended_resource: each.key for each in reversed(classes) if each.extended_resource}

    def resource(self, device_class: str) -> str:
        found = self.model.all(DeviceClass).get(device_class)
        if found and self.serving.get(found.extended_resource) == device_class:
            return found.extended_resource
        return CLASS_PREFIX + device_class

    def class_for(self, resource: str) -> str | None:
        """The class that serves what a container asks for."""
        if resource.startswith(IMPLICIT_PREFIX):
            return resource.removeprefix(IMPLICIT_PREFIX)
        return self.serving.get(resource)

    def of_takings(self, takings: Iterable[Taking]) -> Resources:
        return total_of(self._amounts(*each) for each in takings)

    def of_supply(self, device_class: str, supply: Supply) -> Resources:
        return self._amounts(device_class, supply.count, supply.capacity)

    def of_devices(self, spec: ClaimSpec, devices: Allocated) -> Resources:
        asked = {each.name: each for request in spec.requests for each in request.alternatives}
        found = ((asked.get(device.request), device) for device in devices if not device.admin_access)
        return total_of(
            self._amounts(ask.device_class, 1, ask.capacity if device.consumed is None else device.consumed)
            for ask, device in found
            if ask
        )

    def least_of(self, ask: Alternative) -> Resources:
        count = 0 if ask.admin_access else ask.count or 1
        return self._amounts(ask.device_class, count, tuple((name, each * count) for name, each in ask.capacity))

    def least(self, spec: ClaimSpec) -> Resources:
        """What a claim takes on any node, whichever alternatives it gets."""
        total: Resources = {}
        for request in spec.requests:
            ways = [self.least_of(each) for each in request.alternatives]
            add(total, {name: min(way.get(name, 0) for way in ways) for way in ways[:1] for name in way})
        return total

    def varies(self, spec: ClaimSpec) -> bool:
        """Whether it may take more than its least."""
        return any(
            len(request.alternatives) > 1 or ask.count is None or ask.device_class in self.dimensions
            for request in spec.requests
            for ask in request.alternatives
        )

    def _amounts(self, device_class: str, count: int, capacity: Quantities) -> Resources:
        amounts = {self.resource(device_class): count} if count else {}
        counted = self.dimensions.get(device_class, ())
        for name, thousandths in capacity if count else ():
            if (dimension := dimension_of(name)) in counted:
                add(amounts, {f"{dimension}.{CLASS_PREFIX}{device_class}": -(-thousandths // 1000)})
        return amounts


def dimension_of(capacity: str) -> str:
    """A capacity's name may be written with its domain or without."""
    return capacity.rpartition("/")[2]
