"""Keeps other pods out of the room and the quota that a started gang's lost members had."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.replacements import awaits_replacement, shortfall
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Stamp
from pgsched.model.nodes import Mask, Scores
from pgsched.model.queues import Queue
from pgsched.model.replacements import LostMember, Replacement
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.tasks import HAS_ROOM, PLACED, QueueUsage, Task
from pgsched.model.waits import COUNTING_REPLACEMENTS, REPLACEMENT, Wait, shortages

_LAST_RESORT = -1e6

_Rank = tuple[Queue | None, int]
"""A pod's queue and priority. It takes the room of the gangs that it could evict anyway."""


class _Awaited(Index):
    """The rows that keep room."""

    kinds = (Replacement,)
    statuses = HAS_ROOM

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rows: dict[str, Replacement] = {}
        self.rooms: dict[_Rank | None, _Room] = {}
        """By whom they are kept from."""

    def record_changed(self, old: Replacement | None, new: Replacement | None) -> None:
        self.rooms.clear()
        if new and new.until is not None:
            self.rows[new.key] = new
        elif old:
            self.rows.pop(old.key, None)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.app.key in self.rows:
            for room in self.rooms.values():
                room.stale.add(usage.app.key)


class _Room:
    """What some gangs' lost members have left free. One that is still terminating takes up its own room."""

    def __init__(self, session: Session, keys: Iterable[str]) -> None:
        self.session = session
        self.stale = set(keys)
        """The gangs that are to be counted again."""
        self.on_nodes: defaultdict[str, Scores] = defaultdict(lambda: np.zeros(session.model.nodes.size))
        self.quota: dict[tuple[str, str], Resources] = {}
        """By a cap's queue and holder."""
        self._counted: dict[App, list[LostMember]] = {}

    def count(self, app: App, members: Iterable[LostMember]) -> None:
        """In place of those that were counted for this gang before."""
        tasks = self.session.model.tasks
        self._add(app, self._counted.get(app, ()), -1)
        self._counted[app] = [each for each in members if not (each.uid in tasks and tasks[each.uid].node_usage)]
        self._add(app, self._counted[app], 1)

    def own_rows(self, app: App) -> list[int]:
        row_of = self.session.model.nodes.row_of
        return [row_of[each.node] for each in self._counted.get(app, ()) if each.node in row_of]

    def _add(self, app: App, members: Iterable[LostMember], sign: int) -> None:
        row_of, caps = self.session.model.nodes.row_of, self.session.limits.caps(app)
        for each in members:
            for cap in caps:
                add(self.quota.setdefault((cap.queue, cap.holder), {}), each.requests, sign)
            for name, amount in each.requests.items() if each.node in row_of else ():
                self.on_nodes[name][row_of[each.node]] += sign * float(amount)


class Replacements(Plugin):
    """`lifecycle/replacements.py` decides what is kept."""

    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._rows = self.model.all(Replacement)
        self._stamp: Stamp | None = None

    def bears_on(self, task: Task) -> bool:
        return bool(self._awaited()) and not task.pod.daemon

    def predicate(self, task: Task) -> Iterable[Ruling]:
        if self.bears_on(task) and (excluded := self._in_the_way(task, self._room(_rank(task, task.priority)))).any():
            return (Ruling(REPLACEMENT, excluded, curable=True, personal=False),)
        return ()

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """A pod that may take the room does so only if it can go nowhere else."""
        return np.where(self._in_the_way(task, self._room(None)), _LAST_RESORT, 0.0) if self.bears_on(task) else None

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        """Broken gangs do not keep quota from each other, or two could each wait for the other's."""
        if not (self._rows and self._awaited()) or awaits_replacement(self.session, app):
            return None
        if (first := next(iter(app.pending.values()), None)) and first.pod.daemon:
            return None
        for cap in self.session.limits.caps(app):
            kept = self._room(_rank(first, self.session.priority(app)) if first else None).quota.get(
                (cap.queue, cap.holder)
            )
            if kept and (short := shortages(requests, total_of((cap.used, kept)), cap.maximum)):
                return Wait(cap.code, cap.queue, cap.detail(COUNTING_REPLACEMENTS), short)
        return None

    def close(self) -> None:
        """A gang that this cycle has completed or evicted gives up its room without waiting for news of its pods."""
        for key in self._awaited():
            if (app := self.session.changed_apps.get(key)) and app.exists and not _is_broken(app):
                self.session.touch(key)

    def _awaited(self) -> Mapping[str, Replacement]:
        """The index is not built until a gang has broken."""
        return self._rows and self.model.index(_Awaited).rows

    def _room(self, rank: _Rank | None) -> _Room:
        """What is kept from a rank or, without one, all that is kept."""
        awaited, apps = self.model.index(_Awaited), self.model.apps
        if self._stamp != self.session.stamp:  # Nodes and limits change between cycles.
            self._stamp = self.session.stamp
            awaited.rooms.clear()
        if rank not in awaited.rooms:
            is_like_all = rank and not any(_outranks(rank, apps[key]) for key in awaited.rows if key in apps)
            awaited.rooms[rank] = self._room(None) if is_like_all else _Room(self.session, awaited.rows)
        room = awaited.rooms[rank]
        while room.stale:
            if app := apps.get(room.stale.pop()):
                is_kept = _is_broken(app) and not (rank and _outranks(rank, app))
                room.count(app, awaited.rows[app.key].members if is_kept else ())
        return room

    def _in_the_way(self, task: Task, room: _Room) -> Mask:
        """The nodes on which a task would take some of another gang's room."""
        nodes = self.model.nodes
        excluded = np.zeros(nodes.size, np.bool_)
        for name, amount in task.shape.requests.items():
            if (kept := room.on_nodes.get(name)) is not None:
                excluded |= (kept > 0) & (nodes.allocatable[name] - nodes.used[name] - kept < float(amount))
        excluded[room.own_rows(task.app)] = False
        return excluded


def _rank(task: Task, priority: int) -> _Rank | None:
    group = task.app.group
    return (task.app.queue, priority) if task.member.may_preempt and (not group or group.may_preempt) else None


def _outranks(rank: _Rank, app: App) -> bool:
    return app.exists and app.queue is rank[0] and app.row.priority < rank[1]


def _is_broken(app: App) -> bool:
    """As the present Statement has it: one that evicts the survivors gains the kept room too."""
    return app.exists and bool(app.counts[PLACED] and (shortfall(app) or app.broken_subgroups()))


PLUGIN = Replacements
