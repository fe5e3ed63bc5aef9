"""Reserves room for the most deserving gangs and large pods that have waited too long."""

from collections.abc import Iterator
from math import inf

from pgsched.engine import seating
from pgsched.engine.plugin import Vote
from pgsched.engine.plugins.reservations import Reservations
from pgsched.engine.reserving.book import objections
from pgsched.engine.reserving.draining import Draining
from pgsched.engine.reserving.holds import Hold
from pgsched.engine.reserving.needs import Need, could_fit, is_large, need_of
from pgsched.engine.session import Session
from pgsched.engine.waiting.attempts import Attempt
from pgsched.model.apps import App
from pgsched.model.history import Release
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
    now, book = session.now, plugin.book
    for key, row in list(book.rows.items()):
        if key in session.changed_apps and not need_of(session, session.changed_apps[key], row.pod_uid):
            book.end(key)
    wanting = [each for each in session.attempts.values() if _wants_room(each)]
    for attempt in wanting:
        app = attempt.app
        attempt.personal |= app.key in book.rows
        if not book.has_all_it_can(app) and session.priority(app) > book.closed_up_to:
            due = now if session.serve(app, _is_overdue) else app.row.created_at + plugin.after_s
            if (due := max(due, now, book.looked_at + _PAUSE_S)) < book.look_at and _could_starve(session, app):
                book.look_at = due
    if book.hopeless and any(type(entry) is Release for entry in session.logged()):
        book.look_at = min(book.look_at, *book.hopeless.values())
    if book.look_at <= now:
        book.look_at, book.looked_at = inf, now
        _look(session, plugin, list(dict.fromkeys((*(each.app for each in wanting), *session.waitlist.heads()))))
    if book.look_at < inf:
        session.wake_at(book.look_at)


def _wants_room(attempt: Attempt) -> bool:
    if attempt.app.exists and attempt.app.row.admitted_at is None:
        return bool(attempt.wait and attempt.wait.code in (Code.CLUSTER_FULL, Code.QUEUE_MAXIMUM))
    return attempt.wants_room and bool(attempt.app.pending)


def _could_starve(session: Session, app: App) -> bool:
    if app.minimum > 1 or not app.pending:
        return (need := need_of(session, app)) is not None and could_fit(session, need)
    return any(is_large(session, shape) for shape, _, _ in session.backlog.batches(app))


def _is_overdue(session: Session, attempt: Attempt) -> bool:
    """Whether a plugin says outright that room is worth holding for a gang that lacks some."""
    app = attempt.app
    for tier in session.hooks.tiers["job_pipelined"] if app.lacks_room() else ():
        if votes := {each.plugin.job_pipelined(app) for each in tier} - {Vote.ABSTAIN}:
            return votes == {Vote.PERMIT}
    return False


def _look(session: Session, plugin: Reservations, waiting: list[App]) -> None:
    now, model, book = session.now, session.model, plugin.book
    for uid in [uid for uid in model.all(Straggler) if uid not in model.tasks or not model.tasks[uid].stand]:
        session.drop(Straggler, uid)
    book.hopeless = {kind: until for kind, until in book.hopeless.items() if until > now}
    by_queue: dict[Queue | None, list[App]] = {}
    for app in waiting:
        if not book.has_all_it_can(app) and _lacks_room(session, app) and session.priority(app) > book.closed_up_to:
            by_queue.setdefault(app.queue, []).append(app)
    lines = {queue: _due_needs(session, plugin, apps) for queue, apps in by_queue.items()}
    needs = {need.app: need for line in lines.values() if (need := next(line, None))}
    draining, most_hopeless = Draining(session), len(book.hopeless) + _FAILURES_PER_LOOK
    while needs and (target := session.hooks.target_job(list(needs))):
        need = needs.pop(target)
        seniors = [hold for hold in book.holds.values() if hold.need.priority >= need.priority]
        if not _affordable(session, plugin, seniors, need):
            # If smaller needs could pass it, they would keep it from its reservation as they keep it from its room.
            book.closed_up_to = need.priority
            return
        if not (begun := _try(session, plugin, need, draining)) and target.key in book.holds:
            book.end(target.key)  # Its quota is free, but of no use without nodes.
        if begun or len(book.hopeless) >= most_hopeless:
            book.look_at = min(book.look_at, now + _PAUSE_S)  # The next of its kind comes to the front meanwhile.
            if len(book.hopeless) >= most_hopeless:
                return
        if following := next(lines[target.queue], None):
            needs[following.app] = following


def _due_needs(session: Session, plugin: Reservations, waiting: list[App]) -> Iterator[Need]:
    """Of one queue, in its order. Sets the time to look at those that are not due."""
    now, book = session.now, plugin.book
    for app in sorted(waiting, key=session.hooks.job_key):
        row = book.rows.get(app.key)
        if (need := need_of(session, app, row.pod_uid if row else "")) and could_fit(session, need):
            due = now if _is_overdue(session, Attempt(app)) else need.since + plugin.after_s
            if (due := max(due, row.resting_until or 0) if row else due) > now:
                book.look_at = min(book.look_at, max(due, now + 1))
            elif _kind(need) not in book.hopeless:
                yield need


def _kind(need: Need) -> object:
    """Equal for needs that would fare the same."""
    parts = [(part.shape.constraints, part.size) for part in need.parts]
    return need.app.queue, need.priority, need.topology, *parts, *need.requests.items()


def _lacks_room(session: Session, app: App) -> bool:
    if not app.exists:
        return False
    attempt = session.attempts.get(app.key)
    if wait := attempt.wait if attempt else app.row.wait:
        return wait.code in _WORTH_RESERVING
    return bool(app.pending)


def _try(session: Session, plugin: Reservations, need: Need, draining: Draining) -> bool:
    app, book = need.app, plugin.book
    if any(part.task and seating.obstacle(session, part.task) for part in need.parts):
        return False
    if app.row.admitted_at is None and not _awaits_pods_ending(session, need):
        return False
    lower = [key for key, hold in book.holds.items() if hold.need.priority < need.priority]
    rest = [hold for key, hold in book.holds.items() if key not in lower]
    hold = book.plan(need, draining, lower)
    # With nothing in its way and no other reservation to blame, what it waits for is not room.
    if not (hold and (hold.blockers or app.row.admitted_at is None or book.holds)):
        book.hopeless[_kind(need)] = session.now + _AGAIN_S
        return False
    rest.append(hold)
    for key in lower:
        other = book.holds[key]
        if not other.room or (
            other.room.keys().isdisjoint(hold.room) and _affordable(session, plugin, rest, other.need)
        ):
            rest.append(other)
        else:
            book.end(key)
    book.begin(hold)
    return True


def _awaits_pods_ending(session: Session, need: Need) -> bool:
    """For a group that is not admitted. Quota that others have only booked is not worth reserving."""
    used_up = session.hooks.allocatable(need.app, need.requests)
    return objections(session, need.app) <= {Code.CLUSTER_FULL, *([Code.QUEUE_MAXIMUM] if used_up else [])}


def _affordable(session: Session, plugin: Reservations, holds: list[Hold], need: Need) -> bool:
    """Those that keep only quota cost other queues nothing, so they do not count."""
    holds = [hold for hold in holds if hold.room]
    reserved = total_of((need.requests, *(hold.need.requests for hold in holds)))
    within = not holds or dominant_share(reserved, session.model.nodes.total) <= _MOST_RESERVED
    return within and len(holds) < plugin.most
