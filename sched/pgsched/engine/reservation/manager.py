"""The reservations in force: where each keeps its room, and when one moves or lapses."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain, takewhile
from math import inf

import numpy as np
from msgspec.structs import replace

from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.obstacles import app_obstacle
from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import apps
from pgsched.engine.plugin import Vote
from pgsched.engine.reservation.draining import (
    HORIZON_S,
    OVERRUN_S,
    Draining,
    allowed_nodes,
    requests_of,
    rows_of,
    with_switching_cost,
)
from pgsched.engine.reservation.fairness import judge
from pgsched.engine.reservation.future_room import choose_room
from pgsched.engine.reservation.needs import Need, could_fit, length_s, need_of
from pgsched.engine.reservation.placer import other_members
from pgsched.engine.reservation.quota import is_overtaken, reserved_quota
from pgsched.engine.reservation.reserved_room import ReservedNodes, ReservedRoom
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA, ROOM
from pgsched.model.drains import Drain
from pgsched.model.nodes import Mask
from pgsched.model.reservations import Reservation, Straggler
from pgsched.model.resources import Resources, total_of
from pgsched.model.waits import Code, Wait

_READY_PATIENCE_S = 120
"""How long all the room may stand free without its holder starting."""
_QUIET_S = 1
"""How long changes of anything but room and demand, such as a queue's weight, may go unseen by busy cycles."""


