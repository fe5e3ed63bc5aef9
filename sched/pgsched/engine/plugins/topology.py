"""Keeps a gang, and each of its pod sets, within a domain of the network, and keeps whole domains free for them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from pgsched.engine.placement.domains import CAUSE, POINTS, Domains
from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.placement.free_room import FreeRoom
from pgsched.engine.placement.nearness import Nearness
from pgsched.engine.placement.scores.started import cost_of_starting, level_costs
from pgsched.engine.placement.topology import Settled, spans_of, topology_requests
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.engine.plugins.packing import Packing
from pgsched.model.apps import App
from pgsched.model.network import Network
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

_ROOMIEST = 8
"""How many domains a gang that is held together by pod affinity is tried in."""
_STARTING_POINTS, _STARTING_POINTS_BESIDE_PACKING = 110, 2
"""More than the load of a node counts for, and less than a taint or the packing of devices does."""


class Topology(Plugin):
    ALWAYS = True

    def bears_on(self, task: Task) -> bool:
        app, member = task.app, task.member
        # Tasks that are alike have one group, but other gangs may differ.
        may_ask = topology_requests(task) if app.group else app.minimum or member.role or member.topology
        return bool(may_ask or level_costs(self.model))

    def predicate(self, task: Task) -> Iterable[Ruling]:
        for request, span in spans_of(self.model, topology_requests(task)).items():
            if span.bound:
                domain, _ = self.model.index(Network).domains(span.bound)
                members = self.model.index(Settled).deciding(task.app, request, span.bound)
                outside = domain == 0 if members is None else domain != _with_most(domain, members)
                yield Ruling(CAUSE, outside, span.bound, (Network,), conflict=True)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """Draws a pod to the rest of its sets or, if they have no topology, to a domain that is in use."""
        if spans := spans_of(self.model, topology_requests(task)):
            scores = np.zeros(self.model.nodes.size)
            scores[Nearness(self.session, task, spans, feasible).best_rows()] = POINTS
            return scores
        if not level_costs(self.model) or task.shape.constraints.has_preferences:
            return None
        costs, packing = cost_of_starting(self.model, task.shape), self.session.hooks.plugins.get("packing")
        is_packing = isinstance(packing, Packing) and packing.in_force
        return None if costs is None else costs * -(_STARTING_POINTS_BESIDE_PACKING if is_packing else _STARTING_POINTS)

    def gang_domains(
        self, app: App, tasks: Sequence[Task], victims: Collection[Task]
    ) -> Iterable[Ruling | Domains | None] | None:
        samples = {(task.member.role, task.member.topology): task for task in tasks}.values()
        spans = spans_of(self.model, (request for task in samples for request in topology_requests(task)))
        if spans:
            self.session.retry_on(Network)
        if any(self.model.index(Settled).members(app, request, span.bound) is None for request, span in spans.items()):
            return FreeRoom(self.session, app, tasks, spans, victims).ways()
        follower = next((task for task in tasks if task.pod.constraints.near), None)
        return self._by_affinity(follower, tasks, victims) if follower and not app.allocated else None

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


def _with_most(domain: Rows, members: Scores) -> int:
    standing = np.flatnonzero(members > 0)
    return int(np.bincount(domain[standing], members[standing])[1:].argmax()) + 1


PLUGIN = Topology
