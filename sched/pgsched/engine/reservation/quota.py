"""Keeps quota for a need that the smaller pods of its own queue would otherwise use up again and again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf

from pgsched.engine.framework.session import Session
from pgsched.engine.reservation.draining import Departure, Draining
from pgsched.engine.reservation.needs import Need
from pgsched.engine.reservation.reserved_room import ReservedRoom
from pgsched.engine.reservation.run_times import started_at
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, less, total_of
from pgsched.model.tasks import HAS_ROOM, Task
from pgsched.model.waits import Code, Wait

_LIMITS = (Code.QUEUE_MAXIMUM, Code.USER_LIMIT)


def shares_limit(session: Session, limit: Wait, app: App) -> bool:
    """Whether an app's pods count against a limit on resources that a need has met."""
    return bool(limit.shortages) and session.limits.counts_against(limit, app)


def is_overtaken(session: Session, need: Need) -> bool:
    """Whether a pod that should have come after it has some of the quota. Otherwise it only awaits its turn."""
    wait = session.hooks.allocatable(need.app, need.requests)
    return any(
        task.pod.created_at > need.since or (task.priority < need.priority and started_at(task, inf) > need.since)
        for limit in ((wait, *wait.also) if wait else ())
        if limit.code in _LIMITS
        for task in _tasks_under(session.model.queues[limit.subject])
        if task.status in HAS_ROOM and shares_limit(session, limit, task.app)
    )


def reserved_quota(
    draining: Draining, need: Need, senior: Resources, among: Iterable[Task] | None = None
) -> ReservedRoom | None:
    """It waits for the pods, of these or of all, that will free enough of each limit soonest. None if none would."""
    wait = draining.session.hooks.allocatable(need.app, total_of((need.requests, senior)))
    limits = (wait, *wait.also) if wait else ()
    if any(each.code not in _LIMITS or each.asks_too_much for each in limits):
        return None
    blockers: dict[Task, Departure] = {}
    short: Resources = {}
    for limit in limits:
        excess = {each.resource: each.used + each.asked - each.limit for each in limit.shortages}
        short |= {name: max(amount, short.get(name, 0)) for name, amount in excess.items()}
        tasks = _tasks_under(draining.model.queues[limit.subject]) if among is None else among
        users = (task for task in tasks if task.status in HAS_ROOM and shares_limit(draining.session, limit, task.app))
        departures = filter(None, (draining.departure(task) for task in users if task.node_usage))
        for each in sorted(departures, key=lambda each: (each.task not in blockers, each.in_s, each.task.uid)):
            if not excess.keys().isdisjoint(each.task.shape.requests):
                blockers[each.task], excess = each, less(excess, each.task.shape.requests)
        if excess or not limit.shortages:
            return None
    reserved = ReservedRoom(
        draining, need, list(blockers.values()), {name: short[name] for name in short if name in need.requests}
    )
    reserved.quota = less(need.requests, total_of(task.shape.requests for task in blockers))
    return reserved


def _tasks_under(queue: Queue) -> Iterator[Task]:
    for app in queue.apps.values():
        if app.allocated:
            yield from app.tasks.values()
    for child in queue.children.values():
        yield from _tasks_under(child)