class ReservationManager:
    def __init__(self, session: Session, patience_s: float) -> None:
        self.session, self.model, self.patience_s = session, session.model, patience_s
        self.rows = self.model.all(Reservation)
        self.in_force: dict[str, ReservedRoom] = {}
        """By app key, the most senior first."""
        self.look_at = inf
        """When the reserve action should next look for apps to reserve for."""
        self.looked_at = -inf
        self.infeasible: dict[object, float] = {}
        """The kinds of need for which no room was found, each with the time until which none is sought."""
        self.closed_up_to = -inf
        """No more can be afforded for this priority or a lower one, until a reservation ends."""
        self._log: list[int] | None = None
        self._seen = 0
        self._drains: dict[str, Drain] = {}
        self._pending: Resources = {}
        self._review_at = -inf

    def review(self) -> None:
        log = self.model.nodes.touched
        if self._drains != self.model.all(Drain):
            self._drains, self._log = dict(self.model.all(Drain)), None
        touched = set(log[self._seen :]) if log is self._log else None
        self._log, self._seen = log, len(log)
        if touched is None:  # The cluster may have grown.
            self.closed_up_to = -inf
        # Most cycles only see pods bound or running, which moves no room and no share.
        pending, before = dict(self.model.root.pending), self._pending
        self._pending = pending
        is_quiet = touched == set() and pending == before and self.session.now < self._review_at
        if is_quiet and self.rows.keys().isdisjoint(self.session.changed_apps):
            self.session.wake_at(self._review_at)
            return
        draining, self._review_at = Draining(self.session), self.session.now + _QUIET_S
        for row in sorted(self.rows.values(), key=_seniority):
            if not self.session.guard(self._review, row, draining, touched):
                self.end(row.key)
        self._seen = len(log)  # Its own trial placements changed nothing.

    def plan(self, need: Need, draining: Draining, ignoring: Collection[str] = ()) -> ReservedRoom | None:
        """The best room on nodes that no other reservation has or, while its queue may not use that much, quota."""
        plans = (self._plan_on_nodes(each, draining, ignoring) for each in chain([need], other_members(draining, need)))
        reserved = next(filter(None, plans), None)
        if reserved is None or self._within_limits(reserved):
            return reserved
        need = reserved.need
        others = (each for key, each in self.in_force.items() if key != need.app.key and key not in ignoring)
        if any(not each.room and each.need.app.queue is need.app.queue for each in others):
            return None
        quota = reserved_quota(draining, need, self._senior_quota(need)) if is_overtaken(self.session, need) else None
        # One limit can hide another, such as what is kept for a replacement. The next review would then end it.
        return quota if quota and self._within_limits(quota) else None

    def _plan_on_nodes(self, need: Need, draining: Draining, ignoring: Collection[str]) -> ReservedRoom | None:
        preferred, allowed = (self._allowed(need, now_too, ignoring) for now_too in (True, False))
        reserved = _on_nodes(draining, need, preferred, rows_of(preferred))
        if reserved or np.array_equal(preferred, allowed):
            return reserved
        return _on_nodes(draining, need, allowed, rows_of(allowed))

    def has_all_it_can(self, app: App) -> bool:
        """Whether an app has a reservation, other than one of quota that is now free, which may go on to nodes."""
        reserved = self.in_force.get(app.key)
        return bool(reserved and (reserved.room or reserved.blockers))

    def begin(self, reserved: ReservedRoom) -> None:
        app, now = reserved.need.app, self.session.now
        before = self.rows.get(app.key)
        since = before.created_at if before and app.key in self.in_force else now
        self._keep(
            Reservation(app.key, app.row.uid, since, lacking=inf, stalls=before.stalls if before else 0), reserved
        )
        self._log = None
        self.session.wake(app)

    def end(self, key: str) -> None:
        self.session.drop(Reservation, key)
        if reserved := self.in_force.pop(key, None):
            self._reopen(reserved, None)
            self.look_at, self.closed_up_to = self.session.now, -inf
            self.infeasible.clear()

    def _review(self, row: Reservation, draining: Draining, touched: set[int] | None) -> None:
        session, reserved = self.session, self.in_force.get(row.key)
        app = self.model.apps.get(row.key)
        if not (app and app.exists and app.row.uid == row.app_uid and "reserve" in self.model.config.actions):
            self.end(row.key)
            return
        if row.resting_until is not None:  # The reserve action drops it when its app no longer waits.
            return
        fresh = reserved is None or touched is None or app.key in session.changed_apps
        need = need_of(session, app, row.pod_uid) if fresh or reserved is None else reserved.need
        if need is None or (fresh and app_obstacle(session, app)) or spent_for(self.model, app, need.requests):
            self.end(row.key)
            return
        before = reserved
        if not row.room:
            reserved = self._replan_quota(need, reserved, draining) if not fresh or could_fit(session, need) else None
        elif not isinstance(reserved, ReservedNodes) or reserved.overrun_at <= session.now:
            reserved = self._replan(need, row, draining, range(self.model.nodes.size))
        elif fresh or touched is None or self._is_outdated(reserved, draining, touched):
            reserved = self._replan(need, row, draining, touched or ())
        if reserved and not reserved.blockers and (before.blockers if before else not reserved.room):
            row = replace(row, progress_at=session.now)  # The room is free again after others had it.
            self.look_at = self.look_at if reserved.room else session.now
        if reserved is None or not self._within_limits(reserved):
            self.end(row.key)
        elif reserved.lacking >= row.lacking and self._deadline(row, reserved) <= session.now:
            self._stall(row, reserved)
        else:
            self._keep(row, reserved)

    def _is_outdated(self, reserved: ReservedNodes, draining: Draining, touched: set[int]) -> bool:
        if not touched.isdisjoint(reserved.room):
            return True
        nodes, shapes = self.model.nodes, {part.shape for part in reserved.need.parts}
        return any(
            with_switching_cost(next(draining.steps(row, {}, {shape: 1}), (inf,))[0]) < reserved.worst_s
            for row in touched
            if nodes.facts[row]
            for shape in shapes
        )

    def _replan(self, need: Need, row: Reservation, draining: Draining, touched: Iterable[int]) -> ReservedRoom | None:
        row_of = self.model.nodes.row_of
        own = {row_of[name] for name in row.room if name in row_of}
        allowed = self._allowed(need, True)
        for mask, eventually in zip(allowed, self._allowed(need, False), strict=True):
            mask[list(own)] = eventually[list(own)]
        return _on_nodes(draining, need, allowed, sorted(own.union(touched)), own) or self.plan(need, draining)

    def _replan_quota(self, need: Need, reserved: ReservedRoom | None, draining: Draining) -> ReservedRoom | None:
        """While the pods in its way are enough, the queue's others need not be looked at."""
        senior = self._senior_quota(need)
        known = [each.task for each in reserved.blockers] if reserved and reserved.overrun_at > self.session.now else []
        return reserved_quota(draining, need, senior, known) or reserved_quota(draining, need, senior)

    def _allowed(self, need: Need, now_too: bool, ignoring: Iterable[str] = ()) -> list[Mask]:
        masks = allowed_nodes(self.session, need, now_too)
        for key in self.in_force.keys() - {need.app.key, *ignoring}:
            for mask in masks:
                mask[self.in_force[key].rows] = False
        return masks

    def _senior_quota(self, need: Need) -> Resources:
        """What the reservations before it in the same queue will add."""
        before = takewhile(lambda other: other.need.app is not need.app, self.in_force.values())
        seniors = (each for each in before if each.need.priority >= need.priority)
        return total_of(each.quota for each in seniors if each.need.app.queue is need.app.queue)

    def _within_limits(self, reserved: ReservedRoom) -> bool:
        wait = self.session.hooks.allocatable(
            reserved.need.app, total_of((reserved.quota, self._senior_quota(reserved.need)))
        )
        return wait is None

    def _patience_s(self, row: Reservation) -> float:
        return min(self.patience_s * 2.0 ** min(row.stalls, 32), max(HORIZON_S, self.patience_s))

    def _deadline(self, row: Reservation, reserved: ReservedRoom) -> float:
        """Ends that are declared, or that history foretells, are waited for."""
        if reserved.room and not reserved.blockers:
            return row.progress_at + _READY_PATIENCE_S
        foretold = min(reserved.expected_by, row.progress_at + HORIZON_S) + OVERRUN_S
        return max(row.progress_at + self._patience_s(row), foretold)

    def _stall(self, row: Reservation, reserved: ReservedRoom) -> None:
        """It moves once. If that brings no progress either, it lapses, and rests for longer each time."""
        session, now, patience_s = self.session, self.session.now, self._patience_s(row)
        for each in reserved.blockers:
            session.put(Straggler(each.task.uid, now))
        moved = self.plan(reserved.need, Draining(session)) if reserved.blockers and not row.moves else None
        if moved:
            self._keep(
                replace(row, start_by=None, lacking=moved.lacking, progress_at=now, moves=1, stalls=row.stalls + 1),
                moved,
            )
            return
        until = now + (patience_s if reserved.blockers else _READY_PATIENCE_S * 2.0 ** min(row.stalls + 1, 10))
        self.end(row.key)
        session.put(replace(row, room={}, start_by=None, yields_to=(), stalls=row.stalls + 1, resting_until=until))

    def _keep(self, row: Reservation, reserved: ReservedRoom) -> None:
        session, need, names = self.session, reserved.need, self.model.nodes.names
        if reserved.lacking < row.lacking:
            row = replace(row, lacking=reserved.lacking, progress_at=session.now, moves=0)
        if row.start_by is not None:
            # If a change of nodes could put it off, backfill would refill the drained ones again and again.
            reserved.start_by = min(row.start_by, session.now if reserved.start_by is None else reserved.start_by)
        earned, yields_to = judge(self.model, reserved, self._senior_quota(need), row.earned)
        row = replace(
            row,
            priority=need.priority,
            pod_uid=need.pod_uid,
            room={names[at]: requests_of(kept) for at, kept in reserved.room.items()},
            start_by=reserved.start_by,
            earned=earned,
            yields_to=yields_to,
        )
        if old := self.in_force.get(row.key):
            stored = self.rows[row.key]
            self._reopen(old, reserved if (stored.yields_to, stored.priority) == (yields_to, need.priority) else None)
        if row != self.rows.get(row.key):
            session.put(row)
        self.in_force[row.key] = reserved
        self.in_force = dict(sorted(self.in_force.items(), key=lambda item: _seniority(self.rows[item[0]])))
        due = max(min(self._deadline(row, reserved), reserved.overrun_at), session.now + 1)
        self._review_at = min(self._review_at, due)
        session.wake_at(due)
        ready = reserved.room and not reserved.blockers and need.app.row.admitted_at is None
        if ready and objections(session, need.app) <= {Code.CLUSTER_FULL}:
            # Groups admitted while it waited are kept out of its room, yet they count against admitting it.
            apps.admit(session, need.app)

    def _reopen(self, old: ReservedRoom, new: ReservedRoom | None) -> None:
        """Those whom a reservation kept out wait as if for a pod to leave, so that its progress wakes none of them."""
        for row in old.opened_in(new):
            self.model.signal((ROOM, row))
        if new is None or new.quota != old.quota or (new.start_by or 0) > (old.start_by or 0):
            for queue in old.queue.lineage if old.queue else ():
                self.model.signal((QUOTA, queue.path))


