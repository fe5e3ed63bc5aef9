"""Changes that concern devices: those of a new node, whose must be freed, and how many a claim asks for."""

from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.explain.advice.changes import Change
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.explain.devices.waiting import reports
from pgsched.explain.words import count
from pgsched.model.cluster import Model
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.device_requests import DeviceRequest
from pgsched.model.devices import Device, DeviceSlice
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait


def slices_of(model: Model, node: str) -> list[DeviceSlice]:
    """The part of each pool that is this node's own, as a whole pool."""
    pools: dict[tuple[str, str], list[DeviceSlice]] = {}
    for each in model.all(DeviceSlice).values():
        own = tuple(device for device in each.devices if node in (each.node, device.node))
        if own or each.node == node or (each.counter_sets and not each.node):
            pools.setdefault((each.driver, each.pool), []).append(replace(each, devices=own))
    found: list[DeviceSlice] = []
    for pool in pools.values():
        generation = max(each.generation for each in pool)
        newest = [each for each in pool if each.generation == generation]
        if any(each.devices for each in newest):
            found += (replace(each, slice_count=len(newest)) for each in newest)
    return found


def copies(slices: list[DeviceSlice], node: str) -> Iterator[DeviceSlice]:
    """For a new node. Its devices have other UUIDs, so a claim for one particular device gains nothing."""

    def copy(device: Device) -> Device:
        attributes = tuple(
            (name, replace(its, value=f"{its.value}@{node}") if _is_uuid(name, its.kind) else its)
            for name, its in device.attributes
        )
        return replace(device, attributes=attributes, node="", reach=None)

    for each in slices:
        devices, key, pool = tuple(map(copy, each.devices)), f"{each.key}@{node}", f"{each.pool}@{node}"
        yield replace(each, key=key, pool=pool, node=node, reach=None, per_device=False, devices=devices)


def _is_uuid(name: str, kind: str) -> bool:
    return kind == "string" and name.lower().endswith("uuid")


def holders(trials: Trials) -> set[Task]:
    """Of the devices that the app asks for, on the node that is nearest to serving it. Amounts do not tell which."""
    if not (pod := next((each for each in trials.pods if each.constraints.device_needs), None)):
        return set()
    held = trials.model.index(Holdings).holders()
    found = [each for each in reports(trials.model, pod)[1] if each.refusal and not each.impossible]
    nearest = max(found, key=lambda report: sum(len(each.free) for each in report.alternatives), default=None)
    asks = nearest.alternatives if nearest else ()
    pools = {short.device[:2] for each in asks for short in each.spent if short.counter_set}
    wanted = {device for each in asks for device in (*each.taken, *(short.device for short in each.spent))}
    return {task for id, its in held.items() if id in wanted or id[:2] in pools for each in its for task in each.tasks}


def fewer_devices(trials: Trials, wait: Wait) -> Change | None:
    """In the largest request of its claims that are not allocated."""
    claims = trials.model.all(DeviceClaim)
    found = [
        (request.alternatives[0].count or 0, ref.name, request.name, claim.key)
        for pod in trials.pods
        for ref in pod.resource_claims
        if (claim := claims.get(f"{pod.namespace}/{ref.claim}")) and claim.devices is None
        for request in claim.spec.requests
        if len(request.alternatives) == 1
    ]
    asked, entry, name, _ = max(found, default=(0, "", "", ""))
    if asked < 2:
        return None

    def capped(request: DeviceRequest, most: int) -> DeviceRequest:
        ask = request.alternatives[0]
        return replace(request, alternatives=(replace(ask, count=ask.count and min(ask.count, most)),))

    def apply(draft: Draft, fewer: int) -> None:
        for key in [key for _, *names, key in found if names == [entry, name]]:
            spec = claims[key].spec
            requests = tuple(capped(each, asked - fewer) if each.name == name else each for each in spec.requests)
            draft.change(DeviceClaim, key, spec=replace(spec, requests=requests))

    def words(fewer: int) -> str:
        return f"ask for at most {count(asked - fewer, 'device')} in the request {name} of its claim {entry}"

    return Change(("devices", entry, name), apply, words, asked - 1)
