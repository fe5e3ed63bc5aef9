"""Each waiting app's place in its queue's line, and the range in which it is likely to start."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from itertools import islice, zip_longest
from math import ceil, inf
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.equivalence import Order
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.reservation.forecast import LEAST_OF_DECLARED, Contest, Forecast, SlotTimes
from pgsched.engine.reservation.needs import Need, Part, could_fit, hosts, is_confined, length_s, need_of, next_pod
from pgsched.engine.reservation.run_times import samples
from pgsched.model.apps import App
from pgsched.model.estimates import SHOWN_PER_QUEUE, Estimate, Outlook
from pgsched.model.queues import Queue
from pgsched.model.reservations import Reservation
from pgsched.model.resources import PODS, Resources, add, is_extended
from pgsched.model.waits import CONFIGURED_MAXIMUMS, DRAINED, INSUFFICIENT, LACK_OF_ROOM, RESERVED, Code, Wait

_IN_LINE = LACK_OF_ROOM | CONFIGURED_MAXIMUMS
_FORESEEABLE = frozenset({Code.NO_NODE, Code.GANG_NO_ROOM, Code.TOPOLOGY, Code.CLUSTER_FULL, Code.QUEUE_MAXIMUM})
_MOVING_CAUSES = frozenset({"ports", "pod_affinity", "pod_anti_affinity", "existing_anti_affinity", "spread"})
"""These change as pods come and go, in ways that amounts of room do not show."""
_MOST_FORESEEN = 200
_MOST_SHAPES, _MOST_TASK_VISITS = 24, 200_000
"""The times of each shape's slots cost as much to work out as there are running tasks."""
_SLACK = 2.0
"""Pods that are yet to come will take some of the room. This stretches the latest start of all whom they can pass."""


class _Entry(NamedTuple):
    need: Need
    pending: Resources
    run_s: tuple[float, float]
    """The least and the most that its pods are likely to run."""


def outlooks(session: Session) -> list[Outlook]:
    fronts, lengths = defaultdict[Queue, list[tuple[Order, App]]](list), Counter[Queue]()
    for sleepers in session.component(SchedulingQueue).unschedulable.classes.values():
        if (wait := _wait_of(sleepers.head()[1])) and wait.code in _IN_LINE:
            fronts[sleepers.queue] += sleepers.first(SHOWN_PER_QUEUE)
            lengths[sleepers.queue] += len(sleepers.members)
    lines = {
        queue: [app for _, app in heapq.nsmallest(SHOWN_PER_QUEUE, fronts[queue], itemgetter(0))]
        for queue in sorted(fronts, key=lambda queue: queue.path)
    }
    ranges = _Ranges(session, lines)
    return [
        Outlook(queue.path, session.now, lengths[queue], {app.key: ranges.of(app, n) for n, app in enumerate(line, 1)})
        for queue, line in lines.items()
    ]


def _wait_of(app: App) -> Wait | None:
    first = next(iter(app.pending.values()), None)
    return app.row.wait or (first.row.wait if first and first.row else None)


