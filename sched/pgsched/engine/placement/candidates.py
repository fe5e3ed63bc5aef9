"""The sets of nodes that a pod set could have inside its parent's, best first."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from pgsched.engine.framework.budget import Budget
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.fewest import fewest
from pgsched.engine.placement.subtrees import Subtree
from pgsched.engine.placement.topology import ANYWHERE, Span
from pgsched.engine.placement.vacancy import Kind, Vacancy
from pgsched.model.network import Network
from pgsched.model.nodes import Rows, Scores
from pgsched.model.resources import dominant_share

BEST = 8
"""After so many of the tightest domains come the roomiest, which are the surest."""
_EXTRA_ROOM = (1, 1, 1, 1, 2, 4, 8, 16)
"""If a pod set's children do not fit the fewest domains that have the room, these many more pods are allowed for."""
_MOST_SPREADS, _MOST_VARIED = 32, 4
"""Of so many sets of domains that are offered, only those of a few are also offered with one swapped."""
_ROWS_PER_STEP = 2000
_ENOUGH = 1 - 1e-9


class Levels:
    """The network, with ANYWHERE as a level, and what the room amounts to in its domains."""

    def __init__(self, session: Session) -> None:
        self.session, self.nodes, self._network = session, session.model.nodes, session.model.index(Network)
        self._name_ranks: dict[str, Rows] = {}

    @cached_property
    def everywhere(self) -> Rows:
        return np.flatnonzero(self.nodes.present)

    def domains(self, level: str) -> tuple[Rows, int]:
        """Each row's domain, which is 0 if it has none, and a number above all of them."""
        if level == ANYWHERE:
            return self.nodes.cached(Levels, lambda: np.ones(self.nodes.size, np.intp)), 2
        domain, names = self._network.domains(level)
        return domain, len(names)

    def narrowness(self, span: Span) -> tuple[int, int]:
        """By which to compare levels, also of different hierarchies."""
        return max(self.domains(level)[1] for level in span.down_to_key), len(span.down_to_key)

    def positions(self, hierarchy: tuple[str, ...]) -> Rows:
        """Each row's place in an order in which the nodes of any domain are next to each other."""

        def find() -> Rows:
            keys = [self.domains(level)[0] for level in reversed(hierarchy)]
            return np.lexsort((self.nodes.name_ranks(), *keys)).argsort()

        return self.nodes.cached((Levels, hierarchy), find)

    def name_ranks(self, level: str) -> Rows:
        """How the plugins order its domains."""
        if level not in self._name_ranks:
            keys = [self.session.hooks.cluster_key(name or "") for name in self._network.domains(level)[1]]
            self._name_ranks[level] = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
        return self._name_ranks[level]

    def largest_first(self, tree: Subtree) -> list[Kind]:
        return sorted(tree.demand, key=lambda kind: -dominant_share(kind.shape.requests, self.nodes.total))

    def times_over(self, vacancy: Vacancy, tree: Subtree, rows: Rows, level: str) -> Scores:
        """How many times each domain could hold a pod set, on these rows. Below 1, it surely cannot."""
        domain, count = self.domains(level)
        times = self._times_over(vacancy, tree, rows, domain[rows], count)
        times[0] = 0
        return times

    def holds(self, vacancy: Vacancy, tree: Subtree, rows: Rows) -> bool:
        return bool(self.times_over(vacancy, tree, rows, ANYWHERE)[1] >= _ENOUGH)

    def usable(self, vacancy: Vacancy, tree: Subtree, kind: Kind, rows: Rows) -> Scores:
        """For each domain at a set's key, its slots that the set could use. Subgroups of 4 can use 4 of a rack's 7."""
        assert tree.span
        domain, count = self.domains(tree.span.key)
        slots, need = vacancy.slots(kind, rows), tree.demand[kind]
        whole = [(each.span.fixed_at(level), each.demand[kind]) for each, level in tree.confined if each.span]
        whole = [(span, size) for span, size in whole if size and span == whole[0][0]]
        if not whole or self.narrowness(whole[0][0]) < self.narrowness(tree.span):
            return np.bincount(domain[rows], slots, count).astype(np.float64)
        sizes, bits = [size for _, size in whole], 1
        for size in *sizes, *[1] * (need - sum(sizes)):
            bits |= bits << size
        sums = np.array([total for total in range(need + 1) if bits >> total & 1])
        outer, _, inner = self._cut(rows, domain[rows], whole[0][0].key)
        room = np.bincount(inner, slots)
        room = np.where(room > need, room, sums[np.searchsorted(sums, room, side="right") - 1])
        return np.bincount(outer, room, count).astype(np.float64)

    def _times_over(self, vacancy: Vacancy, tree: Subtree, rows: Rows, domain: Rows, count: int) -> Scores:
        """Equal subgroups are counted once for all of them."""
        self.session.budget.spent += len(tree.demand) * (1 + len(rows) / _ROWS_PER_STEP)
        times = vacancy.times_over(tree.demand, rows, domain, count)
        for child, level, copies in tree.confined_sorts:
            outer, is_labelled, inner = self._cut(rows, domain, level)
            whole = np.floor(self._times_over(vacancy, child, rows, inner, len(outer)) / _ENOUGH)
            times = np.minimum(times, np.bincount(outer, whole * is_labelled, count) / copies)
        return times

    def _cut(self, rows: Rows, domain: Rows, level: str) -> tuple[Rows, Rows, Rows]:
        """Cuts domains by a level. Gives each piece's domain, whether it has one at the level, and each row's piece."""
        its, count = self.domains(level)
        pieces, piece_of_row = np.unique(domain * count + its[rows], return_inverse=True)
        return pieces // count, (pieces % count).clip(0, 1), piece_of_row


