"""A node's devices and vGPU cards, with who has them."""

from collections.abc import Iterator
from typing import NamedTuple

from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.pools import PoolDevice
from pgsched.engine.allocators.vgpu.cards import uses_of
from pgsched.explain.devices import state, words
from pgsched.explain.words import taint
from pgsched.model.cluster import Model
from pgsched.model.device_claims import AllocatedDevice
from pgsched.model.nodes import Node
from pgsched.model.vgpu import ALL_CORES
from pgsched.store.connection import Connection
from pgsched.store.reads import devices
from pgsched.store.reads.devices import Consumer
from pgsched.store.reads.viewing import viewer_of

_MODELS = ("productName", "model", "profile")


class DeviceUse(NamedTuple):
    name: str
    source: str
    """Its driver, and its pool unless that is named after the node."""
    model: str
    uuid: str
    left: list[str]
    """Of each capacity, if it is shared."""
    hindrances: list[str]
    """Its taints, and whatever else keeps pods from it."""
    holders: list[Consumer]
    bare_claims: list[str]
    """Those that have it for no known pod. Another tenant's is empty."""


def uses(connection: Connection, name: str) -> list[DeviceUse]:
    model = state.load(connection, name)
    return [*_devices(connection, model, name), *_cards(connection, model.all(Node)[name])]


def _devices(connection: Connection, model: Model, node: str) -> Iterator[DeviceUse]:
    holders, matcher = model.index(Holdings).holders(), model.index(Matcher)
    found = matcher.devices_on(model.nodes.row_of[node])
    pods = state.consumers(connection, model, (each for entry, _ in found for each in holders.get(entry.id, ())))
    for entry, flaw in found:
        device, claims = entry.device, [each.claim for each in holders.get(entry.id, ())]
        attributes = {name.rpartition("/")[2]: str(its.value) for name, its in device.attributes}
        hindrances = [*map(taint, entry.taints), *[f"its pool is {flaw}"] * bool(flaw)]
        hindrances += [f"pgsched cannot evaluate {device.unsupported}"] * bool(device.unsupported)
        hindrances += ["its counters are spent"] * (not claims and not flaw and _is_crowded_out(matcher, entry))
        yield DeviceUse(
            device.name,
            entry.driver + f"/{entry.pool}" * (entry.pool != node),
            " ".join(attributes[name] for name in _MODELS if name in attributes),
            attributes.get("uuid", ""),
            list(_left(matcher, entry)),
            hindrances,
            [pod for claim in claims for pod in pods[claim]],
            [claim * viewer_of(connection).sees_key(claim) for claim in claims if not pods[claim]],
        )


def _is_crowded_out(matcher: Matcher, entry: PoolDevice) -> bool:
    return bool(entry.draws) and not matcher.available(matcher.decided, (AllocatedDevice("", *entry.id),))


def _left(matcher: Matcher, entry: PoolDevice) -> Iterator[str]:
    holding = matcher.decided.holdings((entry.driver, entry.pool)).get(entry.device.name)
    for name, capacity in entry.device.capacity if entry.device.shareable else ():
        used = 0 if not holding else capacity.amount if holding.whole else holding.consumed.get(name, 0)
        left, whole = (words.quantity(name, amount) for amount in (max(capacity.amount - used, 0), capacity.amount))
        yield f"{left} of {whole} {name}"


def _cards(connection: Connection, node: Node) -> Iterator[DeviceUse]:
    pods = devices.consumers(connection, cards_of=node.key) if node.cards else []
    for uuid, use in uses_of(node.cards, (("", pod.cards) for pod in pods)).items():
        card = use.card
        left = [
            f"{max(use.free_mib, 0)} of {card.memory_mib} MiB",
            f"{max(ALL_CORES - use.cores, 0)}% of its cores",
            f"{max(card.slots - use.slots, 0)} of {card.slots} slots",
        ]
        hindrances = ["unhealthy"] * (not card.healthy) + ["in MIG mode"] * card.mig
        holders = [pod for pod in pods if any(share.uuid == uuid for share in pod.cards)]
        yield DeviceUse(uuid, "volcano.sh/vgpu", card.type, "", left, hindrances, holders, [])
