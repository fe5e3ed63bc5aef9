"""The network as a tree of domains, each with an app's pods that are in it or that it has room for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from pgsched.engine.placement.filters import node_traits
from pgsched.explain.words import count, listed
from pgsched.model.cluster import Model
from pgsched.model.constraints import UNCONSTRAINED
from pgsched.model.network import Network
from pgsched.model.nodes import Mask, Nodes, Rows, Scores
from pgsched.model.records import Changes, Record
from pgsched.model.resources import Resources, dominant_share, total_of
from pgsched.model.workload import Topology
from pgsched.store.reads.gangs import GangPod

_MOST_KINDS = 32
"""Of pods that wait. Each costs a look at every node."""
_NAMED = 4

_Kind = tuple[Resources, int, Mask]
"""Alike pods: their requests, their number, and the nodes that would let them in."""


@dataclass
class Host:
    name: str
    domains: tuple[str, ...]
    """One for each level, which is empty where it has none."""
    pods: int
    """The app's that are on it or, while the app waits, that it has room for."""
    ranks: list[int]
    allocatable: Resources
    used: Resources
    """By everyone."""

    @property
    def share(self) -> float:
        return dominant_share(self.used, self.allocatable)


@dataclass
class Level:
    title: str
    pods: Counter[str] = field(default_factory=Counter)
    """By domain, counted as for a host."""

    def best(self, most: int) -> list[tuple[str, int]]:
        return sorted(self.pods.items(), key=lambda each: (-each[1], each[0]))[:most]


@dataclass
class Layout:
    levels: list[Level]
    """Widest first."""
    hosts: list[Host]
    waiting: int
    """Zero once any of its pods has room."""

    def lines(self) -> Iterator[str]:
        for depth, level in enumerate(self.levels):
            yield f"{level.title}: {self._nearest(level) if self.waiting else self._span(level, depth)}."

    def _nearest(self, level: Level) -> str:
        if not level.pods:
            return "no domain has free resources for any of its pods"
        [(name, room)] = level.best(1)
        if room == self.waiting:
            return f"{name} has free resources for all its {self.waiting:,} pods"
        return f"{name} comes nearest, with free resources for {room:,} of its {self.waiting:,} pods"

    def _span(self, level: Level, depth: int) -> str:
        names = listed((f"{name} ({pods:,})" for name, pods in level.best(_NAMED)), len(level.pods))
        outside = sum(host.pods for host in self.hosts if not host.domains[depth])
        spans = f"its pods span {count(len(level.pods), 'domain')}, {names}" if names else ""
        return "; ".join(filter(None, (spans, f"no domain holds {outside:,} of its pods" * bool(outside))))


def lay_out(
    records: Iterable[Record],
    requested: Sequence[Mapping[str, Resources]],
    pods: Sequence[GangPod],
    asked: Sequence[Topology],
) -> Layout | None:
    """In the hierarchies that the app asks for, or else the network's first. `requested` is by node, in parts."""
    model = Model()
    model.apply(Changes.of(records))
    nodes, network = model.nodes, model.index(Network)
    if not (keys := _levels(network, asked)):
        return None
    domains = [network.domains(key) for key in keys]
    used = [total_of(part.get(name, {}) for part in requested) for name in nodes.names]
    placed = Counter(pod.node for pod in pods if pod.node)
    if placed:
        on_nodes = np.array([placed[name] for name in nodes.names], np.float64)
        counts = [np.bincount(domain, on_nodes).astype(np.float64) for domain, _ in domains]
    elif kinds := _kinds(nodes, pods):
        on_nodes = _room(nodes, used, kinds, np.arange(nodes.size))
        counts = [_room(nodes, used, kinds, domain) for domain, _ in domains]
    else:
        return None
    levels = [
        Level(
            network.tiers.title(key), Counter({name: int(n) for name, n in zip(names, its, strict=False) if name and n})
        )
        for key, (_, names), its in zip(keys, domains, counts, strict=True)
    ]
    ranks = defaultdict(list)
    for pod in pods:
        if pod.rank is not None:
            ranks[pod.node].append(pod.rank)
    hosts = [
        Host(
            node.key,
            tuple(names[domain[row]] or "" for domain, names in domains),
            int(on_nodes[row]),
            sorted(ranks[node.key]),
            node.allocatable,
            {name: amount for name, amount in used[row].items() if name in node.allocatable},
        )
        for row, node in enumerate(nodes.facts)
        if node
    ]
    return Layout(levels, hosts, 0 if placed else len(pods))


def _levels(network: Network, asked: Sequence[Topology]) -> list[str]:
    resolved = (network.resolve(each) for each in asked if not network.lacking(each))
    hierarchies = [network.levels(each.key) for each in resolved if each] if asked else network.hierarchies[:1]
    return list(dict.fromkeys(level for levels in hierarchies for level in levels))


def _kinds(nodes: Nodes, pods: Sequence[GangPod]) -> list[_Kind]:
    """The largest first. None at all if there are too many."""
    alike = Counter((frozenset(pod.requests.items()), pod.constraints or UNCONSTRAINED) for pod in pods)
    kinds = []
    for (requests, constraints), number in alike.items() if len(alike) <= _MOST_KINDS else ():
        allowed = nodes.usable.copy()
        for ruling in node_traits.rulings(nodes, replace(constraints, node_features=())):
            allowed &= ~ruling.excluded
        kinds.append((dict(requests), number, allowed))
    return sorted(kinds, key=lambda kind: (-dominant_share(kind[0], nodes.total), sorted(kind[0].items())))


def _room(nodes: Nodes, used: Sequence[Resources], kinds: Sequence[_Kind], domain: Rows) -> Scores:
    """How many of the pods each domain would take, if it alone were filled node by node."""
    order = np.argsort(domain, kind="stable")
    domain = domain[order]
    first = np.searchsorted(domain, domain)
    free = {
        name: (nodes.allocatable[name] - np.array([float(each.get(name, 0)) for each in used]))[order]
        for name in {name for requests, _, _ in kinds for name in requests}
    }
    taken = np.zeros(nodes.size)
    for requests, number, allowed in kinds:
        fitting = np.minimum.reduce([free[name] // float(amount) for name, amount in requests.items()])
        slots = fitting.clip(0, number) * allowed[order]
        before = slots.cumsum() - slots
        its = (number - (before - before[first])).clip(0, slots)
        for name, amount in requests.items():
            free[name] -= its * float(amount)
        taken += its
    room: Scores = np.bincount(domain, taken).astype(np.float64)
    return room
