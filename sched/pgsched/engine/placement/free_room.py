"""The room that a gang could have now, with victims or without, as the search for domains sees it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import copy

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.domains import Domains, Unit, search
from pgsched.engine.placement.topology import TopologyRequest, by_topology_request
from pgsched.engine.placement.vacancy import Vacancy
from pgsched.model.apps import App
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

_BEST, _ROOMIEST = 8, 3
"""Each try costs as much as placing the gang, so only the best few are offered, and then the surest."""


def ranked(session: Session, key: str, domains: Rows, times_over: Scores) -> list[int]:
    """The tightest of those that hold the pods first, then the roomiest of the others."""
    names, times = session.model.nodes.domains(key)[1], times_over.tolist()
    return sorted(
        domains.tolist(),
        key=lambda each: (times[each] < 1, abs(times[each] - 1), session.hooks.cluster_key(names[each] or "")),
    )


class FreeRoom:
    """A domain must hold the members that the gang lacks. It is ranked by how it would hold all that wait."""

    def __init__(self, session: Session, app: App, lacking: Sequence[Task], victims: Collection[Task]) -> None:
        self.session, self.nodes = session, session.model.nodes
        pending = list(app.pending.values())
        self._lacking, self._pending = by_topology_request(lacking), by_topology_request(pending)
        self._free = Vacancy(session, pending)
        self._freeable = Vacancy(session, pending, victims) if victims else self._free

    def ways(self, topology: Sequence[TopologyRequest]) -> Iterator[Domains]:
        return search(self.nodes, {each: len(self._lacking[each]) for each in topology}, self)

    def nearest_miss(self, topology: Sequence[TopologyRequest]) -> Domains:
        """The roomiest domains. Trying them yields the reason for the wait, with its figures."""
        times = (self._free.times_over(self._lacking[each], each.topology.key, self.nodes.present) for each in topology)
        return Domains(self.nodes, {each: int(its.argmax()) for each, its in zip(topology, times, strict=True)})

    def candidates(self, unit: Unit, within: Mask) -> list[int]:
        key = unit[0].topology.key
        least = self._freeable.times_over(_tasks(self._lacking, unit), key, within)
        whole = self._free.times_over(_tasks(self._pending, unit), key, within)
        order = ranked(self.session, key, np.flatnonzero(least >= 1), whole)
        return order[:_BEST] + sorted(order[_BEST:], key=lambda each: -least[each])[:_ROOMIEST]

    def without(self, unit: Unit, inside: Mask) -> FreeRoom:
        rest, tasks = copy(self), _tasks(self._lacking, unit)
        rest._free, rest._freeable = self._free.without(tasks, inside), self._freeable.without(tasks, inside)
        return rest


def _tasks(sets: dict[TopologyRequest, list[Task]], unit: Unit) -> list[Task]:
    return [task for request in unit for task in sets[request]]
