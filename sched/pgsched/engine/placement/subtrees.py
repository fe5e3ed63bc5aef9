"""A gang as the search for domains sees it: its pod sets that have a topology, and what each asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from pgsched.engine.placement.topology import Span, Spans, TopologyRequest
from pgsched.engine.placement.vacancy import Kind
from pgsched.model.nodes import Rows
from pgsched.model.shapes import FEW_SHAPES
from pgsched.model.tasks import Task


class Members(NamedTuple):
    """Pods of one kind that are in the same pod sets."""

    requests: tuple[TopologyRequest, ...]
    kind: Kind
    size: int
    tasks: Sequence[Task] = ()


@dataclass(eq=False)
class Subtree:
    """Only leaves have members. The pods that a set has beside its children are a leaf without a span."""

    request: TopologyRequest | None = None
    span: Span | None = None
    children: list[Subtree] = field(default_factory=list)
    members: Sequence[Members] = ()
    placed: Rows | None = None
    """Where its other pods stand, if the rest are to be near them."""

    def walk(self) -> Iterator[Subtree]:
        """Each comes before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def demand(self) -> Counter[Kind]:
        found = Counter[Kind]()
        for each in self.members:
            found[each.kind] += each.size
        for child in self.children:
            found.update(child.demand)
        return found

    @cached_property
    def signature(self) -> Hashable:
        """Siblings with the same one could swap their domains."""
        if self.placed is not None:
            return self
        return self.span, frozenset(self.demand.items()), tuple(child.signature for child in self.children)

    @cached_property
    def confined(self) -> list[tuple[Subtree, str]]:
        """The outermost sets below it that must each be in one domain, with the level."""
        found = []
        for child in self.children:
            found += [(child, child.span.bound)] if child.span and child.span.bound else child.confined
        return found

    @cached_property
    def confined_sorts(self) -> list[tuple[Subtree, str, int]]:
        """One of each sort of those, with how many need at least its room at its level."""
        sorts = {each.signature: (each, level) for each, level in self.confined}
        return [
            (each, level, sum(its == level and other.needs_the_room_of(each) for other, its in self.confined))
            for each, level in islice(sorts.values(), FEW_SHAPES)
        ]

    def needs_the_room_of(self, other: Subtree) -> bool:
        return self.signature == other.signature if other.confined else self.demand >= other.demand


def tree_of(
    members: Iterable[Members],
    spans: Spans,
    together: Callable[[Span], Span] | None = None,
    placed: Mapping[TopologyRequest, Rows] | None = None,
) -> Subtree:
    """Sets without a span are left out, and so are pods that are then in none.

    With `together`, siblings that name one level get a parent, which has what that makes of their span.
    """

    def grow(request: TopologyRequest | None, inside: list[Members]) -> Subtree:
        below: dict[TopologyRequest, list[Members]] = {}
        own = [each for each in inside if not each.requests]
        for each in inside:
            if each.requests:
                below.setdefault(each.requests[0], []).append(each._replace(requests=each.requests[1:]))
        children = [grow(child, its) for child, its in below.items()]
        if together:
            children = _gathered(children, together)
        if request is None:
            return Subtree(children=children)
        rows = placed.get(request) if placed else None
        if not children:
            return Subtree(request, spans[request], members=own, placed=rows)
        return Subtree(request, spans[request], [*children, Subtree(members=own)] if own else children, placed=rows)

    return grow(None, [each._replace(requests=tuple(filter(spans.__contains__, each.requests))) for each in members])


def _gathered(siblings: list[Subtree], together: Callable[[Span], Span]) -> list[Subtree]:
    by_span: dict[Span, list[Subtree]] = {}
    for each in siblings:
        assert each.span
        by_span.setdefault(together(each.span), []).append(each)
    return [Subtree(span=span, children=its) if len(its) > 1 else its[0] for span, its in by_span.items()]
