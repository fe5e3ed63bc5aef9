"""A world with ResourceClaims: it applies their writes, plays their controller, and fails if a device is doubled."""

from collections import Counter

from msgspec.structs import replace

from devices.builders import device_class, gpu_slice, wanting
from engine.world import World, node
from pgsched.model.device_claims import DeviceClaim, PruneClaim, ReleaseClaim, ReserveClaim
from pgsched.model.device_requests import ClaimSpec
from pgsched.model.devices import DeviceSlice
from pgsched.model.pods import ClaimRef, Pod

GPUS = "deviceclass/gpu.nvidia.com"


def gpu_node(name, count, model="H100"):
    return [node(name, cpu=64), gpu_slice(name, count, model)]


def claiming(records, spec=None):
    """Each pod among the records gets a claim of its own, as from a template."""
    found = []
    for each in records if isinstance(records, list) else [records]:
        if isinstance(each, Pod):
            name = f"{each.name}-gpu"
            found.append(DeviceClaim(f"{each.namespace}/{name}", f"uid-{name}", spec or wanting(), each.key))
            each = replace(each, resource_claims=(ClaimRef("gpu", name, generated=True),))
        found.append(each)
    return found


def sharing(name, records, spec=None):
    refs = (ClaimRef("gpu", name),)
    users = [replace(each, resource_claims=refs) if isinstance(each, Pod) else each for each in records]
    return [DeviceClaim(f"default/{name}", f"uid-{name}", spec or wanting()), *users]


class DeviceWorld(World):
    def __init__(self, *records, config=None):
        super().__init__(device_class(), *records, config=config)
        self.handlers |= {ReserveClaim: self._reserve, ReleaseClaim: self._release, PruneClaim: self._prune}
        self.controller_runs = True

    def claims(self):
        return list(self.model.all(DeviceClaim).values())

    def devices(self):
        """Those of each bound pod, as `pool/name`."""
        found = {}
        for claim in self.claims():
            for name in self.placements().keys() & set(claim.reserved_for):
                found.setdefault(name, []).extend(f"{each.pool}/{each.device}" for each in claim.devices)
        return {name: sorted(devices) for name, devices in found.items()}

    def allocated(self):
        return sum(len(claim.devices or ()) for claim in self.claims())

    def deliver(self):
        super().deliver()
        for claim in self.claims() if self.controller_runs else ():
            self._free(claim)

    def _prune(self, effect):
        if claim := self.get(DeviceClaim, f"{effect.target.namespace}/{effect.target.name}"):
            self._free(claim)

    def _free(self, claim):
        for uid in claim.reserved_for:
            if (user := self.get(Pod, uid)) is None or user.ended:
                self._remove(claim.key, uid)

    def _reserve(self, effect):
        key = f"{effect.target.namespace}/{effect.target.name}"
        if effect.extended and not self.get(DeviceClaim, key):
            self.put(DeviceClaim(key, f"uid-{key}", ClaimSpec(), effect.pod.uid, extended=True))
        claim = self.get(DeviceClaim, key)
        if claim is None or claim.devices not in (None, effect.devices):
            return
        conditions = [name for each in effect.devices for name in each.binding_conditions]
        awaited = claim.awaited if claim.devices else next(iter(conditions), "")
        users = tuple(dict.fromkeys((*claim.reserved_for, effect.pod.uid)))
        self.put(replace(claim, devices=effect.devices, reach=effect.reach, reserved_for=users, awaited=awaited))
        if effect.extended and self.get(Pod, effect.pod.uid):
            self.change(Pod, effect.pod.uid, extended_claim=effect.target.name)

    def _release(self, effect):
        user, key = self.get(Pod, effect.pod.uid), f"{effect.target.namespace}/{effect.target.name}"
        if (claim := self.get(DeviceClaim, key)) and not (user and user.node and not user.ended):
            if claim.extended:
                self.drop(DeviceClaim, key)
            elif effect.pod.uid in claim.reserved_for:
                self._remove(key, effect.pod.uid)

    def _remove(self, key, uid):
        claim = self.get(DeviceClaim, key)
        users = tuple(each for each in claim.reserved_for if each != uid)
        cleared = {} if users or claim.preallocated else {"devices": None, "reach": None, "awaited": "", "failed": ""}
        self.put(replace(claim, reserved_for=users, **cleared))

    def _bind(self, effect):
        super()._bind(effect)
        pod = self.get(Pod, effect.target.uid)
        if not (pod and pod.node):
            return
        whole = Counter(
            (each.pool, each.device)
            for claim in self.claims()
            for each in claim.devices or ()
            if each.consumed is None and not each.admin_access
        )
        for name in filter(None, (*(ref.claim for ref in pod.resource_claims), pod.extended_claim)):
            claim = self.get(DeviceClaim, f"{pod.namespace}/{name}")
            assert pod.key in claim.reserved_for and not claim.awaited, f"{pod.name} binds before its claim is ready"
            assert all(whole[each.pool, each.device] <= 1 for each in claim.devices), f"{pod.name} doubles a device"
            pools = {each.pool: each.node for each in self.model.all(DeviceSlice).values()}
            assert {pools[each.pool] for each in claim.devices} <= {"", pod.node}, f"{pod.name} is on another node"
