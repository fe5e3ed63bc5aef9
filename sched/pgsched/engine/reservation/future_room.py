"""Finds the room for a need that is likely to be free soonest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pgsched.engine.placement.domains import Domains, Unit, search
from pgsched.engine.reservation.draining import Draining, Filled, Room
from pgsched.engine.reservation.needs import Need, Part
from pgsched.engine.reservation.placer import search_future_room
from pgsched.model.nodes import Mask

_MOST_WAYS = 4


def choose_room(
    draining: Draining, need: Need, allowed: list[Mask], rows: Iterable[int], own: Collection[int]
) -> Room | None:
    """Room for all of a need among these rows. Its `own` are only given up for much better ones."""
    nodes, anywhere = draining.nodes, Domains(draining.nodes, {})
    among = np.zeros(nodes.size, np.bool_)
    among[list(rows)] = True
    room = _FutureRoom(draining, need, [mask & among for mask in allowed], own, {})
    wanted = need.topology
    required = {each: size for each, size in wanted.items() if each.topology.required}
    for sizes in (wanted, required) if wanted != required else (wanted,):
        ways = islice(search(nodes, sizes, room), _MOST_WAYS) if sizes else [anywhere]
        if options := [found for way in ways if (found := room.fill(way, by_search=need.is_interdependent))]:
            return min(options, key=itemgetter(0))[1]
    # Filling in one part after the other misses tight packings.
    is_untried = len(need.parts) > 1 and (required or not need.is_interdependent)
    return found[1] if is_untried and (found := room.fill(anywhere, by_search=True)) else None


class _FutureRoom(NamedTuple):
    """The room that a need could have once pods had ended, as the search for domains sees it."""

    draining: Draining
    need: Need
    allowed: list[Mask]
    """For each part."""
    own: Collection[int]
    kept: Room

    def candidates(self, unit: Unit, within: Mask) -> list[int]:
        """The soonest first."""
        domain, _ = self.draining.nodes.domains(unit[0].topology.key)
        numbers = np.unique(domain[within & np.logical_or.reduce(self.allowed)]).tolist()
        found = ((self._fill_unit(unit, within & (domain == number)), number) for number in numbers if number)
        return [number for _, number in sorted((filled[0], number) for filled, number in found if filled)]

    def without(self, unit: Unit, inside: Mask) -> _FutureRoom:
        filled = self._fill_unit(unit, inside)
        return self._replace(kept=filled[1]) if filled else self

    def fill(self, domains: Domains, by_search: bool) -> Filled | None:
        masks = [
            np.logical_and.reduce([mask, *(domains.inside(each) for each in part.topology if each in domains.chosen)])
            for part, mask in zip(self.need.parts, self.allowed, strict=True)
        ]
        if by_search:
            return search_future_room(self.draining, self.need, masks, self.own)
        return self._fill(zip(self.need.parts, masks, strict=True))

    def _fill_unit(self, unit: Unit, inside: Mask) -> Filled | None:
        parts = zip(self.need.parts, self.allowed, strict=True)
        return self._fill((part, mask & inside) for part, mask in parts if not set(unit).isdisjoint(part.topology))

    def _fill(self, parts: Iterable[tuple[Part, Mask]]) -> Filled | None:
        worst_s, room = 0.0, {row: kept.copy() for row, kept in self.kept.items()}
        for part, mask in parts:
            if (found := self.draining.soonest(part, room, self.own, np.flatnonzero(mask).tolist())) is None:
                return None
            worst_s = max(worst_s, found[0])
            for row, more in found[1].items():
                room.setdefault(row, Counter()).update(more)
        return worst_s, room
