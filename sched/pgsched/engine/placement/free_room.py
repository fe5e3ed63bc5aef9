"""The choices of domains in which a gang could have room now, with victims or without."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from pgsched.engine.framework.external_plugins import is_built_in
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.candidates import BEST, Levels
from pgsched.engine.placement.domain_search import DomainSearch, Solution, domains_of
from pgsched.engine.placement.domains import Domains
from pgsched.engine.placement.subtrees import Members, Subtree, tree_of
from pgsched.engine.placement.topology import (
    ANYWHERE,
    Settled,
    Span,
    Spans,
    TopologyRequest,
    spans_of,
    topology_requests,
    widenings,
)
from pgsched.engine.placement.vacancy import vacancies
from pgsched.model.apps import App
from pgsched.model.nodes import Rows
from pgsched.model.tasks import Task

_ROOMIEST = 3
"""Each try costs as much as placing the gang, so only the best few domains are offered, and then the surest."""
_PREFERRED_TRIES = 3
"""How many tries go to meeting a gang's preferences as well as its requirements."""
_TRIES_BEFORE_ANYWHERE = 14
"""For a gang that has only preferences."""
_MOST_LOOKS = 1000
"""Each try costs a look at the nodes for each pod set, so a gang of hundreds of sets gets fewer."""
_MOST_COMPARED, _COMPARED_PLACEMENTS = 16, 2048
_DEAD_ENDS, _DEAD_ENDS_FOR_A_PREFERENCE = 1000, 300
_CHOOSING_HOOKS = "batch_node_order", "node_map", "best_node"