class Candidates:
    def __init__(self, levels: Levels, rooms: Sequence[Vacancy], compared: int) -> None:
        """The first room is what is free, and each further one costs more to get.

        Where a set must spread, so many of the wider domains are compared.
        """
        self._levels, self._rooms, self._compared = levels, rooms, compared

    def of(self, tree: Subtree, wanted: Subtree, rows: Rows) -> Iterator[Rows]:
        """`wanted` is the same set with the pods that it can start without. The rooms must be the same at each step."""
        span, levels = tree.span, self._levels
        if span is None or tree.placed is not None:
            yield from (each for each in self._around(tree, rows) if levels.holds(self._rooms[-1], tree, each))
            return
        for level in span.outwards:
            domain, numbers = levels.domains(level)[0][rows], self._ranked(tree, wanted, span, level, rows)
            if level != span.key:
                spreads = [self._spreads(tree, span, level, rows[domain == each]) for each in numbers[: self._compared]]
                yield from map(itemgetter(1), heapq.merge(*spreads, key=itemgetter(0)))
            yield from (rows[domain == each] for each in numbers)

    def _around(self, tree: Subtree, rows: Rows) -> Iterator[Rows]:
        """The domains in which its other pods stand, level by level outwards."""
        for level in reversed(tree.span.hierarchy) if tree.span else ():
            domain, _ = self._levels.domains(level)
            yield rows[np.isin(domain[rows], domain[tree.placed]) & (domain[rows] > 0)]
        yield rows

    def _ranked(self, tree: Subtree, wanted: Subtree, span: Span, level: str, rows: Rows) -> list[int]:
        """The domains that could hold a set: the cheapest, then the tightest, then those in the tightest parents."""
        levels = self._levels
        times = np.array([levels.times_over(room, tree, rows, level) for room in self._rooms])
        numbers = np.flatnonzero(times[-1] >= _ENOUGH)
        if len(numbers) > 1:
            own = times[0] if wanted is tree else levels.times_over(self._rooms[0], wanted, rows, level)
            fits, a_row = [own[numbers]], np.zeros(len(own), np.intp)
            a_row[levels.domains(level)[0][rows]] = rows
            for wider in reversed(span.fixed_at(level).down_to_key[:-1]):
                its = levels.domains(wider)[0][a_row[numbers]]
                if (its != its[0]).any():
                    fits.append(levels.times_over(self._rooms[0], wanted, rows, wider)[its])
            cost = (times[:, numbers] >= _ENOUGH).argmax(axis=0)
            keys = cost, *(each < _ENOUGH for each in fits), *(abs(each - 1) for each in fits)
            numbers = numbers[np.lexsort((levels.name_ranks(level)[numbers], *reversed(keys)))]
        if len(self._rooms) == 1:
            numbers[BEST:] = numbers[BEST:][np.argsort(-times[0][numbers[BEST:]], kind="stable")]
        found: list[int] = numbers.tolist()
        return found

    def _spreads(self, tree: Subtree, span: Span, level: str, rows: Rows) -> Iterator[tuple[list[int], Rows]]:
        """Few domains inside a wider one, and then roomier sets. Each comes with its count at each level."""
        levels, room, total = self._levels, self._rooms[-1], self._levels.nodes.total
        kind = max(tree.demand, key=lambda each: tree.demand[each] * dominant_share(each.shape.requests, total))
        domain, count = levels.domains(span.key)
        usable, a_row = levels.usable(room, tree, kind, rows), np.zeros(count, np.intp)
        usable[0], a_row[domain[rows]] = 0, rows
        numbers = np.flatnonzero(usable)
        between = span.down_to_key[0 if level == ANYWHERE else span.hierarchy.index(level) + 1 : -1]
        above = [levels.domains(each)[0][a_row[numbers]] for each in between]
        for counts, chosen in _by_count(levels.session.budget, usable[numbers], tree.demand[kind], above):
            if levels.holds(room, tree, inside := rows[np.isin(domain[rows], numbers[chosen])]):
                yield counts, inside


def _by_count(budget: Budget, room: Scores, need: float, above: Sequence[Rows]) -> Iterator[tuple[list[int], Rows]]:
    """The fewest domains that have the room. If a set's children do not fit those, others as few, and then more."""
    heap: list[tuple[list[int], list[int], Scores, float, int]] = []
    seen: set[tuple[int, ...]] = set()

    def add(room: Scores, need: float, widenings: int) -> None:
        if need <= room.sum():
            budget.spent += 1 + len(above) * len(room) / 10
            chosen = sorted(fewest(room, need, above).tolist())
            if tuple(chosen) not in seen:
                seen.add(tuple(chosen))
                counts = [*(len(set(each[chosen].tolist())) for each in above), len(chosen)]
                heapq.heappush(heap, (counts, chosen, room, need, widenings))

    add(room, need, 0)
    while heap:
        counts, chosen, room, need, widenings = heapq.heappop(heap)
        yield counts, np.array(chosen)
        if len(seen) < _MOST_SPREADS and widenings < len(_EXTRA_ROOM):
            add(room, room[chosen].sum() + _EXTRA_ROOM[widenings], widenings + 1)
            for left_out in chosen if len(chosen) <= _MOST_VARIED else ():
                add(room * (np.arange(len(room)) != left_out), need, widenings)