class _Ranges:
    def __init__(self, session: Session, lines: dict[Queue, list[App]]) -> None:
        self.session, self.model = session, session.model
        self._slot_times: dict[object, SlotTimes | None] = {}
        self._entries: dict[App, _Entry] = {}
        for app in islice(filter(None, (app for rank in zip_longest(*lines.values()) for app in rank)), _MOST_FORESEEN):
            if (need := need_of(session, app) or next_pod(session, app)) and could_fit(session, need):
                self._entries[app] = self._entry(need)
        self._by_queue = defaultdict[Queue | None, list[_Entry]](list)
        for app, entry in self._entries.items():
            self._by_queue[app.queue].append(entry)
        self._forecast = Forecast(self.model, session.now) if self._entries else None

    def of(self, app: App, place: int) -> Estimate:
        entry, wait, forecast = self._entries.get(app), _wait_of(app), self._forecast
        if not (entry and wait and forecast and forecast.basis and _foreseeable(self.session, entry.need, wait)):
            return Estimate(place)
        need, line, now = entry.need, self._by_queue[app.queue], self.session.now
        before = line[: next(at for at, each in enumerate(line) if each is entry)]
        rivals = [each for other, each in self._entries.items() if other.queue is not app.queue]
        reservation = self.model.all(Reservation).get(app.key)
        in_force = bool(reservation and reservation.room)
        start_by = reservation.start_by if reservation and in_force and not reservation.yields_to else None
        if any(is_confined(self.session, part) for part in need.parts):
            # Room anywhere says how soon it could start. Only a reservation says when its domains will be free.
            if start_by is None:
                return Estimate(place)
            latest = max(start_by - now, 0)
            soonest = min(self._range(need, [], [], [])[0], latest)
            return Estimate(place, round(now + soonest), ceil(now + latest), tuple(sorted(forecast.basis)))
        # Only its equals in its own queue surely go first. Any other app may.
        surely = [] if in_force else [each for each in before if each.need.requests == need.requests]
        soonest, latest = self._range(need, surely, [] if in_force else before, [] if in_force else rivals)
        if latest == inf:
            return Estimate(place)
        if before or rivals or need.requests[PODS] > 1 or need_of(self.session, app):
            latest *= _SLACK
        if start_by is not None:
            latest = max(soonest, min(latest, max(start_by - now, latest / _SLACK)))
        return Estimate(place, round(now + soonest), ceil(now + max(latest, soonest)), tuple(sorted(forecast.basis)))

    def _entry(self, need: Need) -> _Entry:
        pending: Resources = {}
        for (shape, _, _), batch in self.session.pending.batches(need.app).items():
            add(pending, shape.requests, len(batch.tasks))
        self.session.pending.trim(need.app)
        task = need.parts[0].task
        declared, past = (task.run_time_s or inf, samples(self.model, task)) if task else (inf, ())
        least = min(past, default=0 if declared == inf else LEAST_OF_DECLARED * declared)
        return _Entry(need, pending or need.requests, (min(least, declared), min(max(past, default=inf), declared)))

    def _range(
        self, need: Need, surely: list[_Entry], before: list[_Entry], rivals: list[_Entry]
    ) -> tuple[float, float]:
        """In seconds from now. The later it starts, the more drains close their nodes to it."""
        within = self.session.component(Maintenance).within
        stay_s = max(length_s(self.session, need, part) for part in need.parts)
        soonest, latest = self._span(need, surely, before, rivals, stay_s)
        ends = [each.drain.until - self.session.now for each in within(stay_s) if each.drain.until is not None]
        wait_s = 0.0
        while latest < inf and len(within(latest + stay_s)) > len(within(wait_s + stay_s)):
            wait_s = latest
            latest = max(latest, self._span(need, surely, before, rivals, wait_s + stay_s)[1])
        return min([soonest, *ends]), latest

    def _span(
        self, need: Need, surely: list[_Entry], before: list[_Entry], rivals: list[_Entry], gone_in_s: float
    ) -> tuple[float, float]:
        """On the nodes that no drain closes before its pods have gone."""
        maintenance = self.session.component(Maintenance)
        closing, closed = len(maintenance.within(gone_in_s)), maintenance.closed_within(gone_in_s)
        forecast, queue = self._forecast, need.app.queue
        assert forecast and queue
        soonest = latest = 0.0
        for part in need.by_shape:
            requests = part.shape.requests
            for limit in (None, *(each for each in queue.lineage if each.spec.maximum)):
                if (key := (part.shape, limit, closing)) not in self._slot_times:
                    built = len(self._slot_times)
                    if built >= _MOST_SHAPES or built * len(forecast.tasks) >= _MOST_TASK_VISITS:
                        return 0, inf
                    self._slot_times[key] = (
                        forecast.in_queue(requests, limit)
                        if limit
                        else forecast.on_nodes(
                            requests, hosts(self.session, part) > closed, _contests(self.session, part)
                        )
                    )
                if slot_times := self._slot_times[key]:
                    within = [each for each in rivals if not limit or limit in _lineage(each.need.app)]
                    soonest = max(soonest, _time(slot_times, part.size, requests, surely, 0))
                    latest = max(latest, _time(slot_times, part.size, requests, before + within, 1))
        return soonest, latest


def _contests(session: Session, part: Part) -> dict[int, Contest]:
    if (occupied := session.hooks.occupied(part.shape)) is None:
        return {}
    contests = {}
    for row in np.flatnonzero(hosts(session, part)).tolist():
        footprints = session.hooks.footprints(part.shape, row)
        if slots := [each.slots for each in footprints if each.slots is not None]:
            holders = {task for each in footprints for task in each.holders}
            contests[row] = Contest(min(slots), holders, bool(occupied[row]))
    return contests


def _lineage(app: App) -> tuple[Queue, ...]:
    return app.queue.lineage if app.queue else ()


def _time(slot_times: SlotTimes, size: int, requests: Resources, ahead: list[_Entry], end: int) -> float:
    """When there is room for `size` pods after those ahead, at one end of the range. Room is used in rounds."""
    times = slot_times[end]
    if len(times) < size:
        return inf
    names = [name for name in requests if is_extended(name)] or list(requests)
    taken = max(sum(each.pending.get(name, 0) for each in ahead) / requests[name] for name in names)
    rounds, slot = divmod(ceil(taken) + size - 1, len(times))
    if not rounds:
        return float(times[slot])
    return float(times[max(slot, size - 1)]) + rounds * sum(each.run_s[end] for each in ahead) / len(ahead)


def _foreseeable(session: Session, need: Need, wait: Wait) -> bool:
    if any(each.code not in _FORESEEABLE for each in (wait, *wait.also)):
        return False
    causes = {cause.code for cause in wait.causes}
    lacks_room = (
        not causes or causes & {INSUFFICIENT, RESERVED, DRAINED} or any(_is_shut_out(session, p) for p in need.parts)
    )
    return causes.isdisjoint(_MOVING_CAUSES) and bool(lacks_room)


def _is_shut_out(session: Session, part: Part) -> bool:
    occupied = session.hooks.occupied(part.shape)
    return occupied is not None and bool(occupied[hosts(session, part)].any())
