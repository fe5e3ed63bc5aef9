"""What becomes of a dump's devices when nodes are copied or taken away."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.model.device_claims import DeviceClaim
from pgsched.model.devices import DeviceSlice
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.simulator.claims import without_consumers
from pgsched.simulator.workload import Workload


def copies(setting: list[Record], originals: dict[str, str]) -> Iterator[DeviceSlice]:
    """`originals` has the node that each new one is a copy of. Devices that several nodes reach are not copied."""
    by_node = defaultdict(list)
    for each in setting:
        if isinstance(each, DeviceSlice):
            by_node[each.node].append(each)
    for name, original in originals.items():
        sizes = Counter((each.driver, each.pool, each.generation) for each in by_node[original])
        for each in by_node[original]:
            size = sizes[each.driver, each.pool, each.generation]
            yield replace(each, key=f"{name}/{each.key}", pool=f"{name}/{each.pool}", node=name, slice_count=size)


def vacated(workload: Workload, gone: set[str]) -> Iterator[Record]:
    """The setting, in which no claim has a device or a consumer on these nodes."""
    pods = [*(each.pod for each in workload.submissions), *(each for each in workload.setting if isinstance(each, Pod))]
    moved = {pod.key for pod in pods if pod.node in gone}
    lost = {
        (each.driver, each.pool, device.name)
        for each in workload.setting
        if isinstance(each, DeviceSlice)
        for device in each.devices
        if (each.node or device.node) in gone
    }
    for each in workload.setting:
        if not isinstance(each, DeviceClaim):
            yield each
        elif not (each.extended and each.owner_uid in moved):
            is_lost = any((held.driver, held.pool, held.device) in lost for held in each.devices or ())
            if is_lost:
                yield replace(each, devices=None, reach=None, reserved_for=(), preallocated=False)
            else:
                yield without_consumers(each, moved)
