"""Mirrors of ResourceClaims, what is promised to them, and the writes that allocate and free them."""

from pgsched.model.device_requests import ClaimSpec, ExtendedNeed, Quantities
from pgsched.model.effects import Effect, Urgency, effect_key
from pgsched.model.records import Record, Ref, Value
from pgsched.model.volumes import Reach

MOST_CONSUMERS = 256
"""Kubernetes' limit for `reservedFor`."""


class AllocatedDevice(Value, frozen=True, cache_hash=True):
    """An entry of an allocation's results."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    consumed: Quantities | None = None
    """For a share of a device: how much it takes of each capacity, by the device's name for it."""
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()


Allocated = tuple[AllocatedDevice, ...]


class DeviceClaim(Record, frozen=True):
    """A ResourceClaim, by `namespace/name`. Its configuration may hold secrets, and is not kept."""

    uid: str
    spec: ClaimSpec
    owner_uid: str = ""
    """Its controller's."""
    terminating: bool = False
    extended: bool = False
    """A scheduler made it for a pod's extended resources."""
    devices: Allocated | None = None
    """None while it is not allocated."""
    reach: Reach = None
    """Its allocation's nodeSelector."""
    reserved_for: tuple[str, ...] = ()
    """The UIDs of its consumers."""
    awaited: str = ""
    """A binding condition that is not yet true."""
    failed: str = ""
    """A binding failure condition that is true."""
    unsupported: str = ""
    """A form that pgsched does not know, or a limit that it is past. Its pods wait."""
    preallocated: bool = False
    """It is allocated without the schedulers' finalizer, as by an administrator, and stays so when its pods end."""

    @property
    def ref(self) -> Ref:
        return claim_ref(self.key, self.uid)


def claim_ref(key: str, uid: str) -> Ref:
    namespace, _, name = key.partition("/")
    return Ref("ResourceClaim", namespace, name, uid)


class ClaimPromise(Value, frozen=True):
    """The devices that a pod is to have through one claim."""

    claim: str
    """Its key."""
    uid: str
    """Empty for the claim that is to be made for the pod's extended resources."""
    devices: Allocated
    reach: Reach = None
    uuids: tuple[str, ...] = ()
    """Each device's `uuid` attribute, for the record. Empty if none has one."""


class ClaimEffect(Effect, frozen=True):
    """Of the writes for one pod to one claim, a later one replaces an earlier."""

    shares_target = True
    pod: Ref

    @property
    def key(self) -> str:
        return f"{effect_key(ClaimEffect, self.pod)}/{self.target.name}"


class ReserveClaim(ClaimEffect, frozen=True):
    """Adds the finalizer, then the allocation and the pod's entry in `reservedFor`.

    It changes nothing in a claim that is terminating, is a namesake, or is allocated other devices.
    """

    urgency = Urgency.BINDING
    devices: Allocated
    reach: Reach = None
    configured_classes: tuple[str, ...] = ()
    """Those of the requests' classes whose configuration must be read and copied."""
    extended: tuple[ExtendedNeed, ...] = ()
    """If set, the claim is first made for these, and last named in the pod's status. `devices` are in this order."""
    preallocated: bool = False
    """If it still is, it gets no finalizer, with which its allocation would end with the pod."""


class ReleaseClaim(ClaimEffect, frozen=True):
    """Removes the pod's entry, unless the pod is bound and has not ended.

    If that leaves no consumer in a claim with the finalizer, the allocation and then the finalizer go too. A claim for
    extended resources is deleted.
    """

    urgency = Urgency.BINDING


class PruneClaim(Effect, frozen=True):
    """Releases it for each of its pods that has ended or gone."""

    shares_target = True
    urgency = Urgency.STATUS
