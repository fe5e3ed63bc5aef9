"""Leaves free the room that other schedulers and DaemonSets are about to take, for as long as they may yet come."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.incoming import IncomingPods
from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.nodes import Mask, Node, Rows, Scores
from pgsched.model.pods import DaemonSet, Pod
from pgsched.model.resources import Resources, less, total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import NOMINATED, TIED

ARRIVAL_S = 30
"""How long a pod has to take room that is free. kube-scheduler backs off for ten seconds at most."""
DRAIN_S = 300
"""How long a part of its room is kept while no more of it comes free."""


@dataclass(slots=True)
class _Incoming:
    pod: Pod
    row: int
    least_missing: tuple[float, float]
    """The smallest part of its requests that it has lacked: once terminating pods have gone, and at present."""
    until: float
    fits: bool = False

    def outranks(self, priority: int) -> bool:
        """A nominee gives way to a higher priority, as in Kubernetes. A pod that fits is bound whatever we do."""
        return self.pod.priority >= priority or (self.fits and not self.pod.nominated_node)


class _Room:
    """What some incoming pods need of their nodes."""

    def __init__(self, incoming: list[_Incoming]) -> None:
        places = {row: at for at, row in enumerate(dict.fromkeys(each.row for each in incoming))}
        self.rows: Rows = np.array(list(places), np.intp)
        self.amounts: dict[str, Scores] = {}
        for each in incoming:
            for name, amount in each.pod.requests.items():
                self.amounts.setdefault(name, np.zeros(len(places)))[places[each.row]] += amount
        self.incoming = incoming
        self.repelling = [each for each in incoming if each.pod.constraints.apart]


class Neighbours(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.pods = self.model.index(IncomingPods)
        self.pods.changed.update(self.model.all(Node))
        self._known: dict[str, dict[str, _Incoming]] = {}
        """By node and pod. One that has not come in time stays, so that it gets no second wait."""
        self._awaited: dict[str, list[_Incoming]] = {}
        self._deadlines = Alarms[str]()
        self._rooms: dict[tuple[str, int], _Room] = {}

    def open(self) -> None:
        changed, self.pods.changed = self.pods.changed, set()
        for name in changed.union(self._deadlines.ringing(self.session.now, ())):
            self._review(name)
        if (deadline := self._deadlines.next_time()) is not None:
            self.session.wake_at(deadline)

    def bears_on(self, task: Task) -> bool:
        return bool(self._awaited) and not task.pod.daemon

    def predicate(self, task: Task) -> Iterable[Ruling]:
        for cause in (NOMINATED, TIED) if self.bears_on(task) else ():
            if (excluded := self._in_the_way(task, self._room(cause, task.pod.priority))).any():
                yield Ruling(cause, excluded, topics=(IncomingPods,), conflict=cause == NOMINATED)

    def _room(self, cause: str, priority: int) -> _Room:
        """That of the nominees alone, or of the tied pods on top of it."""
        if (cause, priority) not in self._rooms:
            awaited = (each for found in self._awaited.values() for each in found if each.outranks(priority))
            chosen = [each for each in awaited if each.pod.nominated_node or cause == TIED]
            self._rooms[cause, priority] = _Room(chosen)
        return self._rooms[cause, priority]

    def _in_the_way(self, task: Task, room: _Room) -> Mask:
        """The nodes on which the task would take an incoming pod's resources or ports, or repel it."""
        nodes, pod, rows = self.model.nodes, task.pod, room.rows
        excluded = np.zeros(nodes.size, np.bool_)
        for name, amount in pod.requests.items():
            if (kept := room.amounts.get(name)) is not None:
                free = nodes.allocatable[name][rows] - nodes.used[name][rows]
                excluded[rows] |= (kept > 0) & (free - kept < float(amount))
        for each in room.incoming if pod.constraints.ports or pod.constraints.apart else room.repelling:
            if any(ours.conflicts(its) for ours in pod.constraints.ports for its in each.pod.constraints.ports):
                excluded[each.row] = True
            for key in self._kept_apart_by(pod, each.pod):
                domain, _ = nodes.domains(key)
                if domain[each.row]:
                    excluded |= domain == domain[each.row]
        return excluded

    def _kept_apart_by(self, first: Pod, second: Pod) -> Iterator[str]:
        for owner, other in ((first, second), (second, first)):
            yield from (term.topology_key for term in owner.constraints.apart if covers(self.model, term, other))

    def _review(self, name: str) -> None:
        node, known, now = self.model.all(Node).get(name), self._known.pop(name, {}), self.session.now
        before = self._awaited.pop(name, None)
        self._deadlines.cancel(name)
        if node and (pods := self.pods.to(node)) and (found := self._judged(node, pods, known)):
            self._known[name] = found
            if awaited := [each for each in found.values() if each.until > now]:
                self._awaited[name] = awaited
                self._deadlines.at(name, min(each.until for each in awaited))
        if before or name in self._awaited:
            self._rooms.clear()
        if before:
            self.model.signal(IncomingPods)

    def _judged(self, node: Node, pods: list[Pod], known: Mapping[str, _Incoming]) -> dict[str, _Incoming]:
        """A pod's wait begins anew when it lacks less than ever before, loses its room to another, or preempts."""
        nodes, now = self.model.nodes, self.session.now
        row = nodes.row_of[node.key]
        residents = [task.pod for task in nodes.tasks[row].values()]
        leaving = [pod for pod in residents if pod.gone_by and pod.gone_by + ARRIVAL_S > now]
        staying = less(nodes.exact_used[row], total_of(pod.requests for pod in leaving))
        not_ours = total_of(pod.requests for pod in residents if (pod.daemon or not pod.member) and not pod.gone_by)
        found = {}
        for pod in pods:
            missing = _missing(pod, node, staying), _missing(pod, node, nodes.exact_used[row])
            exists = pod.key not in self.model.all(DaemonSet)
            each = known.get(pod.key)
            # Only a nominee can have other schedulers' pods evicted. No node is drained for a pod that is yet to be.
            if _missing(pod, node, {} if pod.nominated_node else not_ours) or (missing[1] and not exists):
                if each and each.until <= now:
                    found[pod.key] = each
                continue
            overtaken = each and each.until > now and missing[0] and not each.least_missing[0]
            preempting = pod.nominated_node and any(other.preempted for other in leaving)
            if each is None or overtaken or preempting or missing < each.least_missing:
                until = now + (DRAIN_S if missing[1] else ARRIVAL_S)
                if missing[1] and not missing[0]:
                    until = max(other.gone_by or now for other in leaving) + ARRIVAL_S
                each = _Incoming(pod, row, missing, until)
            each.pod, each.row, each.fits = pod, row, not missing[1]
            found[pod.key] = each
        return found


def _missing(pod: Pod, node: Node, used: Resources) -> float:
    """The largest part of any of its requests for which there is no room."""
    lack = less(pod.requests, less(node.allocatable, used))
    return max((amount / pod.requests[name] for name, amount in lack.items()), default=0)


PLUGIN = Neighbours
