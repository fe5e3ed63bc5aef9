"""Which devices are taken, by claims that are allocated and by promises that the API server does not show yet."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pgsched.engine.allocators.devices.ledger import Ledger
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.pools import DeviceId
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Allocation
from pgsched.model.device_claims import Allocated, ClaimPromise, DeviceClaim
from pgsched.model.extras import ExtraRequests
from pgsched.model.multimap import Multimap
from pgsched.model.tasks import NodeUsage, Task

Identity = tuple[DeviceId, ...]

WRITTEN = "written devices"
"""Is signalled when the API server stops listing a device, or a write of it is given up."""


class Holder(NamedTuple):
    claim: str
    tasks: list[Task]
    """Empty if no known pod stands on a node with the claim."""
    devices: Allocated


def identity(devices: Allocated) -> Identity:
    return tuple(sorted((each.driver, each.pool, each.device) for each in devices))


def promised(holder: Allocation | NodeUsage | None) -> tuple[ClaimPromise, ...]:
    return holder.promise.claims if holder and holder.promise else ()


def lists(claim: DeviceClaim | None, promise: ClaimPromise) -> bool:
    """Whether the claim is allocated the promised devices."""
    return bool(claim and claim.devices is not None and identity(claim.devices) == identity(promise.devices))


class Holdings(Index):
    """It fills the matcher's ledgers.

    A claim whose pods have all gone is free for planning, or a pod might evict another for want of devices that come
    back a moment later. Nothing is written until the API server has let go of them too.
    """

    kinds = (DeviceClaim, ExtraRequests)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.matcher = model.index(Matcher)
        self.reservations = Multimap[str, str, None]()
        """By a pod's UID: the claims that are reserved for it."""
        self.promises = Multimap[str, str, ClaimPromise]()
        """By claim and pod, for the pods that stand on a node."""
        self.unconfirmed = Multimap[str, str, ClaimPromise]()
        """By claim and pod: the writes that were asked for and have not shown."""
        self._claims = model.all(DeviceClaim)
        self._decided: dict[str, dict[Identity, Allocated]] = {}
        self._written: dict[str, dict[Identity, Allocated]] = {}

    def record_changed(self, old: Any, new: Any) -> None:
        key = (old or new).key
        if isinstance(old or new, ExtraRequests):
            self._recount_for(key)
            return
        for uid in old.reserved_for if old else ():
            self.reservations.remove(uid, key)
        for uid in new.reserved_for if new else ():
            self.reservations.add(uid, key, None)
            if uid in self.unconfirmed[key]:
                self.unconfirmed.remove(key, uid)
        self._recount(key)

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        for promise in promised(usage):
            if sign > 0:
                self.promises.add(promise.claim, task.uid, promise)
            else:
                self.promises.remove(promise.claim, task.uid)
            self._recount(promise.claim)
        self._recount_for(task.uid)

    def expect(self, uid: str, promise: ClaimPromise) -> None:
        self.unconfirmed.add(promise.claim, uid, promise)
        self._recount(promise.claim)

    def stop_expecting(self, uid: str, key: str) -> None:
        if uid in self.unconfirmed[key]:
            self.unconfirmed.remove(key, uid)
            self._recount(key)

    def is_decided(self, key: str, devices: Allocated) -> bool:
        return identity(devices) in self._decided.get(key, ())

    def is_written(self, promise: ClaimPromise) -> bool:
        """For this pod or for another that shares the claim."""
        return identity(promise.devices) in self._written.get(promise.claim, ())

    def holders(self) -> dict[DeviceId, list[Holder]]:
        found: dict[DeviceId, list[Holder]] = {}
        for key, allocations in sorted(self._decided.items()):
            uids = {*self.promises[key], *(self._claims[key].reserved_for if key in self._claims else ())}
            tasks = [task for uid in sorted(uids) if (task := self.model.tasks.get(uid)) and task.node_usage]
            for devices in allocations.values():
                for device in dict.fromkeys(identity(tuple(each for each in devices if not each.admin_access))):
                    found.setdefault(device, []).append(Holder(key, tasks, devices))
        return found

    def _recount_for(self, uid: str) -> None:
        for key in self.reservations[uid]:
            self._recount(key)

    def _recount(self, key: str) -> None:
        claim = self._claims.get(key)
        listed = [claim.devices] if claim and claim.devices is not None else []
        consumers = claim.reserved_for if claim and not claim.preallocated else ()
        is_given_up = consumers and all(self._has_left(uid) for uid in consumers)
        decided = [*(() if is_given_up else listed), *(each.devices for each in self.promises[key].values())]
        written = [*listed, *(each.devices for each in self.unconfirmed[key].values())]
        _enter(self.matcher.decided, self._decided, key, decided)
        if _enter(self.matcher.written, self._written, key, written):
            self.model.signal(WRITTEN)

    def _has_left(self, uid: str) -> bool:
        """A consumer that was never seen may be another scheduler's pod, about to be bound."""
        task = self.model.tasks.get(uid)
        if not (task and task.exists):
            return uid in self.model.all(ExtraRequests)
        pod = task.pod
        return task.assumed_gone or pod.ended or (pod.member is not None and not (pod.node or task.allocation))


def _enter(ledger: Ledger, entered: dict[str, dict[Identity, Allocated]], key: str, now: Iterable[Allocated]) -> bool:
    """Count each of a claim's allocations once, however many pods have it. Returns whether one was taken out."""
    old, new = entered.pop(key, {}), dict[Identity, Allocated]()
    for devices in now:
        if (its := identity(devices)) not in new:
            new[its] = old.get(its, devices)
            if its not in old:
                ledger.add(devices, 1)
    gone = [devices for its, devices in old.items() if its not in new]
    for devices in gone:
        ledger.add(devices, -1)
    if new:
        entered[key] = new
    return bool(gone)
