"""Keeps a gang, or each of its roles, within one rack, zone or other value of a node label."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from pgsched.engine.placement.domains import Domains, Search, ranked
from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.placement.topology import PodSet, Settled, by_podset, podsets_of
from pgsched.engine.placement.vacancy import Vacancy
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.apps import App
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

_CAUSE = "topology"
_POINTS = 1000.0
"""More than all the other scores together."""
_WISHES = 2
"""How many tries go to meeting a gang's preferences as well as its requirements."""
_ROOMIEST = 8
"""How many domains a gang that is held together by pod affinity is tried in."""
_ARRIVING_S = 2
"""An app that gained a pod this recently may be about to gain more."""


class _Way(Ruling):
    """It excludes nothing itself: `predicate` confines each task to the domains of its pod sets."""

    domains: Domains


class Topology(Plugin):
    ALWAYS = True

    def bears_on(self, task: Task) -> bool:
        """Any member of a gang may have to leave room in a domain for the others."""
        return bool(task.app.group or task.member.role or task.member.topology)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        for podset in podsets_of(task):
            if (excluded := self._outside(task.app, podset)) is not None:
                yield Ruling(_CAUSE, excluded, podset.topology.key)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """Draws a pod to the domain with most of its set or, failing that, the best for the rest of it."""
        nodes, podsets, way = self.model.nodes, podsets_of(task), self.session.fit.confinement
        scores, among = None, feasible
        for podset in podsets:
            domain, _ = nodes.domains(podset.topology.key)
            open_to_it = np.flatnonzero(np.bincount(domain[among])[1:]) + 1
            if len(open_to_it):
                best = open_to_it[0] if len(open_to_it) == 1 else self._best(task, podset, open_to_it, among)
                among = among & (domain == best)
                scores = among * _POINTS
        if isinstance(way, _Way):  # Leave the room that the other roles are counting on.
            for podset, chosen in way.domains.items():
                if podset not in podsets:
                    taken = (nodes.domains(podset.topology.key)[0] == chosen) * _POINTS
                    scores = -taken if scores is None else scores - taken
        return scores

    def gang_domains(
        self, app: App, tasks: Sequence[Task], victims: Collection[Task]
    ) -> Iterable[Ruling | None] | None:
        unsettled = [podset for podset in by_podset(tasks) if self._members(app, podset) is None]
        if not unsettled:
            return self._by_affinity(tasks, victims) if tasks[0].pod.constraints.near and not app.allocated else None
        search = Search(self.session, app, tasks, victims)
        required = [podset for podset in unsettled if podset.topology.required]
        if not required:
            return chain(map(self._way, search.ways(unsettled)), [None])
        wishful = islice(search.ways(unsettled), _WISHES) if required != unsettled else ()
        hopeless = () if victims else [search.nearest_miss(required)]
        return map(self._way, chain(wishful, search.ways(required), hopeless))

    def _by_affinity(self, tasks: Sequence[Task], victims: Collection[Task]) -> Iterator[Ruling | None]:
        """Members that must be near each other follow the first, whose best node may be in too small a domain."""
        yield None
        first = tasks[0]
        for term in [term for term in first.pod.constraints.near if covers(self.model, term, first.pod)][:1]:
            domain, values = self.model.nodes.domains(term.topology_key)
            room = np.bincount(domain, self.session.fit.slots(first.shape), len(values))
            np.add.at(room, [domain[victim.node_usage.row] for victim in victims if victim.node_usage], 1)
            needed = 1 if victims else sum(task.shape is first.shape for task in tasks)
            for chosen in np.argsort(-room, kind="stable")[:_ROOMIEST]:
                if chosen and room[chosen] >= needed:
                    yield Ruling(_CAUSE, domain != chosen, term.topology_key)

    def _way(self, domains: Domains) -> _Way:
        named = max(domains, key=lambda podset: podset.topology.required)
        way = _Way(_CAUSE, np.zeros(self.model.nodes.size, np.bool_), named.topology.key)
        way.domains = domains
        return way

    def _members(self, app: App, podset: PodSet) -> Scores | None:
        return self.model.index(Settled).members(app, podset)

    def _outside(self, app: App, podset: PodSet) -> Mask | None:
        way, (domain, _) = self.session.fit.confinement, self.model.nodes.domains(podset.topology.key)
        if isinstance(way, _Way) and podset in way.domains:
            chosen = way.domains[podset]
        elif podset.topology.required:
            members = self._members(app, podset)
            chosen = 0 if members is None else int(members.argmax())
        else:
            return None
        outside: Mask = domain != chosen if chosen else domain == 0
        return outside

    def _best(self, task: Task, podset: PodSet, domains: Rows, among: Mask) -> int:
        app, key = task.app, podset.topology.key
        members = self._members(app, podset)
        if members is not None and members[domains].any():
            return int(domains[members[domains].argmax()])
        rest = by_podset(app.pending.values()).get(podset, [task])
        times = Vacancy(self.session, rest).times_over(rest, key, among)
        newest = max(each.pod.created_at for each in rest)
        if members is None and not app.group and (len(rest) == 1 or self.session.now - newest < _ARRIVING_S):
            times /= times.max() + 1  # Nothing says how many will follow, so no domain is known to be enough.
        return ranked(self.session, key, domains, times)[0]


PLUGIN = Topology
