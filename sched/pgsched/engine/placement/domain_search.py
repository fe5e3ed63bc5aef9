"""The one search for a gang's topology domains. Placing, preempting and reserving differ in the room.

It goes down the tree, and gives each pod set the best domain inside its parent's. At a dead end it takes the last
choice back. It only counts room, so what it finds is still to be tried.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgsched.engine.placement.candidates import Candidates, Levels
from pgsched.engine.placement.domains import Domains
from pgsched.engine.placement.fewest import fewest
from pgsched.engine.placement.subtrees import Subtree
from pgsched.engine.placement.vacancy import Kind, Vacancy
from pgsched.model.nodes import Rows, Scores
from pgsched.model.shapes import Shape

_COMPARED, _FEWEST_COMPARED = 1024, 16
"""How many domains are compared for the sets that must spread, in all and for each."""


class _Taken(NamedTuple):
    room: Vacancy
    kind: Kind
    rows: Rows
    counts: Scores


class Assignment(NamedTuple):
    """What a pod set is given."""

    rows: Rows
    by_kind: Mapping[Kind, Rows]
    """For a leaf: a row for each pod, in the network's order."""


Solution = dict[Subtree, Assignment]


@dataclass
class _Turn:
    tree: Subtree
    candidates: Iterator[Rows]
    tried: set[bytes]
    """By it, or by an equal sibling before it."""
    rows: Rows | None = None
    taken: list[_Taken] = field(default_factory=list)


