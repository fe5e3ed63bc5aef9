"""A model of the devices alone. It has no running pod, so it is small enough for a page of a large cluster."""

from collections.abc import Iterable

from pgsched.engine.allocators.devices.holdings import Holder
from pgsched.model.cluster import Model
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.devices import DeviceSlice
from pgsched.model.records import Changes
from pgsched.store.connection import Connection
from pgsched.store.reads import devices
from pgsched.store.reads.devices import Consumer


def load(connection: Connection, node: str = "") -> Model:
    """Of the cluster, or of what one node reaches."""
    model = Model()
    model.apply(Changes([*devices.nodes(connection, node), *devices.offers(connection, node)]))
    if pools := {each.pool for each in model.all(DeviceSlice).values()}:
        model.apply(Changes([*devices.allocated_claims(connection, pools), *devices.promised(connection, pools)]))
    return model


def consumers(connection: Connection, model: Model, holders: Iterable[Holder]) -> dict[str, list[Consumer]]:
    """By each holder's claim. A claim can be allocated without a pod."""
    uids: dict[str, set[str]] = {}
    for holder in holders:
        claim = model.all(DeviceClaim).get(holder.claim)
        uids[holder.claim] = {*(claim.reserved_for if claim else ()), *(task.uid for task in holder.tasks)}
    found = devices.consumers(connection, set[str]().union(*uids.values())) if uids else []
    return {claim: [each for each in found if each.uid in its] for claim, its in uids.items()}
