"""Mirrors of the objects by which drivers and administrators offer devices. Amounts are in thousandths."""

from typing import Literal

from pgsched.model.device_requests import Quantities
from pgsched.model.records import Record, Value
from pgsched.model.taints import Taint
from pgsched.model.volumes import Reach

CLASS_PREFIX = "deviceclass/"
"""With a class's name, the resource under which its devices count, unless it serves an extended resource."""
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, the extended resource that every class serves."""
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"


class Attribute(Value, frozen=True):
    kind: Literal["int", "bool", "string", "version"]
    value: int | bool | str


class Capacity(Value, frozen=True):
    """How much a device has of something, and its `requestPolicy`."""

    amount: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int | None = None
    most: int | None = None
    step: int | None = None


class Device(Value, frozen=True, cache_hash=True):
    name: str
    attributes: tuple[tuple[str, Attribute], ...] = ()
    """By name as written, in order. A name without a domain belongs to the driver's."""
    capacity: tuple[tuple[str, Capacity], ...] = ()
    """Likewise."""
    shareable: bool = False
    """`allowMultipleAllocations`."""
    counters: tuple[tuple[str, Quantities], ...] = ()
    """What it consumes, by counter set."""
    taints: tuple[Taint, ...] = ()
    """Only those that keep claims away."""
    node: str = ""
    reach: Reach = None
    """With `node`, its own choice of nodes, in a slice that has `per_device`."""
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()
    unsupported: str = ""
    """A field that pgsched cannot evaluate. The device is never allocated."""


class DeviceSlice(Record, frozen=True):
    """A ResourceSlice, by name."""

    driver: str
    pool: str
    generation: int = 0
    slice_count: int = 1
    node: str = ""
    reach: Reach = None
    """For a slice without a `node`."""
    per_device: bool = False
    devices: tuple[Device, ...] = ()
    counter_sets: tuple[tuple[str, Quantities], ...] = ()


class DeviceClass(Record, frozen=True):
    """By name. Its configuration may hold secrets, so it is read only when an allocation is written."""

    selectors: tuple[str, ...] = ()
    extended_resource: str = ""
    created_at: float = 0
    has_config: bool = False
    unsupported: str = ""
    """A form that pgsched does not know. The pods that need the class wait."""


class DeviceTaintRule(Record, frozen=True):
    """By `VERSION/name`, for each version of the API that is served. An empty field matches every device."""

    taint: Taint
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class: str = ""
    selectors: tuple[str, ...] = ()


class DevicesUnknown(Record, frozen=True):
    """By the name of a collection that cannot be read, until all of it has been listed.

    While there is one, a device that looks free may be taken or tainted, so none may be allocated.
    """

    reason: str
