"""What the search for a gang's nodes can tell without placing: how many more members fit, and which nodes are alike."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.peers import Peers, pod_terms
from pgsched.engine.placement.topology import spans_of, topology_requests
from pgsched.engine.placement.vacancy import LIFTED_BY_MEMBERS, exclusive_domains, free_amounts, slots_in
from pgsched.engine.plugin import Ruling
from pgsched.model.constraints import NODE_NAME
from pgsched.model.nodes import Mask, Scores
from pgsched.model.tasks import Task


class Lookahead:
    """Its counts are never too low."""

    def __init__(self, session: Session, everyone: Sequence[Peers], leaving: Collection[Task]) -> None:
        self._session, self._nodes = session, session.model.nodes
        samples = [peers.tasks[0] for peers in everyone]
        self._free = free_amounts(self._nodes, {name for task in samples for name in task.shape.requests}, leaving)
        self._keys = {term.topology_key for task in samples for term in pod_terms(task.shape.constraints)}
        spans = spans_of(session.model, (request for task in samples for request in topology_requests(task)))
        self._keys |= {level for span in spans.values() for level in span.down_to_key}
        # Nodes also differ in their victims, volumes, devices and NUMA cells, and in what other packages' plugins know.
        hidden = any(task.pod.claims or task.shape.constraints.needs_particular_parts for task in samples)
        if leaving or hidden or session.hooks.has_external:
            self._keys = {NODE_NAME}

    def occupy(self, row: int, peers: Peers, sign: int) -> None:
        for name, amount in peers.tasks[0].shape.requests.items():
            self._free[name][row] -= sign * float(amount)

    def hosts(self, peers: Peers, obstacles: Iterable[Ruling]) -> Mask:
        """The nodes that these peers could have, if there were room, once other members had lifted what they can."""
        hosts = self._session.fit.allowed(peers.next.shape).copy()
        for ruling in obstacles:
            self._session.retry_on(*ruling.topics)
            if ruling.cause not in LIFTED_BY_MEMBERS or (
                ruling.cause == "pod_affinity" and not _may_gain_company(peers)
            ):
                hosts &= ~ruling.excluded
        return hosts

    def room(self, hosts: Mapping[Peers, Mask], lacking: int) -> dict[Peers, int]:
        """For how many of each there is room. For none, if the smallest that are lacking add up to too much."""
        slots = {peers: slots_in(self._free, peers.next.shape.requests) * mask for peers, mask in hosts.items()}
        room = {peers: min(self._kept_apart(peers, its), peers.left) for peers, its in slots.items()}
        if len(room) > 1:
            useful = np.any(list(slots.values()), axis=0)
            for name, free in self._free.items():
                amounts = sorted((peers.next.shape.requests.get(name, 0), count) for peers, count in room.items())
                if _total_of_first(lacking, amounts) > free[useful].clip(0).sum() * (1 + 1e-9):
                    return {}
        return room

    def alike(self, row: int, obstacles: Mapping[Peers, Iterable[Ruling]]) -> Mask:
        """The nodes that would serve the remaining members exactly as this one does."""
        traits: list[NDArray[Any]] = [*self._free.values(), *(self._nodes.domains(key)[0] for key in self._keys)]
        for peers, rulings in obstacles.items():
            traits += [self._session.fit.allowed(peers.next.shape), *(ruling.excluded for ruling in rulings)]
        alike: Mask = np.all([trait == trait[row] for trait in traits], axis=0)
        return alike

    def _kept_apart(self, peers: Peers, slots: Scores) -> int:
        """Peers that repel each other, or use a host port, can have only one slot in each domain."""
        count = slots.sum()
        for domain in exclusive_domains(self._session.model, peers.next):
            by_domain = np.bincount(domain, slots)
            count = min(count, by_domain[0] + np.count_nonzero(by_domain[1:]))
        return int(count)


def _may_gain_company(peers: Peers) -> bool:
    """Members with the same affinity, once one stands, can only join the domains that are open already."""
    near, others = peers.constraints.near, peers.attracted_by
    has_begun = peers.placed or any(other.placed for other in others)
    return any(other.left and not (has_begun and other.constraints.near == near) for other in others)


def _total_of_first(count: int, amounts: Iterable[tuple[int, int]]) -> int:
    """`amounts` come each with how often it occurs."""
    total = 0
    for amount, times in amounts:
        total += amount * min(times, count)
        count -= min(times, count)
    return total
