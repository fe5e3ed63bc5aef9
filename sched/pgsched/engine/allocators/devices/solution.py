"""A search's answer, as the allocations of the claims on one node."""

from collections.abc import Sequence
from itertools import chain, product
from typing import NamedTuple

from pgsched.engine.allocators.devices.answers import Answer, Taking
from pgsched.engine.allocators.devices.pool_view import PoolView
from pgsched.engine.allocators.devices.pools import PoolDevice
from pgsched.engine.allocators.devices.problem import Option
from pgsched.model.constraints import NODE_NAME, Requirement
from pgsched.model.device_claims import Allocated, AllocatedDevice
from pgsched.model.volumes import Reach


class Solution(NamedTuple):
    """For one claim."""

    devices: Allocated
    reach: Reach
    """The allocation's nodeSelector."""
    uuids: tuple[str, ...]
    """Each device's. Empty if none has one."""
    takings: tuple[Taking, ...]


def solutions(answer: Answer, views: Sequence[PoolView], node: str) -> tuple[Solution, ...]:
    devices = views[0].devices if len(views) == 1 else [each for view in views for each in view.devices]
    found = []
    for claim, takings in enumerate(answer.takings):
        picks = [(option, index) for option, index in answer.picks if option.claim == claim]
        entries = [devices[index] for _, index in picks]
        allocated = tuple(_allocated(option, index, devices[index]) for option, index in picks)
        found.append(Solution(allocated, _reach(entries, node), uuids_of(entries), takings))
    return tuple(found)


def _allocated(option: Option, index: int, entry: PoolDevice) -> AllocatedDevice:
    device, admin_access = entry.device, option.alternative.admin_access
    return AllocatedDevice(
        option.alternative.name,
        *entry.id,
        admin_access,
        option.candidates[index] if device.shareable and not admin_access else None,
        device.binding_conditions,
        device.failure_conditions,
    )


def uuids_of(entries: Sequence[PoolDevice | None]) -> tuple[str, ...]:
    uuids = tuple(_uuid(entry) if entry else "" for entry in entries)
    return uuids if any(uuids) else ()


def _uuid(entry: PoolDevice) -> str:
    names = "uuid", f"{entry.driver}/uuid"
    return next((str(attribute.value) for name, attribute in entry.device.attributes if name in names), "")


def _reach(entries: list[PoolDevice], node: str) -> Reach:
    if any(entry.node or entry.device.binds_to_node for entry in entries):
        return ((Requirement(NODE_NAME, "In", (node,)),),)
    reaches = dict.fromkeys(entry.reach for entry in entries if entry.reach is not None)
    return tuple(tuple(dict.fromkeys(chain(*terms))) for terms in product(*reaches)) if reaches else None
