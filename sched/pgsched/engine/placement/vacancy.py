"""Estimates how many of some pods each domain could take. Only placing them tells for sure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.scopes import covers
from pgsched.model.nodes import Mask, Scores
from pgsched.model.resources import Resources, dominant_share, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

_LIFTED_BY_MEMBERS = frozenset({"pod_affinity", "spread"})
"""Rulings that the gang's other members may lift."""


class _Part(NamedTuple):
    """Tasks of one shape."""

    requests: Resources
    size: int
    most: Scores
    """How many each node could take if it had room for all."""


class Vacancy:
    """The room that there is for some tasks, or would be without some victims."""

    def __init__(self, session: Session, tasks: Sequence[Task], victims: Iterable[Task] = ()) -> None:
        self.session, self.nodes = session, session.model.nodes
        allocatable, used = self.nodes.allocatable, self.nodes.used
        samples = {(task.shape, task.member.role): task for task in tasks}
        names = {name for shape, _ in samples for name in shape.requests}
        self._free = dict.fromkeys(names, np.zeros(self.nodes.size))
        names &= allocatable.keys()
        self._free |= {name: (allocatable[name] - used[name]).astype(np.float64) for name in names}
        evicting = False
        for victim in victims:
            if victim.node_usage:
                evicting = True
                for name in names & victim.shape.requests.keys():
                    self._free[name][victim.node_usage.row] += victim.shape.requests[name]
        self._most = {kind: self._most_per_node(task, evicting) for kind, task in samples.items()}

    def times_over(self, tasks: Sequence[Task], key: str, within: Mask) -> Scores:
        """How many times each of `nodes.domains(key)` could hold the tasks. Below 1, it surely cannot."""
        domain, values = self.nodes.domains(key)
        parts = self._parts(tasks)
        bounds = [np.bincount(domain, self._slots(part) * within, len(values)) / part.size for part in parts]
        if len(parts) > 1:
            useful = within & np.any([part.most for part in parts], axis=0)
            for name, amount in total_of(task.shape.requests for task in tasks).items():
                bounds.append(np.bincount(domain, self._free[name].clip(0) * useful, len(values)) / float(amount))
        times: Scores = np.min(bounds, axis=0)
        times[0] = 0
        return times

    def without(self, tasks: Sequence[Task], within: Mask) -> Vacancy:
        """What would be left if the tasks filled some of these nodes, the largest first."""
        rest = copy(self)
        rest._free = dict(self._free)
        for part in sorted(self._parts(tasks), key=lambda part: -dominant_share(part.requests, self.nodes.total)):
            taken = np.diff((rest._slots(part) * within).cumsum().clip(0, part.size), prepend=0)
            for name, amount in part.requests.items():
                rest._free[name] = rest._free[name] - taken * float(amount)
        return rest

    def _parts(self, tasks: Sequence[Task]) -> list[_Part]:
        parts: dict[Shape, _Part] = {}
        for (shape, role), size in Counter((task.shape, task.member.role) for task in tasks).items():
            most = self._most[shape, role]
            if other := parts.get(shape):
                size, most = size + other.size, most + other.most
            parts[shape] = _Part(shape.requests, size, most)
        return list(parts.values())

    def _slots(self, part: _Part) -> Scores:
        slots = part.most
        for name, amount in part.requests.items():
            slots = np.minimum(slots, np.floor(self._free[name] / float(amount)))
        return slots.clip(0)

    def _most_per_node(self, task: Task, evicting: bool) -> Scores:
        session, constraints = self.session, task.shape.constraints
        allowed = session.fit.allowed(task.shape).copy()
        for ruling in session.hooks.predicate(task):
            if ruling.cause not in _LIFTED_BY_MEMBERS and not (evicting and ruling.curable):
                allowed &= ~ruling.excluded
        most = np.full(self.nodes.size, 1 if constraints.ports else np.inf)
        for term in constraints.apart:
            if covers(session.model, term, task.pod):
                most[self.nodes.domains(term.topology_key)[0] > 0] = 1
        return np.where(allowed, most, 0)
