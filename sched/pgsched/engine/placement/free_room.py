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
_PRIORITIES = 4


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
        priorities = sorted({task.priority for task in victims})
        self._freeable = [self._free] + [
            Vacancy(session, pending, [task for task in victims if task.priority <= highest])
            for highest in dict.fromkeys((*priorities[:_PRIORITIES], *priorities[-1:]))
        ]
        """Without victims, then with those of the lowest priority, and so on up to all."""

    def ways(self, topology: Sequence[TopologyRequest]) -> Iterator[Domains]:
        return search(self.nodes, {each: len(self._lacking[each]) for each in topology}, self)

    def nearest_miss(self, topology: Sequence[TopologyRequest]) -> Domains:
        """The roomiest domains. Trying them yields the reason for the wait, with its figures."""
        times = (self._free.times_over(self._lacking[each], each.topology.key, self.nodes.present) for each in topology)
        return Domains(self.nodes, {each: int(its.argmax()) for each, its in zip(topology, times, strict=True)})

    def candidates(self, unit: Unit, within: Mask) -> list[int]:
        key = unit[0].topology.key
        times = np.array([each.times_over(_tasks(self._lacking, unit), key, within) for each in self._freeable])
        whole, least = self._free.times_over(_tasks(self._pending, unit), key, within), times[-1]
        order = ranked(self.session, key, np.flatnonzero(least >= 1), whole)
        if len(self._freeable) > 1:  # A veto, which no count shows, can rule out any number of them.
            return sorted(order, key=(times >= 1).argmax(axis=0).tolist().__getitem__)
        return order[:_BEST] + sorted(order[_BEST:], key=lambda each: -least[each])[:_ROOMIEST]

    def without(self, unit: Unit, inside: Mask) -> FreeRoom:
        rest, tasks = copy(self), _tasks(self._lacking, unit)
        rest._freeable = [each.without(tasks, inside) for each in self._freeable]
        rest._free = rest._freeable[0]
        return rest


def _tasks(sets: dict[TopologyRequest, list[Task]], unit: Unit) -> list[Task]:
    return [task for request in unit for task in sets[request]]
