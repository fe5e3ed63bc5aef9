"""Devices, slices, classes and claims as NVIDIA's driver and its users write them. Arguments are in whole units."""

from collections.abc import Iterable
from typing import Any

from pgsched.model.device_claims import AllocatedDevice
from pgsched.model.device_requests import Alternative, ClaimSpec, DeviceConstraint, DeviceRequest, Quantities
from pgsched.model.devices import PCIE_ROOT, Attribute, Capacity, Device, DeviceClass, DeviceSlice

DRIVER = GPU_CLASS = "gpu.nvidia.com"
MIG_CLASS = "mig.nvidia.com"
ATTRIBUTES = f"device.attributes['{DRIVER}']"
CAPACITY = f"device.capacity['{DRIVER}']"
GI = 2**30
MIG_PROFILES = {"1g": (1, 1, range(7)), "2g": (2, 2, (0, 2, 4)), "3g": (3, 4, (0, 4)), "4g": (4, 4, (0,))}
"""Compute slices, memory slices, and the memory slices at which it can start."""


def quantities(**amounts: int) -> Quantities:
    return tuple(sorted((name, amount * 1000) for name, amount in amounts.items()))


def device(
    name: str,
    attributes: dict[str, Any] | None = None,
    capacity: dict[str, int | Capacity] | None = None,
    **fields: Any,
) -> Device:
    kinds = {int: "int", bool: "bool", str: "string"}
    typed = {
        key: value if isinstance(value, Attribute) else Attribute(kinds[type(value)], value)
        for key, value in (attributes or {}).items()
        if value is not None
    }
    sized = {
        key: each if isinstance(each, Capacity) else Capacity(each * 1000) for key, each in (capacity or {}).items()
    }
    return Device(name, tuple(sorted(typed.items())), tuple(sorted(sized.items())), **fields)


def gpu(
    minor: int, model: str = "H100", memory: int | Capacity = 80 * GI, root: int | None = None, **fields: Any
) -> Device:
    """Two share a PCIe root, unless `root` is given."""
    attributes = {
        "type": "gpu",
        "uuid": fields.pop("uuid", f"GPU-{minor}"),
        "productName": model,
        "cudaComputeCapability": Attribute("version", "9.0.0"),
        PCIE_ROOT: f"pci0000:{minor // 2 if root is None else root:02}",
    }
    return device(f"gpu-{minor}", attributes, {"memory": memory}, **fields)


def device_slice(node: str, devices: Iterable[Device], key: str = "", **fields: Any) -> DeviceSlice:
    """Its pool is named after its node, unless `pool` is given."""
    pool, driver = fields.pop("pool", node), fields.pop("driver", DRIVER)
    return DeviceSlice(key or f"{pool}-{driver}", driver, pool, node=node, devices=tuple(devices), **fields)


def gpu_slice(node: str, count: int, model: str = "H100", **fields: Any) -> DeviceSlice:
    return device_slice(node, (gpu(minor, model, uuid=f"GPU-{node}-{minor}", **fields) for minor in range(count)))


def mig_slice(node: str, count: int = 1) -> DeviceSlice:
    """Each GPU whole, and every placement of every profile, such as `gpu-0-mig-2g-4`."""

    def draws(minor: int, compute: int, memory: Iterable[int]) -> tuple[tuple[str, Quantities], ...]:
        return ((f"gpu-{minor}", quantities(compute=compute, **{f"memory-slice-{each}": 1 for each in memory})),)

    devices = [gpu(minor, counters=draws(minor, 7, range(8))) for minor in range(count)]
    counter_sets = tuple(whole.counters[0] for whole in devices)
    for minor in range(count):
        for profile, (compute, memory, starts) in MIG_PROFILES.items():
            attributes = {"type": "mig", "profile": profile, "parentUUID": f"GPU-{node}-{minor}"}
            for start in starts:
                name, counters = (
                    f"gpu-{minor}-mig-{profile}-{start}",
                    draws(minor, compute, range(start, start + memory)),
                )
                devices.append(device(name, attributes, {"memory": 10 * GI * memory}, counters=counters))
    return device_slice(node, devices, counter_sets=counter_sets)


def device_class(name: str = GPU_CLASS, device_type: str = "gpu", **fields: Any) -> DeviceClass:
    return DeviceClass(name, (f"device.driver == '{DRIVER}' && {ATTRIBUTES}.type == '{device_type}'",), **fields)


def alternative(*selectors: str, name: str = "gpu", device_class: str = GPU_CLASS, **fields: Any) -> Alternative:
    return Alternative(name, device_class, selectors, **fields)


def request(*selectors: str, name: str = "gpu", **fields: Any) -> DeviceRequest:
    return DeviceRequest(name, (alternative(*selectors, name=name, **fields),))


def first_available(*alternatives: Alternative) -> DeviceRequest:
    """The alternatives are named `main/sub`."""
    return DeviceRequest(alternatives[0].name.partition("/")[0], alternatives)


def claim_spec(*parts: DeviceRequest | DeviceConstraint) -> ClaimSpec:
    requests = tuple(part for part in parts if isinstance(part, DeviceRequest))
    return ClaimSpec(requests, tuple(part for part in parts if isinstance(part, DeviceConstraint)))


def wanting(*selectors: str, **fields: Any) -> ClaimSpec:
    """A claim with one request."""
    return claim_spec(request(*selectors, **fields))


def wanting_mig(profile: str, **fields: Any) -> ClaimSpec:
    return wanting(f"{ATTRIBUTES}.profile == '{profile}'", device_class=MIG_CLASS, **fields)


def allocated(pool: str, *names: str, request: str = "gpu", **fields: Any) -> tuple[AllocatedDevice, ...]:
    return tuple(AllocatedDevice(request, DRIVER, pool, name, **fields) for name in names)