class FreeRoom:
    """A domain must hold the members that the gang lacks. It is ranked by how it would hold all that wait."""

    def __init__(
        self, session: Session, app: App, lacking: Sequence[Task], spans: Spans, victims: Collection[Task]
    ) -> None:
        """`spans` are those of the lacking members' pod sets."""
        self.session, self._app, self._spans, self._levels = session, app, spans, Levels(session)
        self._is_evicting = bool(victims)
        settled = session.model.index(Settled)
        standing = {request: settled.members(app, request, span.bound) for request, span in spans.items()}
        self._placed = {request: np.flatnonzero(counts) for request, counts in standing.items() if counts is not None}
        others = settled.members(app, None)
        self._others = None if others is None else np.flatnonzero(others)
        """Where the pods of all the app's sets stand."""
        wanted = dict.fromkeys((*lacking, *self._pending_in(spans.keys() - self._placed.keys())))
        self._kinds, self._rooms = vacancies(session, wanted, victims)
        self._lacking = self._members(lacking)
        self._wanted = None
        if len(wanted) > len(lacking):
            members = self._members(wanted)
            self._wanted = tree_of(members, spans_of(session.model, (its for each in members for its in each.requests)))

    def ways(self) -> Iterator[Domains | None]:
        unsettled = {request: span for request, span in self._spans.items() if request not in self._placed}
        *preferred, required = widenings(unsettled)
        most = max(_MOST_LOOKS // len(self._spans), 2)
        hopes = self._at_one_level(preferred, required) if self._is_evicting else self._compact(bool(preferred))
        if self._is_evicting:  # The victims for a preference are always compared with those for a way without it.
            hopes = islice(hopes, compared_ways(sum(each.size for each in self._lacking)) - 1)
        if not required:
            return chain(islice(hopes, min(most, _TRIES_BEFORE_ANYWHERE)), [None])
        # A veto, which no count shows, can rule out any number of the domains that have victims.
        sure = islice(self._search(required, dead_ends=_DEAD_ENDS), None if self._is_evicting else BEST + _ROOMIEST)
        return chain(islice(chain(islice(hopes, _PREFERRED_TRIES), sure), most), self._last_resorts(required))

    def _compact(self, has_preferences: bool) -> Iterator[Domains]:
        """First with no innermost set split, and then with each as little as can be."""
        spans, inner = self._spans, {each.requests[-1] for each in self._lacking if each.requests} - self._placed.keys()
        whole = {request: span.fixed_at(span.key) if request in inner else span for request, span in spans.items()}
        if len(spans) > 1 and whole != spans:
            yield from islice(self._search(whole, _in_few_domains, is_near=True), 1)
        if len(spans) > 1 or has_preferences or self._others is not None:
            yield from self._search(spans, _in_few_domains, is_near=True)

    def _at_one_level(self, preferred: list[Spans], required: Spans) -> Iterator[Domains]:
        """Victims decide among these, so each set is offered whole domains."""
        narrowest = preferred[0] if preferred else required
        if len(set(narrowest.values())) < len(narrowest):
            yield from islice(self._search(narrowest, lambda span: span), _PREFERRED_TRIES)
        for spans in preferred:
            yield from self._search(spans)

    def _search(
        self,
        spans: Spans,
        together: Callable[[Span], Span] | None = None,
        is_near: bool = False,
        dead_ends: int = _DEAD_ENDS_FOR_A_PREFERENCE,
        members: Sequence[Members] = (),
    ) -> Iterator[Domains]:
        root = tree_of(members or self._lacking, spans, together, self._placed if is_near else None)
        if is_near and self._others is not None:
            root.span, root.placed = _in_few_domains(next(iter(spans.values()))), self._others
        scores = None if self._is_evicting else self.session.fit.scores
        search = DomainSearch(self._levels, root, self._rooms, self._wanted, scores)
        for solution in search.solutions(dead_ends):
            domains = domains_of(self._levels, solution)
            domains.planned = {} if self._is_evicting else self._planned(solution)
            yield domains

    def _last_resorts(self, required: Spans) -> Iterator[Domains]:
        """The ways are estimates, so a gang that they miss is tried anywhere, unless counting rules it out."""
        root, levels = tree_of(self._lacking, required), self._levels
        tasks = [task for each in self._lacking for task in each.tasks]
        is_counted = len(tasks) == len(self._app.placeable()) and not any(task.pod.claims for task in tasks)
        is_hopeless = is_counted and not levels.holds(self._rooms[-1], root, levels.everywhere)
        subject, chosen = self._roomiest(root)
        if not self._is_evicting:
            miss = self._most_sets(required) or Domains(levels.nodes, chosen=chosen)
            yield replace(miss, subject=subject, is_hopeless=is_hopeless)
        if not is_hopeless and len(self.session.pending.batches(self._app)) > 1:
            yield Domains(levels.nodes, subject)

    def _most_sets(self, required: Spans) -> Domains | None:
        """Room for as many of its pod sets as fit, if that is some. Trying it yields the reason for the wait."""
        levels, lacking = self._levels, self._lacking

        def are_too_many(count: int) -> bool:
            return not levels.holds(self._rooms[0], tree_of(lacking[:count], required), levels.everywhere)

        is_confined = [not required.keys().isdisjoint(each.requests) for each in lacking]
        counts = range(is_confined.index(True) + 1, len(lacking))
        if not (fitting := bisect_left(counts, True, key=are_too_many)):
            return None
        return next(self._search(required, members=lacking[: counts[fitting - 1]]), None)

    def _roomiest(self, root: Subtree) -> tuple[str, dict[TopologyRequest, tuple[str, Rows]]]:
        """The level that is in the way, and the roomiest domain for each of the outermost sets."""
        levels, rows, chosen, short = self._levels, self._levels.everywhere, {}, []
        for tree in root.children:
            assert tree.request and tree.span
            domain, count = levels.domains(level := tree.span.key)
            times = self._rooms[0].times_over(tree.demand, rows, domain[rows], count)
            times[0] = 0
            if times.any():
                chosen[tree.request] = level, np.flatnonzero(domain == times.argmax())
            if times.max() < 1:
                short.append(level)
        narrowest = max((each.span for each in root.walk() if each.span), key=levels.narrowness)
        return short[0] if short else narrowest.key, chosen

    def _pending_in(self, requests: set[TopologyRequest]) -> Iterator[Task]:
        for batch in self.session.pending.batches(self._app).values():
            if not requests.isdisjoint(topology_requests(next(iter(batch.tasks.values())))):
                yield from batch.tasks.values()

    def _members(self, tasks: Iterable[Task]) -> list[Members]:
        """In the order of their pod sets, and each in the order of its ranks."""
        places = {name: place for place, name in enumerate(self._app.sets.by_name)}
        alike: dict[Hashable, list[Task]] = {}
        for task in tasks:
            alike.setdefault((self._kinds[task], task.member.role, task.member.topology), []).append(task)
        found = []
        for its in sorted(alike.values(), key=lambda its: (places.get(its[0].member.role, -1), its[0].member.role)):
            its.sort(key=lambda task: (task.member.rank or 0, task.pod.name))
            found.append(Members(topology_requests(its[0]), self._kinds[its[0]], len(its), its))
        return found

    def _planned(self, solution: Solution) -> dict[Task, int]:
        """Under a single label, pods without ranks have no neighbours to keep, and the scores choose their nodes."""
        tiers = (tier for hook in _CHOOSING_HOOKS for tier in self.session.hooks.tiers[hook])
        if not all(is_built_in(type(each.plugin)) for tier in tiers for each in tier):
            return {}
        has_levels = any(len(span.hierarchy) > 1 for span in self._spans.values())
        planned: dict[Task, int] = {}
        for tree, given in solution.items():
            for kind, rows in given.by_kind.items():
                tasks = [task for each in tree.members if each.kind == kind for task in each.tasks]
                if has_levels or any(task.member.rank is not None for task in tasks):
                    planned.update(zip(tasks, rows.tolist(), strict=False))
        return {task: row for task, row in planned.items() if not _chooses_for_itself(task)}


def compared_ways(size: int) -> int:
    """In how many choices of domains to compare the victims for a gang of this size."""
    return min(max(_COMPARED_PLACEMENTS // size, 2), _MOST_COMPARED)


def _in_few_domains(span: Span) -> Span:
    return span._replace(bound=ANYWHERE)


def _chooses_for_itself(task: Task) -> bool:
    """After a refused binding, the fault may lie with the node."""
    return task.shape.constraints.has_preferences or bool(task.row and task.row.refusals)
