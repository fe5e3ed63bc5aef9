"""The network's levels, and each node's domain at each."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from pgsched.model.cluster import Index, Model
from pgsched.model.config import Config
from pgsched.model.levels import Hierarchy, HyperNode, tier_of
from pgsched.model.nodes import Node, Rows
from pgsched.model.tiers import Tiers
from pgsched.model.workload import NARROWEST, Topology


class Network(Index):
    """When it changes, `nodes.version` moves and the class itself is signalled as a topic."""

    kinds = (Config, Hierarchy, HyperNode, Node)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._labels = self._listed_labels()
        self._tiers: Tiers | None = None
        self._is_stale = False
        model.nodes.unlabelled = self._by_tier

    def record_changed(self, old: Any, new: Any) -> None:
        if isinstance(old or new, Node):
            if (old and new) or not (self._tiers and self._tiers.patterns):
                return
            self._is_stale = True
        elif isinstance(old or new, HyperNode) and old != new:
            self._is_stale = True
        elif (labels := self._listed_labels()) != self._labels:
            self._labels = labels
        else:
            return
        if self._tiers:  # Until then, nothing has been worked out from it.
            self.model.nodes.outdate()
            self.model.signal(Network)

    @property
    def tiers(self) -> Tiers:
        if self._tiers is None or self._is_stale:
            self._tiers, self._is_stale = Tiers(self.model.all(HyperNode), self.model.all(Node), self._tiers), False
        return self._tiers

    @property
    def hierarchies(self) -> tuple[tuple[str, ...], ...]:
        """The configuration's, the objects' by name, and the tiers. A level belongs to the first that has it."""
        return (*self._labels, tiers) if (tiers := self.tiers.levels) else self._labels

    def levels(self, key: str) -> tuple[str, ...]:
        """The whole hierarchy that has this level, widest first."""
        return next((levels for levels in self.hierarchies if key in levels), (key,))

    def resolve(self, topology: Topology) -> Topology | None:
        """In real levels, so that `within` is empty or comes before `key` in `levels(key)`. None if it asks nothing.

        A requirement that is `lacking` becomes one of a level at which no node has a domain.
        """
        bound = topology.key if topology.required else topology.within
        if self.lacking(topology):
            return Topology(bound, True)
        within = self._real(bound, self.hierarchies)
        if topology.required:
            return Topology(within, True) if within else None
        around = self._around(bound)
        key = self._real(topology.key, around) or self._real(NARROWEST, (self.tiers.levels, *around))
        if not within:
            return Topology(key, False) if key else None
        levels = self.levels(key)
        is_below = within in levels[: levels.index(key)]
        return Topology(key, False, within) if is_below else Topology(within, True)

    def lacking(self, topology: Topology) -> str:
        """Why the tier that it requires cannot be had, whatever room there is."""
        tier = tier_of(topology.key if topology.required else topology.within)
        return "" if tier is None else self.tiers.lacking(tier)

    def domains(self, level: str) -> tuple[Rows, list[str | None]]:
        """As `nodes.domains`, but racks of one name in two blocks are `a/r1` and `b/r1`.

        A node may have a domain at one level and none, which is index 0, at another.
        """
        levels = self.levels(level)
        if not (above := levels[: levels.index(level)]):
            return self.model.nodes.domains(level)
        return self.model.nodes.cached((Network, level), partial(self._told_apart, level, above))

    def _told_apart(self, level: str, above: tuple[str, ...]) -> tuple[Rows, list[str | None]]:
        nodes = self.model.nodes
        own, values = nodes.domains(level)
        path = own
        for wider in above:
            outer, outer_values = nodes.domains(wider)
            _, first_rows, path = np.unique(
                path * len(outer_values) + outer * (own > 0), return_index=True, return_inverse=True
            )
        shared = Counter(own[first_rows].tolist())
        if max(shared.values(), default=1) == 1:
            return own, values

        def name(row: int) -> str | None:
            parts = map(nodes.domains, (*above, level) if shared[own[row]] > 1 else (level,))
            return "/".join(names[domain[row]] or "" for domain, names in parts)

        return path + bool(own.all()), [None, *(name(row) for row in first_rows.tolist() if own[row])]

    def _listed_labels(self) -> tuple[tuple[str, ...], ...]:
        objects = sorted(self.model.all(Hierarchy).items())
        return tuple(filter(None, (self.model.config.topology, *(each.levels for _, each in objects))))

    def _around(self, bound: str) -> tuple[tuple[str, ...], ...]:
        """The hierarchies in which to look for a narrowest level below this one."""
        if not bound:
            return self.hierarchies
        return (self.levels(bound) if tier_of(bound) is None else self.tiers.levels,)

    def _real(self, key: str, hierarchies: tuple[tuple[str, ...], ...]) -> str:
        """Empty if there is no such level, or if it is above all tiers and so holds every node."""
        tier = tier_of(key)
        if tier is not None:
            return self.tiers.level(tier)
        return next((levels[-1] for levels in hierarchies if levels), "") if key == NARROWEST else key

    def _by_tier(self, level: str) -> list[str | None] | None:
        if tier_of(level) is None or level not in self.tiers.levels:
            return None
        return self.tiers.domains(level, self.model.nodes.facts)