class DomainSearch:
    def __init__(
        self,
        levels: Levels,
        root: Subtree,
        rooms: Sequence[Vacancy],
        wanted: Subtree | None = None,
        scores: Callable[[Shape], Scores] | None = None,
    ) -> None:
        """`wanted` is the tree with the pods that the gang can start without, and `scores` rank a domain's nodes."""
        self._levels, self._root, self._scores = levels, root, scores
        self._rooms = [room.copy() for room in rooms]
        self._wanted = {each.request: each for each in wanted.walk() if each.request} if wanted else {}
        self._parents: dict[Subtree, Subtree] = {}
        self._twins: list[list[Subtree]] = []
        self._narrowness: dict[Subtree, tuple[int, int]] = {}
        self._hierarchy: dict[Subtree, tuple[str, ...]] = {}
        self._order, self._late = self._narrow_first(list(self._visit(root)))
        self._twin_before = {new: old for twins in self._twins for old, new in pairwise(twins)}
        self._candidates = Candidates(levels, self._rooms, max(_COMPARED // len(self._order), _FEWEST_COMPARED))
        self._turns: dict[Subtree, _Turn] = {}

    def solutions(self, dead_ends: int) -> Iterator[Solution]:
        """Each candidate for the first set that has a choice, with the best that is then left for the others."""
        order, turns = self._order, self._turns
        first = next((at for at, each in enumerate(order) if each.span and each.placed is None), 0)
        self._begin(order[0])
        while turns and dead_ends >= 0:
            if not self._choose_next(turns[order[len(turns) - 1]]):
                turns.popitem()
                dead_ends -= 1
            elif len(turns) < len(order):
                self._begin(order[len(turns)])
            else:
                yield self._solution()
                while len(turns) > first + 1:
                    _give_back(turns.popitem()[1].taken)

    def _visit(self, tree: Subtree) -> Iterator[Subtree]:
        """Parents first. Of siblings, those that are bound go first, then the narrowest, then the largest."""
        parent = self._parents.get(tree)
        own = self._own_narrowness(tree)
        if tree.children and (span := tree.span):  # It may spread as far as its bound, and its children with it.
            own = self._levels.narrowness(span.fixed_at(span.bound)) if span.bound else (0, 0)
        self._narrowness[tree] = max(own, self._narrowness[parent] if parent else (0, 0))
        self._hierarchy[tree] = tree.span.hierarchy if tree.span else self._hierarchy[parent] if parent else ()
        yield tree
        equal: dict[Hashable, list[Subtree]] = {}
        for child in tree.children:
            self._parents[child] = tree
            equal.setdefault(child.signature, []).append(child)

        def difficulty(twins: list[Subtree]) -> tuple[bool, tuple[int, int], int]:
            is_bound = any(each.span and each.span.bound for each in twins[0].walk())
            return is_bound, self._own_narrowness(twins[0]), twins[0].demand.total()

        for twins in sorted(equal.values(), key=difficulty, reverse=True):
            self._twins.append(twins)
            for child in twins:
                yield from self._visit(child)

    def _own_narrowness(self, tree: Subtree) -> tuple[int, int]:
        return self._levels.narrowness(tree.span) if tree.span else (0, 0)

    def _narrow_first(self, order: list[Subtree]) -> tuple[list[Subtree], list[Subtree]]:
        """Pods that may go anywhere in a block must not break up racks that others need, so those leaves go late."""
        moved, narrowest = set[Subtree](), (0, 0)
        for leaf in (each for each in reversed(order) if not each.children):
            if self._narrowness[leaf] < narrowest:
                moved.add(leaf)
            narrowest = max(narrowest, self._narrowness[leaf])
        late = sorted((each for each in order if each in moved), key=self._narrowness.__getitem__, reverse=True)
        return [each for each in order if each not in moved] + late, late

    def _begin(self, tree: Subtree) -> None:
        twin = self._twin_before.get(tree)
        wanted = self._wanted.get(tree.request, tree) if tree.request else tree
        candidates = self._candidates.of(tree, wanted, self._inside(tree))
        self._turns[tree] = _Turn(tree, candidates, set(self._turns[twin].tried) if twin else set())

    def _inside(self, tree: Subtree) -> Rows:
        rows = self._turns[self._parents[tree]].rows if tree in self._parents else self._levels.everywhere
        assert rows is not None
        return rows

    def _choose_next(self, turn: _Turn) -> bool:
        _give_back(turn.taken)
        if turn.rows is not None:
            turn.tried.add(turn.rows.tobytes())
        tree, untried = turn.tree, (rows for rows in turn.candidates if rows.tobytes() not in turn.tried)
        turn.rows = next((rows for rows in untried if self._leaves_enough(tree, rows)), None)
        if turn.rows is not None and not tree.children:
            turn.taken = [each for room in self._rooms for each in self._take(room, tree, turn.rows)]
        return turn.rows is not None

    def _leaves_enough(self, tree: Subtree, rows: Rows) -> bool:
        """Whether a parent's domain holds it beside the late leaves of those that chose before it."""
        if not (tree.children and tree.span and tree.span.key == tree.span.bound):
            return True
        room, taken = self._rooms[-1], list[_Taken]()
        for leaf in self._late:
            parent = self._parents[leaf]
            if parent is not tree and parent in self._turns and self._narrowness[parent] >= self._narrowness[tree]:
                taken += self._take(room, leaf, self._inside(leaf)) if self._inside(leaf)[0] in rows else ()
        is_enough = not taken or room.times_over(tree.demand, rows, np.zeros_like(rows), 1)[0] >= 1
        _give_back(taken)
        return bool(is_enough)

    def _take(self, room: Vacancy, leaf: Subtree, inside: Rows) -> list[_Taken]:
        """As much of a leaf's room as there is, in few domains at each level."""
        levels, taken = self._levels, []
        for kind in levels.largest_first(leaf):
            ranks = -self._scores(kind.shape)[inside] if self._scores else levels.nodes.name_ranks()[inside]
            rows = inside[np.argsort(ranks, kind="stable")]
            slots = room.slots(kind, rows)
            if not (need := min(leaf.demand[kind], slots.sum())):
                continue
            rows, slots = rows[slots > 0], slots[slots > 0]
            for level in self._hierarchy[leaf]:
                order = _in_fewest(levels.domains(level)[0][rows], slots, need)
                rows, slots = rows[order], slots[order]
            counts = np.diff(slots.cumsum().clip(0, need), prepend=0)
            room.take(kind, rows, counts)
            levels.session.budget.spent += 1 + len(self._hierarchy[leaf])
            taken.append(_Taken(room, kind, rows, counts))
        return taken

    def _solution(self) -> Solution:
        found = {}
        for tree, turn in self._turns.items():
            assert turn.rows is not None
            positions, by_kind = self._levels.positions(self._hierarchy[tree]), {}
            for _, kind, rows, counts in (each for each in turn.taken if each.room is self._rooms[-1]):
                order = np.argsort(positions[rows])
                by_kind[kind] = rows[order].repeat(counts[order].astype(np.intp))
            found[tree] = Assignment(turn.rows, by_kind)
        for twins in self._twins:
            self._line_up(twins, found)
        return found

    def _line_up(self, twins: list[Subtree], found: Solution) -> None:
        """Equal siblings swap domains until they are in the network's order, so that neighbours are near."""
        positions = self._levels.positions(self._hierarchy[twins[0]])

        def ends(given: list[Assignment]) -> tuple[int, int]:
            places = [positions[rows[at]] for each in given for rows in each.by_kind.values() for at in (0, -1)]
            return min(places, default=0), max(places, default=0)

        in_order = sorted(([found[each] for each in twin.walk()] for twin in twins), key=ends)
        for twin, given in zip(twins, in_order, strict=True):
            found.update(zip(twin.walk(), given, strict=True))


def domains_of(levels: Levels, solution: Solution) -> Domains:
    spans = {tree: tree.span for tree in solution if tree.request and tree.span}
    chosen = {tree.request: (span.key, solution[tree].rows) for tree, span in spans.items() if tree.request}
    bounds = [span.bound for span in spans.values() if span.bound]
    return Domains(levels.nodes, bounds[0] if bounds else next(iter(spans.values())).key, chosen)


def _in_fewest(domain: Rows, slots: Scores, need: float) -> Rows:
    """The places of the nodes in the fewest domains, in the order in which to fill them. Earlier nodes win ties."""
    if (domain == domain[0]).all():
        return np.arange(len(domain))
    _, firsts, numbers = np.unique(domain, return_index=True, return_inverse=True)
    numbers = firsts.argsort().argsort()[numbers]
    chosen = fewest(np.bincount(numbers, slots).astype(np.float64), need)
    turns = np.full(len(firsts), len(chosen))
    turns[chosen] = np.arange(len(chosen))
    return np.argsort(turns[numbers], kind="stable")[: np.count_nonzero(turns[numbers] < len(chosen))]


def _give_back(taken: list[_Taken]) -> None:
    while taken:
        room, kind, rows, counts = taken.pop()
        room.take(kind, rows, -counts)
