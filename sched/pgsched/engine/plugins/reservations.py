"""Keeps reserved room from the pods that would delay its holder, and keeps each reservation worth its cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from pgsched.engine.lifecycle import apps
from pgsched.engine.plugin import Plugin, Ruling, SortKey, Vote
from pgsched.engine.reserving.draining import HORIZON_S, OVERRUN_S, RESERVED, Draining, allowed_nodes, grudging, rows_of
from pgsched.engine.reserving.holds import Hold, Siblings
from pgsched.engine.reserving.needs import Need, need_of
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA
from pgsched.model.nodes import Mask, Scores
from pgsched.model.reservations import Reservation, Straggler
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.states import TaskState
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.session import Session

_READY_PATIENCE_S = 120
"""How long all the room may stand free without its holder starting."""
_LAST_RESORT = -1e6


class Reservations(Plugin):
    """The reserve action makes reservations. Without it there are none."""

    ALWAYS = True
    ARGUMENTS = {"afterSeconds": float, "patienceSeconds": float, "maxReservations": int}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.after_s: float = max(arguments.get("afterSeconds", 60), 0)
        self.patience_s: float = max(arguments.get("patienceSeconds", 3600), 1)
        self.most: int = arguments.get("maxReservations", 3)
        self.rows = self.model.all(Reservation)
        self.holds: dict[str, Hold] = {}
        """By app key, the most senior first."""
        self.look_at = inf
        """When the reserve action should next look for apps to reserve for."""
        self.looked_at = -inf
        self.hopeless: dict[object, float] = {}
        """The kinds of need for which no room was found, each with the time until which none is sought."""
        self.closed_up_to = -inf
        """No more can be afforded for this priority or a lower one, until a reservation ends."""
        self._log: list[int] | None = None
        self._seen = 0

    def open(self) -> None:
        """Before anything is placed, so that room which has just been freed can still be reserved."""
        if not self.rows:
            return
        log = self.model.nodes.touched
        touched = set(log[self._seen :]) if log is self._log else None
        self._log, self._seen = log, len(log)
        if touched is None:  # The cluster may have grown.
            self.closed_up_to = -inf
        draining = Draining(self.session)
        for row in sorted(self.rows.values(), key=_seniority):
            if not self.session.guard(self._review, row, draining, touched):
                self.end(row.key)

    def target_job(self, apps: Sequence[App]) -> App | None:
        """Given each queue's first: by priority, then those of queues below their shares, then the oldest."""

        def desert(app: App) -> SortKey:
            assert app.queue
            levels = app.queue.lineage[:-1]
            has_share = any(Siblings(self.model, each).reached(each.allocated, each.pending) for each in levels)
            return -self.session.priority(app), -app.queue.spec.priority, has_share, app.row.created_at, app.key

        return min(apps, key=desert, default=None)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        if not self.holds:
            return ()
        rulings = []
        for key, hold, binding in self._facing(task):
            if binding:
                excluded, topics = np.zeros(self.model.nodes.size, np.bool_), [(Reservation, key)]
                if limit := self._quota_taken(hold, task):
                    excluded[:] = True
                    rulings.append(Ruling(RESERVED, excluded, key, (*topics, (QUOTA, limit.subject)), personal=False))
                else:
                    excluded[hold.delayed_on(task.shape.requests)] = True
                    rulings.append(Ruling(RESERVED, excluded, key, (*topics,), personal=False))
        return rulings

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """A pod that may take reserved room does so only if it can go nowhere else."""
        scores = None
        for _, hold, binding in self._facing(task) if self.holds else ():
            if not binding:
                scores = np.zeros(len(feasible)) if scores is None else scores
                scores[hold.delayed_on(task.shape.requests)] = _LAST_RESORT
        return scores

    def plan(self, need: Need, draining: Draining, ignoring: Iterable[str] = ()) -> Hold | None:
        """The best room for a need on any node that no other reservation has, if its queue may use that much."""
        for now_too in (True, False):
            allowed = self._allowed(need, now_too, ignoring)
            if room := draining.choose(need, allowed, rows_of(allowed)):
                hold = Hold(draining, need, room)
                return hold if self._within_limits(hold) else None
        return None

    def begin(self, hold: Hold) -> None:
        app, now = hold.need.app, self.session.now
        before = self.rows.get(app.key)
        row = Reservation(app.key, app.row.uid, now, lacking=inf, stalls=before.stalls if before else 0)
        self._keep(row, hold)
        self._log = None
        self.session.wake(app)

    def end(self, key: str) -> None:
        self.session.drop(Reservation, key)
        if self.holds.pop(key, None):
            self.look_at, self.closed_up_to = self.session.now, -inf
            self.hopeless.clear()

    def _facing(self, task: Task) -> Iterator[tuple[str, Hold, bool]]:
        """The reservations that a task could delay, and whether each keeps it out."""
        app, senior = task.app, False
        # A gang that has begun must be completed, and a daemon has only one node to go to.
        excused = task.pod.daemon or _has_begun(app)
        for key, hold in self.holds.items():
            need = hold.need
            if need.app is app and (not need.pod_uid or task.shape is need.parts[0].shape):
                senior = True
            elif not hold.ends_in_time(task):
                yields_to = self.rows[key].yields_to
                owed = yields_to and app.queue and any(queue.path in yields_to for queue in app.queue.lineage)
                yield key, hold, not (senior or excused or owed or task.priority > need.priority)

    def _quota_taken(self, hold: Hold, task: Task) -> Wait | None:
        """The room would be of no use if the holder's queue had meanwhile filled its maximum elsewhere."""
        app, holder = task.app, hold.need.app
        assert app.queue and holder.queue
        if not any(queue.spec.maximum or queue.spec.limits for queue in holder.queue.lineage):
            return None
        asked = {name: amount + hold.quota.get(name, 0) for name, amount in task.shape.requests.items()}
        wait = self.session.hooks.allocatable(holder, asked)
        for each in (wait, *wait.also) if wait else ():
            shared = any(queue.path == each.subject for queue in app.queue.lineage)
            if shared and (each.code is Code.QUEUE_MAXIMUM or app.row.user == holder.row.user) and each.shortages:
                return each
        return None

    def _review(self, row: Reservation, draining: Draining, touched: set[int] | None) -> None:
        session, hold = self.session, self.holds.get(row.key)
        app = self.model.apps.get(row.key)
        if not (app and app.exists and app.row.uid == row.app_uid and "reserve" in self.model.config.actions):
            self.end(row.key)
            return
        if row.resting_until is not None:  # The reserve action drops it when its app no longer waits.
            return
        fresh = hold is None or touched is None or app.key in session.changed_apps
        need = need_of(session, app, row.pod_uid) if fresh or hold is None else hold.need
        if need is None or (fresh and apps.obstacle(session, app)):
            self.end(row.key)
            return
        if hold is None or hold.overrun_at <= session.now:
            hold = self._replan(need, row, draining, range(self.model.nodes.size))
        elif fresh or touched is None or self._is_outdated(hold, draining, touched):
            hold = self._replan(need, row, draining, touched or ())
        if hold and not hold.blockers and row.key in self.holds and self.holds[row.key].blockers:
            row = replace(row, progress_at=session.now)  # The room is free again after others had it.
        if hold is None or not self._within_limits(hold):
            self.end(row.key)
        elif hold.lacking >= row.lacking and self._deadline(row, hold) <= session.now:
            self._stall(row, hold)
        else:
            self._keep(row, hold)

    def _is_outdated(self, hold: Hold, draining: Draining, touched: set[int]) -> bool:
        if not touched.isdisjoint(hold.room):
            return True
        nodes = self.model.nodes
        return any(
            grudging(next(draining.steps(row, {}, part.shape.requests), (inf,))[0]) < hold.worst_s
            for row in touched
            if nodes.facts[row]
            for part in hold.need.parts
        )

    def _replan(self, need: Need, row: Reservation, draining: Draining, touched: Iterable[int]) -> Hold | None:
        row_of = self.model.nodes.row_of
        own = {row_of[name] for name in row.room if name in row_of}
        allowed = self._allowed(need, True)
        for mask, eventually in zip(allowed, self._allowed(need, False), strict=True):
            mask[list(own)] = eventually[list(own)]
        room = draining.choose(need, allowed, sorted(own.union(touched)), own)
        return Hold(draining, need, room) if room else self.plan(need, draining)

    def _allowed(self, need: Need, now_too: bool, ignoring: Iterable[str] = ()) -> list[Mask]:
        masks = allowed_nodes(self.session, need, now_too)
        for key in self.holds.keys() - {need.app.key, *ignoring}:
            for mask in masks:
                mask[self.holds[key].rows] = False
        return masks

    def _senior_quota(self, hold: Hold) -> Resources:
        """What the reservations before it in the same queue will add."""
        more: Resources = {}
        for other in self.holds.values():
            if other.need.app is hold.need.app:
                break
            if other.need.app.queue is hold.need.app.queue and other.need.priority >= hold.need.priority:
                add(more, other.quota)
        return more

    def _within_limits(self, hold: Hold) -> bool:
        wait = self.session.hooks.allocatable(hold.need.app, total_of((hold.quota, self._senior_quota(hold))))
        return wait is None

    def _patience_s(self, row: Reservation) -> float:
        return min(self.patience_s * 2.0 ** min(row.stalls, 32), max(HORIZON_S, self.patience_s))

    def _deadline(self, row: Reservation, hold: Hold) -> float:
        """Ends that are declared, or that history foretells, are waited for."""
        if not hold.blockers:
            return row.progress_at + _READY_PATIENCE_S
        foretold = min(hold.expected_by, row.progress_at + HORIZON_S) + OVERRUN_S
        return max(row.progress_at + self._patience_s(row), foretold)

    def _stall(self, row: Reservation, hold: Hold) -> None:
        """It moves once. If that brings no progress either, it lapses, and rests for longer each time."""
        session, now, patience_s = self.session, self.session.now, self._patience_s(row)
        for each in hold.blockers:
            session.put(Straggler(each.task.uid, now))
        moved = self.plan(hold.need, Draining(session)) if hold.blockers and not row.moves else None
        if moved:
            self._keep(
                replace(row, start_by=None, lacking=moved.lacking, progress_at=now, moves=1, stalls=row.stalls + 1),
                moved,
            )
            return
        until = now + (patience_s if hold.blockers else _READY_PATIENCE_S * 2.0 ** min(row.stalls + 1, 10))
        self.end(row.key)
        session.put(replace(row, room={}, start_by=None, yields_to=(), stalls=row.stalls + 1, resting_until=until))

    def _keep(self, row: Reservation, hold: Hold) -> None:
        session, need, names = self.session, hold.need, self.model.nodes.names
        if hold.lacking < row.lacking:
            row = replace(row, lacking=hold.lacking, progress_at=session.now, moves=0)
        if row.start_by is not None:
            # If a change of nodes could put it off, backfill would refill the drained ones again and again.
            hold.start_by = min(row.start_by, session.now if hold.start_by is None else hold.start_by)
        earned, yields_to = hold.judge(self._senior_quota(hold), row.earned)
        row = replace(
            row, priority=need.priority, pod_uid=need.pod_uid, room={names[at]: kept for at, kept in hold.room.items()},
            start_by=hold.start_by, earned=earned, yields_to=yields_to,
        )  # fmt: skip
        if row != self.rows.get(row.key):
            session.put(row)
        self.holds[row.key] = hold
        self.holds = dict(sorted(self.holds.items(), key=lambda item: _seniority(self.rows[item[0]])))
        session.wake_at(max(min(self._deadline(row, hold), hold.overrun_at), session.now + 1))
        if not hold.blockers and need.app.row.admitted_at is None and lacks_only_room(session, need.app):
            # Groups admitted while it waited are kept out of its room, yet they count against admitting it.
            apps.admit(session, need.app)


def lacks_only_room(session: Session, app: App) -> bool:
    """Whether nothing but the cluster's size keeps a group from being admitted."""
    votes = [call(app) for call in session.hooks.all["job_enqueueable"]]
    return all(vote.code is Code.CLUSTER_FULL if isinstance(vote, Wait) else vote != Vote.REJECT for vote in votes)


def _has_begun(app: App) -> bool:
    """Whether a gang that lacks members has others with room. Those of a try that may yet be undone do not count."""
    if app.row.started_at is None or not app.lacks_room():
        return False
    return any(task.stand and task.row and task.row.state is not TaskState.SCHEDULING for task in app.tasks.values())


def _seniority(row: Reservation) -> tuple[int, float, str]:
    return -row.priority, row.created_at, row.key


PLUGIN = Reservations
