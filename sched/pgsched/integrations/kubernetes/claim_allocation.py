"""Spells out a ResourceClaim's `status.allocation`."""

import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import timestamp
from pgsched.integrations.kubernetes.device_claims import Request, Way
from pgsched.integrations.kubernetes.device_fields import written
from pgsched.model.constraints import NODE_NAME, Selector
from pgsched.model.device_claims import Allocated, AllocatedDevice
from pgsched.model.volumes import Reach

Config = tuple[dict[str, msgspec.Raw], ...]
"""It is copied unread. It may hold secrets, so it lives no longer than the call."""


class Devices(wire.Wire):
    """A claim's `spec.devices`."""

    requests: tuple[Request, ...] | None = None
    config: Config = ()

    @property
    def ways(self) -> dict[str, Way]:
        return {name: way for request in self.requests or () for name, way in request.ways.items()}


def allocation(asked: Devices, devices: Allocated, reach: Reach, classes: Mapping[str, Config]) -> dict[str, Any]:
    ways = asked.ways
    used = {each.request: ways[each.request] for each in devices}
    return {
        "devices": {
            "results": [_result(each, ways[each.request]) for each in devices],
            "config": list(_config(used, classes, asked.config)),
        },
        "nodeSelector": {"nodeSelectorTerms": list(map(_term, reach))} if reach and all(reach) else None,
        "allocationTimestamp": timestamp(time.time()),
    }


def _result(device: AllocatedDevice, way: Way) -> dict[str, Any]:
    result = {
        "request": device.request,
        "driver": device.driver,
        "pool": device.pool,
        "device": device.device,
        "adminAccess": device.admin_access,
        "tolerations": way.tolerations,
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.failure_conditions,
        "shareID": device.consumed is not None and str(uuid.uuid4()),
        "consumedCapacity": {name: written(amount) for name, amount in device.consumed or ()},
    }
    return {field: value for field, value in result.items() if value}


def _config(used: Mapping[str, Way], classes: Mapping[str, Config], own: Config) -> Iterator[dict[str, Any]]:
    """Drivers let later entries win, so the claim's come last."""
    for device_class in dict.fromkeys(way.device_class_name for way in used.values()):
        requests = [name for name, way in used.items() if way.device_class_name == device_class]
        for entry in classes.get(device_class, ()):
            yield {**entry, "source": "FromClass", "requests": requests}
    names = {*used, *(name.partition("/")[0] for name in used)}
    for entry in own:
        requests = wire.decode(bytes(entry.get("requests", b"[]")), list[str])
        if not requests or names.intersection(requests):
            yield {**entry, "source": "FromClaim"}


def _term(selector: Selector) -> dict[str, Any]:
    term: dict[str, Any] = {}
    for each in selector:
        group, key = ("matchFields", "metadata.name") if each.key == NODE_NAME else ("matchExpressions", each.key)
        term.setdefault(group, []).append({"key": key, "operator": each.operator, "values": each.values})
    return term