def objections(session: Session, app: App) -> set[Code]:
    """What keeps a group from being admitted."""
    votes = (call(app) for call in session.hooks.all["job_enqueueable"])
    against = (vote for vote in votes if isinstance(vote, Wait) or vote == Vote.REJECT)
    return {vote.code if isinstance(vote, Wait) else Code.PLUGIN_REFUSED for vote in against}


def _on_nodes(
    draining: Draining, need: Need, allowed: list[Mask], rows: list[int], own: Collection[int] = ()
) -> ReservedNodes | None:
    if draining.model.all(Drain):
        return _before_drains(draining, need, allowed, rows, own)
    room = choose_room(draining, need, allowed, rows, own)
    return ReservedNodes(draining, need, room, draining.spare(need, allowed, rows, room, own)) if room else None


def _before_drains(
    draining: Draining, need: Need, allowed: list[Mask], rows: list[int], own: Collection[int]
) -> ReservedNodes | None:
    """On nodes where its pods would end in time, if they started once all the room was free."""
    session, maintenance = draining.session, draining.session.component(Maintenance)
    lengths = [length_s(session, need, part) for part in need.parts]

    def open_after(wait_s: float) -> list[Mask]:
        return [mask > maintenance.closed_within(wait_s + each) for mask, each in zip(allowed, lengths, strict=True)]

    masks = open_after(0)
    while room := choose_room(draining, need, masks, rows, own):
        wait_s = max(next(draining.steps(row, {}, kept))[0] for row, kept in room.items())
        starts = (
            maintenance.first_start(row for row, kept in room.items() if part.shape in kept) - each
            for part, each in zip(need.parts, lengths, strict=True)
            if each < inf
        )
        last_start = min(starts, default=inf)
        tried, masks = masks, [mask & later for mask, later in zip(masks, open_after(wait_s), strict=True)]
        if session.now + wait_s <= last_start or np.array_equal(tried, masks):
            reserved = ReservedNodes(draining, need, room, draining.spare(need, masks, rows, room, own))
            reserved.overrun_at = min(reserved.overrun_at, last_start + 1)
            return reserved
    return None


def _seniority(row: Reservation) -> tuple[int, float, str]:
    return -row.priority, row.created_at, row.key
