"""Sorts a gang's pending members into sets of interchangeable ones, in the order in which to place them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.pending_tasks import batch_key
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.proportional import restricting
from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.placement.filters.terms import Repellers
from pgsched.engine.placement.topology import topology_requests
from pgsched.model.constraints import Constraints, PodTerm, Spread
from pgsched.model.resources import dominant_share
from pgsched.model.shapes import FEW_SHAPES, Shape
from pgsched.model.tasks import Task


@dataclass(eq=False)
class Peers:
    """Members that no built-in filter tells apart."""

    tasks: list[Task]
    placed: int = 0
    """How many of them, from the first, a search has placed."""
    attracted_by: list[Peers] = field(default_factory=list)
    """The others whose pods satisfy their required affinity."""
    opens_for: list[Peers] = field(default_factory=list)
    """Those that may have more nodes to choose from once one of these is placed."""

    @property
    def left(self) -> int:
        return len(self.tasks) - self.placed

    @property
    def next(self) -> Task:
        return self.tasks[self.placed]

    @property
    def constraints(self) -> Constraints:
        return self.tasks[0].shape.constraints


def peers_of(session: Session, tasks: Sequence[Task], first: Collection[Task]) -> list[Peers]:
    """Those that are to go `first` lead. Then come those that others follow, and the hardest to place."""
    model, preferred = session.model, set(first)
    shapes = {task.shape for task in tasks}
    selected = {each.key for shape in shapes for term in pod_terms(shape.constraints) for each in term.selector}
    found: dict[Hashable, Peers] = {}
    for task in sorted(tasks, key=session.hooks.task_key):
        if not task_obstacle(session, task):
            labels = frozenset(label for label in task.pod.labels.items() if label[0] in selected)
            repellers = frozenset(model.index(Repellers).covering(task.pod))
            kind = task in preferred, batch_key(task), task.member.topology, task.pod.claims, labels, repellers
            found.setdefault(kind, Peers([])).tasks.append(task)
    everyone = list(found.values())
    _link(session, everyone)

    @cache
    def ease(shape: Shape) -> tuple[int, float]:
        hosts = session.fit.allowed(shape).copy()
        for name, amount in shape.requests.items():
            hosts &= model.nodes.allocatable[name] >= float(amount)
        return int(hosts.sum()), -dominant_share(shape.requests, model.nodes.total)

    def follows(peers: Peers) -> tuple[bool, bool]:
        """Members that take devices release what the proportional filter keeps from the others."""
        return bool(peers.constraints.near), bool(restricting(session, peers.next.shape.requests))

    def order(peers: Peers) -> tuple[object, ...]:
        task = peers.next
        return task not in preferred, follows(peers), -len(topology_requests(task)), ease(task.shape)

    return sorted(everyone, key=order)


def pod_terms(constraints: Constraints) -> tuple[PodTerm | Spread, ...]:
    """The hard requirements that depend on where other pods are."""
    return *constraints.near, *constraints.apart, *(each for each in constraints.spreads if each.hard)


def depends_on_choices(everyone: Sequence[Peers]) -> bool:
    """Whether the nodes given to some of these members can decide if the others fit."""
    if len(everyone) != 1:
        return bool(everyone)
    (only,) = everyone
    is_tied = only.constraints.near or only.next.pod.claims or only.constraints.shares_a_claim
    return only.left > 1 and (bool(is_tied) or _rules_on(only.constraints) > 1)


def reads_labels(session: Session, task: Task) -> bool:
    """Whether a gang that differed only in its pods' labels could fare otherwise."""
    return bool(pod_terms(task.shape.constraints) or session.model.index(Repellers).covering(task.pod))


def _rules_on(constraints: Constraints) -> int:
    """One rule alone lets equal pods fill the nodes in any order. Two can cut across each other."""
    return len(pod_terms(constraints)) + bool(constraints.ports)


def _link(session: Session, everyone: list[Peers]) -> None:
    """Each link costs a look at all the others, so only a few are made. Without them the search may miss an order."""
    for peers in islice((each for each in everyone if pod_terms(each.constraints)), FEW_SHAPES):
        near = peers.constraints.near
        peers.attracted_by = [
            other
            for other in everyone
            if near and other is not peers and all(covers(session.model, term, other.next.pod) for term in near)
        ]
        for other in everyone if any(each.hard for each in peers.constraints.spreads) else peers.attracted_by:
            other.opens_for.append(peers)
