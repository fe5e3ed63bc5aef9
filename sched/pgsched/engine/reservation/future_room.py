"""Finds the room for a need that is likely to be free soonest."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from math import inf
from operator import itemgetter

import numpy as np

from pgsched.engine.placement.candidates import Levels
from pgsched.engine.placement.domain_search import DomainSearch, domains_of
from pgsched.engine.placement.domains import Domains
from pgsched.engine.placement.subtrees import Members, Subtree, tree_of
from pgsched.engine.placement.topology import Spans, spans_of, widenings
from pgsched.engine.placement.vacancy import Kind, Vacancy, free_amounts
from pgsched.engine.reservation.draining import Departure, Draining, Filled, Room, rows_of
from pgsched.engine.reservation.needs import Need
from pgsched.engine.reservation.placer import search_future_room
from pgsched.model.nodes import Mask, Rows, Scores

_COMPARED_WAYS, _MOST_WAYS = 4, 16
_DEAD_ENDS = 200


def choose_room(
    draining: Draining, need: Need, allowed: list[Mask], rows: Iterable[int], own: Collection[int]
) -> Room | None:
    """Room for all of a need among these rows. Its `own` are only given up for much better ones."""
    among, anywhere = np.zeros(draining.nodes.size, np.bool_), Domains(draining.nodes)
    among[list(rows)] = True
    room = _FutureRoom(draining, need, [mask & among for mask in allowed], own)
    for spans in widenings(spans_of(draining.model, need.topology)):
        if found := room.soonest(spans) if spans else room.fill(anywhere, by_search=need.is_interdependent):
            return found[1]
    # Filling in one part after the other misses tight packings.
    is_untried = len(need.parts) > 1 and (spans or not need.is_interdependent)
    return found[1] if is_untried and (found := room.fill(anywhere, by_search=True)) else None


class _FutureRoom:
    """The room that a need could have once pods had ended."""

    def __init__(self, draining: Draining, need: Need, allowed: list[Mask], own: Collection[int]) -> None:
        """`allowed` has the nodes for each part."""
        self._draining, self._need, self._allowed, self._own = draining, need, allowed, own

    def soonest(self, spans: Spans) -> Filled | None:
        """Searches for domains in the room that there will be at the first moment at which that finds any."""
        need, levels, moments = self._need, Levels(self._draining.session), self._moments
        parts = zip(need.parts, self._kinds, strict=True)
        root = tree_of((Members(part.topology, kind, part.size) for part, kind in parts), spans)

        def has_way(in_s: float) -> bool:
            return any(self._ways(levels, root, in_s))

        first = bisect_left(moments, True, key=lambda in_s: levels.holds(self._at(in_s), root, levels.everywhere))
        if first < len(moments) and not has_way(moments[first]):
            first = bisect_left(moments, True, first + 1, key=has_way) if has_way(inf) else len(moments)
        is_exact = len(self._slots) == 1 and not need.is_interdependent
        for in_s in (moments[first], inf) if first < len(moments) else ():
            ways = islice(self._ways(levels, root, in_s), _MOST_WAYS)
            fills = filter(None, (self.fill(way, by_search=need.is_interdependent) for way in ways))
            if options := list(islice(fills, 1 if is_exact else _COMPARED_WAYS)):
                return min(options, key=itemgetter(0))
        return None

    def fill(self, domains: Domains, by_search: bool) -> Filled | None:
        draining, need, outside = self._draining, self._need, domains.outside
        masks = [
            np.logical_and.reduce([mask, *(~outside[each] for each in part.topology if each in outside)])
            for part, mask in zip(need.parts, self._allowed, strict=True)
        ]
        if by_search:
            return search_future_room(draining, need, masks, self._own)
        parts = list(zip(need.parts, masks, strict=True))
        if outside:  # Those that may go anywhere in a block leave the racks to those that need them.
            parts.sort(key=lambda each: np.count_nonzero(each[1]))
        worst_s, room = 0.0, Room()
        for part, mask in parts:
            if (found := draining.soonest(part, room, self._own, rows_of([mask]))) is None:
                return None
            worst_s = max(worst_s, found[0])
            for row, more in found[1].items():
                room.setdefault(row, Counter()).update(more)
        return worst_s, room

    def _ways(self, levels: Levels, root: Subtree, in_s: float) -> Iterator[Domains]:
        """What is free already goes first."""
        search = DomainSearch(levels, root, [self._at(0), self._at(in_s)])
        return (domains_of(levels, solution) for solution in search.solutions(_DEAD_ENDS))

    def _at(self, in_s: float) -> Vacancy:
        nodes, names = self._draining.nodes, self._need.requests
        most = {
            kind: np.bincount(rows[times <= in_s], minlength=nodes.size).astype(np.float64)
            for kind, (times, rows) in self._slots.items()
        }
        if len(most) == 1:  # Its slots say it all.
            return Vacancy(dict.fromkeys(names, np.full(nodes.size, inf)), most)
        return Vacancy(free_amounts(nodes, names, (each.task for each in self._departures if each.in_s <= in_s)), most)

    @cached_property
    def _kinds(self) -> list[Kind]:
        """For each part."""
        variants: dict[Hashable, Kind] = {}
        return [
            variants.setdefault((part.shape, mask.tobytes()), Kind(part.shape, len(variants)))
            for part, mask in zip(self._need.parts, self._allowed, strict=True)
        ]

    @cached_property
    def _slots(self) -> dict[Kind, tuple[Scores, Rows]]:
        """How soon each place for a pod will be free, and its row. Equal subgroups share one look at the nodes."""
        sizes, found = Counter[Kind](), {}
        for kind, part in zip(self._kinds, self._need.parts, strict=True):
            sizes[kind] += part.size
        for kind, part, mask in zip(self._kinds, self._need.parts, self._allowed, strict=True):
            if kind not in found:
                slots = self._draining.slots(part._replace(size=sizes[kind]), {}, self._own, rows_of([mask]))
                found[kind] = np.array([in_s for in_s, _ in slots]), np.array([row for _, row in slots], np.intp)
        return found

    @cached_property
    def _departures(self) -> list[Departure]:
        return [each for row in rows_of(self._allowed) for each in self._draining.departures(row)]

    @cached_property
    def _moments(self) -> list[float]:
        """When the room grows."""
        ends = {each.in_s for each in self._departures} if len(self._slots) > 1 else set()
        return sorted(ends.union(*(times.tolist() for times, _ in self._slots.values())))
