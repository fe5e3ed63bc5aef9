"""Estimates how many of some pods each domain could take. Only placing them tells for sure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.scopes import covers
from pgsched.model.nodes import Mask, Nodes, Scores
from pgsched.model.resources import Resources, dominant_share, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import PROPORTIONAL

LIFTED_BY_MEMBERS = frozenset({"pod_affinity", "spread", PROPORTIONAL})
"""Rulings that the gang's other members may lift."""


def free_amounts(nodes: Nodes, names: Iterable[str], leaving: Iterable[Task]) -> dict[str, Scores]:
    """What each node would have left of these resources, once some tasks had gone."""
    usages = [task.node_usage for task in leaving if task.node_usage]
    rows = np.array([usage.row for usage in usages], np.intp)
    free = {name: (nodes.allocatable[name] - nodes.used[name]).astype(np.float64) for name in names}
    for name, amounts in free.items():
        amounts += np.bincount(rows, [float(usage.shape.requests.get(name, 0)) for usage in usages], nodes.size)
    return free


def slots_in(free: Mapping[str, Scores], requests: Resources) -> Scores:
    """Large amounts are rounded in floating point, and the count must never be too low."""
    times = np.minimum.reduce([free[name] / float(amount) for name, amount in requests.items()])
    slots: Scores = np.floor(times + 1e-9).clip(0)
    return slots


class _Part(NamedTuple):
    """Tasks of one shape."""

    requests: Resources
    size: int
    most: Scores
    """How many each node could take if it had room for all."""


class Vacancy:
    """The room that there is for some tasks, or would be without some victims."""

    def __init__(self, session: Session, tasks: Sequence[Task], victims: Collection[Task] = ()) -> None:
        self.session, self.nodes = session, session.model.nodes
        samples = {(task.shape, task.member.role): task for task in tasks}
        self._free = free_amounts(self.nodes, {name for shape, _ in samples for name in shape.requests}, victims)
        self._most = {kind: self._most_per_node(task, bool(victims)) for kind, task in samples.items()}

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
        return np.minimum(part.most, slots_in(self._free, part.requests))

    def _most_per_node(self, task: Task, evicting: bool) -> Scores:
        session, constraints = self.session, task.shape.constraints
        allowed = session.fit.allowed(task.shape).copy()
        for ruling in session.hooks.predicate(task):
            if ruling.cause not in LIFTED_BY_MEMBERS and not (evicting and ruling.curable):
                allowed &= ~ruling.excluded
        most = np.full(self.nodes.size, 1 if constraints.ports else np.inf)
        for term in constraints.apart:
            if covers(session.model, term, task.pod):
                most[self.nodes.domains(term.topology_key)[0] > 0] = 1
        return np.where(allowed, most, 0)
