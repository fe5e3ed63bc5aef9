"""Reserves room for the most deserving gangs and large pods that have waited too long."""

from collections.abc import Iterator
from math import inf

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Vote
from pgsched.engine.plugins.reservations import Reservations
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.reservation.draining import Draining
from pgsched.engine.reservation.manager import objections
from pgsched.engine.reservation.needs import Need, could_fit, is_gang, is_large, length_s, need_of
from pgsched.engine.reservation.reserved_room import ReservedRoom
from pgsched.model.apps import App
from pgsched.model.drains import Drain
from pgsched.model.queues import Queue
from pgsched.model.reservations import Straggler
from pgsched.model.resources import dominant_share, total_of
from pgsched.model.waits import LACK_OF_ROOM, Code

_PAUSE_S = 5
"""Between looks at all the waiting apps, unless a reservation has ended."""
_AGAIN_S = 60
_FAILURES_PER_LOOK = 4
_MOST_RESERVED = 0.25
"""The part of the cluster beyond which no further reservation is made. The first may be of any size."""
_WORTH_RESERVING = LACK_OF_ROOM | {Code.QUEUE_MAXIMUM, Code.USER_LIMIT}
"""A limit may be filled by the very pods that are in the way."""


def run(session: Session) -> None:
    plugin = session.hooks.plugins.get("reservations")
    if isinstance(plugin, Reservations):
        session.guard(_reserve, session, plugin)
        session.guard(session.hooks.notify, "reserved_nodes")


def _reserve(session: Session, plugin: Reservations) -> None:
    now, manager = session.now, plugin.manager
    for key, row in list(manager.rows.items()):
        if key in session.changed_apps and not need_of(session, session.changed_apps[key], row.pod_uid):
            manager.end(key)
    wanting = [each for each in session.attempts.values() if _wants_room(each)]
    for attempt in wanting:
        app = attempt.app
        attempt.personal |= app.key in manager.rows
        if not manager.has_all_it_can(app) and session.priority(app) > manager.closed_up_to:
            due = now if session.serve(app, _is_overdue) else app.row.created_at + plugin.after_s
            if (due := max(due, now, manager.looked_at + _PAUSE_S)) < manager.look_at and _could_starve(session, app):
                manager.look_at = due
    if manager.infeasible and session.releases():
        manager.look_at = min(manager.look_at, *manager.infeasible.values())
    if manager.look_at <= now:
        manager.look_at, manager.looked_at = inf, now
        _look(session, plugin, list(dict.fromkeys((*(each.app for each in wanting), *_heads(session)))))
    if manager.look_at < inf:
        session.wake_at(manager.look_at)


def _heads(session: Session) -> Iterator[App]:
    """The first of each sleeping class, and its first that could end before a drain."""
    windows = session.component(Maintenance).windows
    for sleepers in session.component(SchedulingQueue).unschedulable.classes.values():
        yield sleepers.head()[1]
        if windows and (shorter := sleepers.first_within(windows[-1].start_by - session.now)):
            yield shorter[1]


def _wants_room(attempt: Attempt) -> bool:
    if attempt.app.exists and attempt.app.row.admitted_at is None:
        return bool(attempt.wait and attempt.wait.code in (Code.CLUSTER_FULL, Code.QUEUE_MAXIMUM))
    return attempt.wants_room and bool(attempt.app.pending)


def _could_starve(session: Session, app: App) -> bool:
    if is_gang(app) or not app.pending:
        return (need := need_of(session, app)) is not None and could_fit(session, need)
    return any(is_large(session, shape) for shape, _, _ in session.pending.batches(app))


def _is_overdue(session: Session, attempt: Attempt) -> bool:
    """Whether a plugin says outright that room is worth holding for a gang that lacks some."""
    app = attempt.app
    for tier in session.hooks.tiers["job_pipelined"] if app.lacks_room() else ():
        if votes := {each.plugin.job_pipelined(app) for each in tier} - {Vote.ABSTAIN}:
            return votes == {Vote.PERMIT}
    return False


