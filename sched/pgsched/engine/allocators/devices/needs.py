"""What a pod still needs of each node's devices, given the claims that are allocated or promised already."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.engine.allocators.devices.problem import Specs
from pgsched.model.cluster import Model
from pgsched.model.device_claims import ClaimPromise, DeviceClaim
from pgsched.model.device_requests import Alternative, ClaimNeed, ClaimSpec, DeviceNeeds, DeviceRequest, ExtendedNeed
from pgsched.model.nodes import Amounts, Mask, Node
from pgsched.model.resources import INT64_MAX
from pgsched.model.tasks import Task


class Ask(NamedTuple):
    """What some nodes must serve: claims, and last the one for the extended resources that their kubelets lack."""

    specs: Specs
    nodes: Mask


def kubelet_offers(model: Model, resource: str) -> Amounts:
    def read() -> Amounts:
        nodes = model.all(Node)
        offers = (nodes[name].allocatable.get(resource, 0) if name in nodes else 0 for name in model.nodes.names)
        return np.array([min(amount, INT64_MAX) for amount in offers], np.int64)

    return model.nodes.cached(("kubelet offers", resource), read)


def extended_on(model: Model, task: Task, row: int) -> tuple[ExtendedNeed, ...]:
    needs = task.shape.constraints.device_needs
    return tuple(each for each in needs.extended if not kubelet_offers(model, each.resource)[row]) if needs else ()


def extended_spec(extended: tuple[ExtendedNeed, ...]) -> Specs:
    requests = tuple(
        DeviceRequest(each.resource, (Alternative(each.resource, each.device_class, count=each.count),))
        for each in extended
    )
    return (ClaimSpec(requests),) if requests else ()


def asks(model: Model, specs: Specs, extended: tuple[ExtendedNeed, ...]) -> Iterator[Ask]:
    for missing, nodes in model.nodes.cached(("extended", extended), lambda: _by_what_is_missing(model, extended)):
        if specs or missing:
            yield Ask(specs + missing, nodes)


def _by_what_is_missing(model: Model, extended: tuple[ExtendedNeed, ...]) -> list[tuple[Specs, Mask]]:
    groups: list[tuple[tuple[ExtendedNeed, ...], Mask]] = [((), model.nodes.present)]
    for need in extended:
        offered = kubelet_offers(model, need.resource) > 0
        split = product(groups, (((), offered), ((need,), ~offered)))
        groups = [(missing + more, both) for (missing, nodes), (more, mask) in split if (both := nodes & mask).any()]
    return [(extended_spec(missing), nodes) for missing, nodes in groups]


def unsettled(model: Model, needs: DeviceNeeds) -> list[ClaimNeed]:
    """The claims whose devices are yet to be chosen."""
    return [need for need in needs.claims if not settled(model, need)]


def settled(model: Model, need: ClaimNeed) -> ClaimPromise | None:
    """The devices that a claim has or is to have, unless they are yet to be chosen."""
    if not need.key:
        return None
    holdings = model.index(Holdings)
    if promise := next(iter(holdings.promises[need.key].values()), None):
        return promise
    claim = model.all(DeviceClaim).get(need.key)
    if claim and claim.devices is not None:
        return ClaimPromise(claim.key, claim.uid, claim.devices, claim.reach, holdings.matcher.uuids(claim.devices))
    return next(iter(holdings.unconfirmed[need.key].values()), None)
