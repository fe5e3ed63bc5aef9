"""Keeps a gang, or each of its roles, within one rack, zone or other value of a node label."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from pgsched.engine.placement.domains import CAUSE, POINTS, Domains
from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.placement.free_room import FreeRoom, ranked
from pgsched.engine.placement.topology import Settled, TopologyRequest, by_topology_request, topology_requests
from pgsched.engine.placement.vacancy import Vacancy
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.apps import App
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

_PREFERRED_TRIES = 2
"""How many tries go to meeting a gang's preferences as well as its requirements."""
_TRIES_BEFORE_ANYWHERE = 14
"""For a gang that has only preferences."""
_ROOMIEST = 8
"""How many domains a gang that is held together by pod affinity is tried in."""
_ARRIVING_S = 2
"""An app that gained a pod this recently may be about to gain more."""


class Topology(Plugin):
    ALWAYS = True

    def bears_on(self, task: Task) -> bool:
        """Any member of a gang may have to leave room in a domain for the others."""
        return bool(task.app.group or task.app.minimum or task.member.role or task.member.topology)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        for request in topology_requests(task):
            if (excluded := self._outside(task.app, request)) is not None:
                yield Ruling(CAUSE, excluded, request.topology.key)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """Draws a pod to the domain with most of its set or, failing that, the best for the rest of it."""
        nodes, topology = self.model.nodes, topology_requests(task)
        scores, among = None, feasible
        for request in topology:
            domain, _ = nodes.domains(request.topology.key)
            open_to_it = np.flatnonzero(np.bincount(domain[among])[1:]) + 1
            if len(open_to_it):
                best = open_to_it[0] if len(open_to_it) == 1 else self._best(task, request, open_to_it, among)
                among = among & (domain == best)
                scores = among * POINTS
        return scores

    def gang_domains(
        self, app: App, tasks: Sequence[Task], victims: Collection[Task]
    ) -> Iterable[Ruling | Domains | None] | None:
        unsettled = [request for request in by_topology_request(tasks) if self._members(app, request) is None]
        if not unsettled:
            follower = next((task for task in tasks if task.pod.constraints.near), None)
            return self._by_affinity(follower, tasks, victims) if follower and not app.allocated else None
        room = FreeRoom(self.session, app, tasks, victims)
        required = [request for request in unsettled if request.topology.required]
        if not required:
            return chain(islice(room.ways(unsettled), _TRIES_BEFORE_ANYWHERE), [None])
        preferred = islice(room.ways(unsettled), _PREFERRED_TRIES) if required != unsettled else ()
        is_mixed = len(self.session.pending.batches(app)) > 1
        # The ways are estimates. With any domain allowed, each pod set's first member fixes its domain.
        anywhere = [Domains(self.model.nodes, dict.fromkeys(required, 0))] if is_mixed else []
        return chain(preferred, room.ways(required), () if victims else [room.nearest_miss(required)], anywhere)

    def _by_affinity(self, follower: Task, tasks: Sequence[Task], victims: Collection[Task]) -> Iterator[Ruling | None]:
        """Members that must be near another follow it, and its best node may be in too small a domain."""
        yield None
        near = follower.pod.constraints.near
        for term in islice((term for term in near if any(covers(self.model, term, task.pod) for task in tasks)), 1):
            domain, values = self.model.nodes.domains(term.topology_key)
            room = np.bincount(domain, self.session.fit.slots(follower.shape), len(values))
            np.add.at(room, [domain[victim.node_usage.row] for victim in victims if victim.node_usage], 1)
            needed = 1 if victims else sum(task.shape is follower.shape for task in tasks)
            for chosen in np.argsort(-room, kind="stable")[:_ROOMIEST]:
                if chosen and room[chosen] >= needed:
                    yield Ruling(CAUSE, domain != chosen, term.topology_key)

    def _members(self, app: App, request: TopologyRequest) -> Scores | None:
        return self.model.index(Settled).members(app, request)

    def _outside(self, app: App, request: TopologyRequest) -> Mask | None:
        if not request.topology.required:
            return None
        members, (domain, _) = self._members(app, request), self.model.nodes.domains(request.topology.key)
        chosen = 0 if members is None else int(members.argmax())
        outside: Mask = domain != chosen if chosen else domain == 0
        return outside

    def _best(self, task: Task, request: TopologyRequest, domains: Rows, among: Mask) -> int:
        app, key = task.app, request.topology.key
        members = self._members(app, request)
        if members is not None and members[domains].any():
            return int(domains[members[domains].argmax()])
        rest = by_topology_request(app.pending.values()).get(request, [task])
        times = Vacancy(self.session, rest).times_over(rest, key, among)
        newest = max(each.pod.created_at for each in rest)
        if (
            members is None
            and not (app.group or app.owner_gang)
            and (len(rest) == 1 or self.session.now - newest < _ARRIVING_S)
        ):
            times /= times.max() + 1  # Nothing says how many will follow, so no domain is known to be enough.
        return ranked(self.session, key, domains, times)[0]


PLUGIN = Topology
