"""When room will come free, over a number of draws of how long the running pods will last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from pgsched.engine.reservation.run_times import samples, started_at
from pgsched.model.cluster import Model
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources
from pgsched.model.tasks import Task

DECLARED, HISTORY = "declared", "history"
LEAST_OF_DECLARED = 0.25
"""People declare more than they need. A pod is taken to run for at least this part of it."""
_DRAWS = 12
_LEAST_GUESS_S = 600


class SlotTimes(NamedTuple):
    """In how many seconds there will be room for one pod of a shape, for two, and so on. It may end in infinities."""

    soonest: Scores
    latest: Scores


class Contest(NamedTuple):
    """A node on which free amounts do not show that there is room."""

    slots: int
    holders: Collection[Task]
    """There is room for that many when they have all gone."""
    is_occupied: bool
    """There is none before one has."""


class Forecast:
    def __init__(self, model: Model, now: float) -> None:
        self.nodes = nodes = model.nodes
        self.tasks = [task for row in np.flatnonzero(nodes.usable) for task in nodes.tasks[row].values()]
        self.tasks = sorted((task for task in self.tasks if _may_end(task)), key=lambda task: task.uid)
        self.rows = np.array([task.node_usage.row for task in self.tasks if task.node_usage], np.intp)
        self.basis: set[str] = set()
        self._amounts: dict[str, Scores] = {}
        self._ends = np.concatenate(self._draw_ends(model, now))
        self._orders: dict[bool, Rows] = {}

    def on_nodes(self, requests: Resources, hosts: Mask, contests: Mapping[int, Contest]) -> SlotTimes:
        nodes = self.nodes
        free = {name: np.where(hosts, nodes.allocatable[name] - nodes.used[name], 0.0) for name in requests}
        return self._slot_times(requests, hosts[self.rows], True, free, contests)

    def in_queue(self, requests: Resources, queue: Queue) -> SlotTimes | None:
        """Under the queue's maximum. None if that does not limit such pods."""
        limited = {name: amount for name, amount in requests.items() if name in queue.spec.maximum}
        if not limited:
            return None
        free = {name: np.array([float(queue.spec.maximum[name] - queue.allocated.get(name, 0))]) for name in limited}
        own = [
            bool(task.queue_usage and task.queue_usage.queue and queue in task.queue_usage.queue.lineage)
            for task in self.tasks
        ]
        return self._slot_times(limited, np.array(own, np.bool_), False, free, {})

    def _draw_ends(self, model: Model, now: float) -> tuple[Scores, Scores]:
        """Seconds from now, for each draw and task: one set that errs early, and one that errs late."""
        tasks = self.tasks
        ages = np.array([now - started_at(task, now) for task in tasks])
        bounds = np.array([_declared_left_s(task, now) for task in tasks])
        luck = np.random.default_rng(0).random((_DRAWS, len(tasks)))
        late = np.tile(bounds, (_DRAWS, 1))
        declared = bounds < inf
        soon = -np.log1p(-luck) * np.maximum(ages, _LEAST_GUESS_S)
        least = (LEAST_OF_DECLARED * (ages + bounds) - ages)[declared].clip(0)
        soon[:, declared] = least + luck[:, declared] * (bounds[declared] - least)
        if declared.any():
            self.basis.add(DECLARED)
        alike: defaultdict[Sequence[float], list[int]] = defaultdict(list)
        for index, task in enumerate(tasks):
            if past := samples(model, task):
                alike[past].append(index)
        for past, indexes in alike.items():
            seconds = np.sort(past)
            which = np.array(indexes)[ages[indexes] < seconds[-1]]
            outlived = np.searchsorted(seconds, ages[which], side="right")
            drawn = seconds[outlived + (luck[:, which] * (len(seconds) - outlived)).astype(np.intp)] - ages[which]
            soon[:, which] = late[:, which] = np.minimum(drawn, bounds[which])
            if len(which):
                self.basis.add(HISTORY)
        return soon, late

    def _slot_times(
        self,
        requests: Resources,
        counted: Mask,
        by_node: bool,
        free: Mapping[str, Scores],
        contests: Mapping[int, Contest],
    ) -> SlotTimes:
        """Without `by_node`, all the counted tasks free their room into one pool."""
        at_once = np.min([free[name] // amount for name, amount in requests.items()], axis=0).clip(0)
        pools = self.rows if by_node else np.zeros_like(self.rows)
        if by_node not in self._orders:
            self._orders[by_node] = np.array([np.lexsort((ends, pools)) for ends in self._ends])
        pools = np.sort(pools[counted])
        firsts = np.searchsorted(pools, pools)  # For each task, the place of the first in its pool.
        is_first, draws = firsts == np.arange(len(pools)), []
        most, awaited = np.full(len(at_once), inf), np.zeros((2, len(at_once)))
        for row, each in contests.items():
            most[row], awaited[:, row] = each.slots, (each.is_occupied, max(len(each.holders), each.is_occupied))
        holders = {task for each in contests.values() for task in each.holders}
        holds = np.array([task in holders for task in self.tasks] if holders else [], np.intp)
        at_once = np.where(awaited > 0, 0, np.minimum(at_once, most))  # For the early draws, and for the late.
        for draw, (ends, order) in enumerate(zip(self._ends, self._orders[by_node], strict=True)):
            order, slots, side = order[counted[order]], most[pools], draw // _DRAWS
            if contests:
                held = holds[order] if holders else np.zeros_like(order)
                gone = np.cumsum(held)
                slots[gone - (gone - held)[firsts] < awaited[side, pools]] = 0
            for name, amount in requests.items():
                freed = np.cumsum(amounts := self._asked(name)[order])
                slots = np.minimum(slots, np.floor((free[name][pools] + freed - (freed - amounts)[firsts]) / amount))
            slots = np.maximum(slots, 0)
            gained = slots - np.where(is_first, at_once[side, pools], np.roll(slots, 1))
            later = np.sort(np.repeat(ends[order], gained.clip(0, 1000).astype(np.intp)))
            draws.append(np.append(np.zeros(int(min(at_once[side].sum(), 100_000))), later))
        size = min(map(len, draws))
        times = np.array([each[:size] for each in draws])
        return SlotTimes(times[:_DRAWS].min(axis=0), times[_DRAWS:].max(axis=0))

    def _asked(self, name: str) -> Scores:
        if name not in self._amounts:
            self._amounts[name] = np.array([task.shape.requests.get(name, 0) for task in self.tasks], np.float64)
        return self._amounts[name]


def _may_end(task: Task) -> bool:
    pod = task.pod
    return pod.gone_by is not None or not (pod.member is None or pod.daemon)


def _declared_left_s(task: Task, now: float) -> float:
    """Infinite also for a pod that has overrun, of which nothing can be said."""
    if task.pod.gone_by is not None:
        return max(task.pod.gone_by - now, 0)
    left_s = started_at(task, now) + (task.run_time_s or inf) - now
    return left_s if left_s >= 0 else inf
