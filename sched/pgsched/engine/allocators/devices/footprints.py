"""What a pod's claims could take of a node, for reservations, estimates and preemption."""

from pgsched.engine.allocators.devices.charges import Charges
from pgsched.engine.allocators.devices.extent import MOST_TIMES
from pgsched.engine.allocators.devices.holdings import Holdings, identity, promised
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.needs import asks, settled
from pgsched.engine.allocators.devices.pools import DeviceId
from pgsched.engine.allocators.reach import within
from pgsched.engine.framework.allocator import Footprint
from pgsched.model.cluster import Model
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.device_requests import DeviceNeeds
from pgsched.model.resources import less, total_of
from pgsched.model.tasks import Task

_NEVER = Footprint(frozenset(), slots=0)


def footprint(model: Model, needs: DeviceNeeds, row: int) -> Footprint | None:
    matcher, charges = model.index(Matcher), model.index(Charges)
    promises = {need: settled(model, need) for need in needs.claims}
    if any(each and each.reach is not None and not within(model.nodes, each.reach)[row] for each in promises.values()):
        return _NEVER
    # A pod that joins a claim takes nothing more, but keeps its devices taken.
    joined = frozenset(device for each in promises.values() if each for device in identity(each.devices))
    unsettled = [need for need, promise in promises.items() if promise is None]
    own = tuple(need.spec for need in unsettled)
    specs = next((ask.specs for ask in asks(model, own, needs.extended) if ask.nodes[row]), ())
    if not specs:
        return Footprint(joined, counted=False) if joined else None
    if (extent := matcher.extent(specs, row)) is None:
        return _NEVER
    is_paid = not less(total_of(map(charges.least, own)), dict(needs.counted))
    units, counted = extent.devices | joined, is_paid and not joined and not any(map(charges.varies, own))
    if not (contested := extent.contested if is_paid else extent.devices):
        return Footprint(units, counted=counted)
    private = specs if is_paid else (*(need.spec for need in unsettled if not need.key), *specs[len(own) :])
    slots = matcher.times(private, row) if private else MOST_TIMES
    holders = [task for task in model.nodes.tasks[row].values() if not contested.isdisjoint(_held(model, task))]
    return Footprint(units, contested, slots, holders, counted, together=extent.is_local and not is_paid)


def _held(model: Model, task: Task) -> list[DeviceId]:
    claims = (model.all(DeviceClaim)[key] for key in model.index(Holdings).reservations[task.uid])
    allocated = [device for promise in promised(task.allocation) for device in promise.devices]
    allocated += [device for claim in claims for device in claim.devices or ()]
    return [(each.driver, each.pool, each.device) for each in allocated if not each.admin_access]
