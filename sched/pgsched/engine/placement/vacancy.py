"""Estimates how many of some pods each domain could take. Only placing them tells for sure."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.scopes import covers
from pgsched.model.cluster import Model
from pgsched.model.constraints import NODE_NAME
from pgsched.model.nodes import Nodes, Rows, Scores
from pgsched.model.resources import Resources, add
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import PROPORTIONAL

LIFTED_BY_MEMBERS = frozenset({"pod_affinity", "spread", PROPORTIONAL})
"""Rulings that the gang's other members may lift."""
_PRIORITIES = 4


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


def exclusive_domains(model: Model, task: Task) -> list[Rows]:
    """Each node's domain, at each level where a domain holds only one such pod: by anti-affinity, or a host port."""
    constraints = task.shape.constraints
    keys = [term.topology_key for term in constraints.apart if covers(model, term, task.pod)]
    if constraints.ports:
        keys.append(NODE_NAME)
    return [model.nodes.domains(key)[0] for key in keys]


class Kind(NamedTuple):
    """Pods that ask for the same, and may use the same nodes."""

    shape: Shape
    variant: int


Demand = Mapping[Kind, int]
"""How many pods of each kind."""


class Vacancy:
    """The room that there is for some kinds of pod, or would be once others had gone."""

    def __init__(self, free: Mapping[str, Scores], most: Mapping[Kind, Scores]) -> None:
        """`most` says how many each node could take if it had room for all."""
        self._free = {name: amounts.copy() for name, amounts in free.items()}
        self._most = {kind: counts.copy() for kind, counts in most.items()}

    def copy(self) -> Vacancy:
        return Vacancy(self._free, self._most)

    def slots(self, kind: Kind, rows: Rows) -> Scores:
        requests = kind.shape.requests
        free = {name: self._free[name][rows] for name in requests}
        return np.minimum(self._most[kind][rows], slots_in(free, requests))

    def times_over(self, demand: Demand, rows: Rows, domain: Rows, count: int) -> Scores:
        """How many times each of `count` domains could hold the pods. Below 1, it surely cannot.

        `domain` has the domain of each of the rows, and no other rows count.
        """
        slots = {kind: self.slots(kind, rows) for kind in demand}
        bounds = [np.bincount(domain, slots[kind], count) / size for kind, size in demand.items()]
        if len(demand) > 1:
            useful, total = np.any(list(slots.values()), axis=0), dict[str, int]()
            for kind, size in demand.items():
                add(total, kind.shape.requests, size)
            for name, amount in total.items():
                bounds.append(np.bincount(domain, self._free[name][rows].clip(0) * useful, count) / float(amount))
        times: Scores = np.min(bounds, axis=0)
        return times

    def take(self, kind: Kind, rows: Rows, counts: Scores) -> None:
        """Negative counts give room back."""
        self._most[kind][rows] -= counts
        for name, amount in kind.shape.requests.items():
            self._free[name][rows] -= counts * float(amount)


def vacancies(
    session: Session, tasks: Iterable[Task], victims: Collection[Task] = ()
) -> tuple[dict[Task, Kind], list[Vacancy]]:
    """Each task's kind, and the room: without victims, then with those of the lowest priority, and so on up to all."""
    alike: dict[Hashable, list[Task]] = {}
    for task in tasks:
        alike.setdefault((task.shape, task.member.role, task.member.topology), []).append(task)
    variants: dict[Hashable, Kind] = {}
    kinds: dict[Task, Kind] = {}
    now: dict[Kind, Scores] = {}
    evicting: dict[Kind, Scores] = {}
    for first, *others in alike.values():
        most = _most_per_node(session, first, (False, True) if victims else (False,))
        kind = variants.setdefault((first.shape, *(each.tobytes() for each in most)), Kind(first.shape, len(variants)))
        kinds |= dict.fromkeys((first, *others), kind)
        now[kind], evicting[kind] = most[0], most[-1]
    nodes, names = session.model.nodes, {name for kind in now for name in kind.shape.requests}
    priorities = sorted({task.priority for task in victims})
    return kinds, [Vacancy(free_amounts(nodes, names, ()), now)] + [
        Vacancy(free_amounts(nodes, names, [task for task in victims if task.priority <= highest]), evicting)
        for highest in dict.fromkeys((*priorities[:_PRIORITIES], *priorities[-1:]))
    ]


def _most_per_node(session: Session, task: Task, evicting: Sequence[bool]) -> list[Scores]:
    most = np.where(session.fit.allowed(task.shape), np.inf, 0.0)
    for domain in exclusive_domains(session.model, task):
        most[(domain > 0) & (most > 0)] = 1
    found = [most.copy() for _ in evicting]
    for ruling in session.hooks.predicate(task):
        for its, evicts in zip(found, evicting, strict=True):
            if ruling.cause not in LIFTED_BY_MEMBERS and not (evicts and ruling.curable):
                its[ruling.excluded] = 0
    return found
