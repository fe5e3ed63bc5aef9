"""Stands for the resource-claim controller, and for the API server's side of writes to ResourceClaims."""

from msgspec.structs import replace

from pgsched.engine.allocators.devices.needs import extended_spec
from pgsched.model.cluster import Model
from pgsched.model.device_claims import DeviceClaim, ReleaseClaim, ReserveClaim
from pgsched.model.pods import Pod
from pgsched.model.records import Changes


class ClaimController:
    """A device is ready as soon as it is allocated."""

    def __init__(self, model: Model) -> None:
        self._model, self._claims, self._pods = model, model.all(DeviceClaim), model.all(Pod)

    def reserve(self, effect: ReserveClaim) -> None:
        key, pod = f"{effect.target.namespace}/{effect.target.name}", self._pods[effect.pod.uid]
        if effect.extended:
            self._model.apply(Changes([_extended_claim(key, effect), replace(pod, extended_claim=effect.target.name)]))
        claim = self._claims[key]
        if claim.devices is None:
            claim = replace(claim, devices=effect.devices, reach=effect.reach)
        consumers = tuple(dict.fromkeys((*claim.reserved_for, pod.key)))
        self._model.apply(Changes([replace(claim, reserved_for=consumers)]))

    def release(self, effect: ReleaseClaim) -> None:
        pod = self._pods.get(effect.pod.uid)
        if not (pod and pod.node and not pod.ended):
            self._release(f"{effect.target.namespace}/{effect.target.name}", effect.pod.uid)

    def pod_ended(self, pod: Pod) -> None:
        for name in filter(None, (*(entry.claim for entry in pod.resource_claims), pod.extended_claim)):
            self._release(f"{pod.namespace}/{name}", pod.key)

    def pod_replaced(self, old: Pod, new: Pod) -> None:
        """The old pod's claims, which are free by now, stand for those that its templates would give the new one."""
        for entry in old.resource_claims:
            if entry.generated and (claim := self._claims.get(f"{old.namespace}/{entry.claim}")):
                self._model.apply(Changes([replace(claim, owner_uid=new.key, terminating=False)]))

    def _release(self, key: str, uid: str) -> None:
        if claim := self._claims.get(key):
            gone = Changes(drops=[(DeviceClaim, key)])
            self._model.apply(gone if claim.extended else Changes([without_consumers(claim, {uid})]))


def without_consumers(claim: DeviceClaim, uids: set[str]) -> DeviceClaim:
    """Its devices are freed with its last consumer, if a scheduler allocated them."""
    if uids.isdisjoint(claim.reserved_for):
        return claim
    rest = tuple(uid for uid in claim.reserved_for if uid not in uids)
    if rest or claim.preallocated:
        return replace(claim, reserved_for=rest)
    return replace(claim, reserved_for=(), devices=None, reach=None)


def _extended_claim(key: str, effect: ReserveClaim) -> DeviceClaim:
    (spec,) = extended_spec(effect.extended)
    return DeviceClaim(key, key, spec, effect.pod.uid, extended=True)