def _look(session: Session, plugin: Reservations, waiting: list[App]) -> None:
    now, model, manager = session.now, session.model, plugin.manager
    for uid in [uid for uid in model.all(Straggler) if uid not in model.tasks or not model.tasks[uid].node_usage]:
        session.drop(Straggler, uid)
    manager.infeasible = {kind: until for kind, until in manager.infeasible.items() if until > now}
    by_queue: dict[Queue | None, list[App]] = {}
    for app in waiting:
        if (
            not manager.has_all_it_can(app)
            and _lacks_room(session, app)
            and session.priority(app) > manager.closed_up_to
        ):
            by_queue.setdefault(app.queue, []).append(app)
    lines = {queue: _due_needs(session, plugin, apps) for queue, apps in by_queue.items()}
    needs = {need.app: need for line in lines.values() if (need := next(line, None))}
    draining, most_infeasible = Draining(session), len(manager.infeasible) + _FAILURES_PER_LOOK
    while needs and (target := session.hooks.target_job(list(needs))):
        need = needs.pop(target)
        seniors = [reserved for reserved in manager.in_force.values() if reserved.need.priority >= need.priority]
        if not _affordable(session, plugin, seniors, need):
            # If smaller needs could pass it, they would keep it from its reservation as they keep it from its room.
            manager.closed_up_to = need.priority
            return
        if not (begun := _try(session, plugin, need, draining)) and target.key in manager.in_force:
            manager.end(target.key)  # Its quota is free, but of no use without nodes.
        if begun or len(manager.infeasible) >= most_infeasible:
            manager.look_at = min(manager.look_at, now + _PAUSE_S)  # The next of its kind comes to the front meanwhile.
            if len(manager.infeasible) >= most_infeasible:
                return
        if following := next(lines[target.queue], None):
            needs[following.app] = following


def _due_needs(session: Session, plugin: Reservations, waiting: list[App]) -> Iterator[Need]:
    """Of one queue, in its order. Sets the time to look at those that are not due."""
    now, manager = session.now, plugin.manager
    for app in sorted(waiting, key=session.hooks.job_key):
        row = manager.rows.get(app.key)
        if (need := need_of(session, app, row.pod_uid if row else "")) and could_fit(session, need):
            if spent_for(session.model, app, need.requests):
                continue
            due = now if _is_overdue(session, Attempt(app)) else need.since + plugin.after_s
            if (due := max(due, row.resting_until or 0) if row else due) > now:
                manager.look_at = min(manager.look_at, max(due, now + 1))
            elif _kind(session, need) not in manager.infeasible:
                yield need


def _kind(session: Session, need: Need) -> object:
    """Equal for needs that would fare the same."""
    parts = [(part.shape.constraints, part.size, part.topology) for part in need.parts]
    drains = tuple(session.model.all(Drain).values())
    lengths = tuple(length_s(session, need, part) for part in need.parts) if drains else ()
    return need.app.queue, need.priority, drains, lengths, *parts, *need.requests.items()


def _lacks_room(session: Session, app: App) -> bool:
    if not app.exists:
        return False
    attempt = session.attempts.get(app.key)
    if wait := attempt.wait if attempt else app.row.wait:
        return wait.code in _WORTH_RESERVING
    return bool(app.pending)


def _try(session: Session, plugin: Reservations, need: Need, draining: Draining) -> bool:
    app, manager = need.app, plugin.manager
    if any(part.task and task_obstacle(session, part.task) for part in need.parts):
        return False
    if app.row.admitted_at is None and not _awaits_pods_ending(session, need):
        return False
    lower = [key for key, reserved in manager.in_force.items() if _outranks(need, reserved.need)]
    rest = [reserved for key, reserved in manager.in_force.items() if key not in lower]
    reserved = manager.plan(need, draining, lower)
    # With nothing in its way and no other reservation to blame, what it waits for is not room.
    if not (reserved and (reserved.blockers or app.row.admitted_at is None or manager.in_force)):
        manager.infeasible[_kind(session, need)] = session.now + _AGAIN_S
        return False
    rest.append(reserved)
    for key in lower:
        other = manager.in_force[key]
        if not other.room or (
            other.room.keys().isdisjoint(reserved.room) and _affordable(session, plugin, rest, other.need)
        ):
            rest.append(other)
        else:
            manager.end(key)
    manager.begin(reserved)
    return True


def _outranks(need: Need, other: Need) -> bool:
    is_behind = need.app.queue is other.app.queue and need.app.row.top < other.app.row.top
    return other.priority < need.priority and not is_behind


def _awaits_pods_ending(session: Session, need: Need) -> bool:
    """For a group that is not admitted. Quota that others have only booked is not worth reserving."""
    used_up = session.hooks.allocatable(need.app, need.requests)
    return objections(session, need.app) <= {Code.CLUSTER_FULL, *([Code.QUEUE_MAXIMUM] if used_up else [])}


def _affordable(session: Session, plugin: Reservations, in_force: list[ReservedRoom], need: Need) -> bool:
    """Those that keep only quota cost other queues nothing, so they do not count."""
    in_force = [reserved for reserved in in_force if reserved.room]
    reserved = total_of((need.requests, *(reserved.need.requests for reserved in in_force)))
    within = not in_force or dominant_share(reserved, session.model.nodes.total) <= _MOST_RESERVED
    return within and len(in_force) < plugin.most
