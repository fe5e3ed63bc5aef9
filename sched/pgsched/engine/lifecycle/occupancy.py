"""Keeps a bound pod's allocation true to the cluster: when it began, each size that it had, and when it ended."""

from __future__ import annotations

from msgspec.structs import replace

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.eviction import call_off, confirm
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import app_id
from pgsched.engine.queue_tree.assignment import assign_queue
from pgsched.model.decisions import Allocation, AppRow, Choice, Promise
from pgsched.model.history import Arrival, Release, Resize
from pgsched.model.pods import LateNews, Pod
from pgsched.model.states import AppState
from pgsched.model.tasks import Task

_PROMPT_S = 2
"""The cluster's times are cut to whole seconds, so they are better than ours only for news that is older than this."""


def follow(session: Session, task: Task) -> None:
    """For a live pod that is bound."""
    pod, app, news = task.pod, task.app.row, _take_news(session, task.uid)
    held = _bound(session, task, pod, app)
    if held.requests != pod.requests or held.app != app.id or held.queue != app.queue:
        at = _resized_at(session, pod, news) or session.now
        held = replace(_resized(session, held, pod, at), app=app.id, queue=app.queue)
    if pod.evicted:
        held = confirm(session, task, held, pod)
    if held is not task.allocation:
        session.put(held)


def end(session: Session, task: Task, reason: str = "") -> None:
    """For a task whose pod has ended or gone. Without a `reason`, the pod gives it."""
    news = _take_news(session, task.uid)
    pod = session.model.with_extras(news.last) if news and news.last else getattr(task, "pod", None)
    app = task.row and session.model.all(AppRow).get(task.row.app)
    held = _bound(session, task, pod, app) if pod and pod.node and app else task.allocation
    if held is None:
        return
    ended_at, estimated = _ended_at(session, held, pod, news)
    if pod and (at := _resized_at(session, pod, news)) and at < (ended_at or session.now):
        held = _resized(session, held, pod, at) if held.requests != pod.requests else held
    if held.evicted_at and pod and pod.ended and not pod.deleted_before_end:
        held = call_off(session, held, pod.ref, "it ended before the eviction reached it")
    elif pod and pod.evicted:
        held = confirm(session, task, held, pod)
    if held is not task.allocation:
        session.put(held)
    release(session, task, "evicted" if held.evicted_at else reason or _outcome(pod), ended_at, estimated)


def record_missed(session: Session, news: LateNews) -> Release | None:
    """For a pod that came, ran and ended without a task: the database has lost it, or another scheduler placed it."""
    pod = news.last
    if not (pod and pod.member):
        return None
    app = session.model.all(AppRow).get(pod.app)
    if app is None:
        member = pod.member
        app = AppRow(
            pod.app, pod.key, pod.namespace, app_id(pod.app), member.dialect, AppState.NEW, pod.created_at,
            asked_queue=member.queue, user=member.user, user_groups=member.user_groups, needs_group=member.needs_group,
        )  # fmt: skip
        app = replace(app, queue=assign_queue(session, app, recovering=True))
    held = _adopted(session, pod, app)
    session.log(Arrival(pod))
    session.log(entry := Release(held, _outcome(pod), *_ended_at(session, held, pod, news)))
    return entry


def _take_news(session: Session, uid: str) -> LateNews | None:
    if news := session.model.all(LateNews).get(uid):
        session.drop(LateNews, uid)
    return news


def _outcome(pod: Pod | None) -> str:
    if pod is None or not pod.ended:
        return "deleted"
    return "deleted" if pod.phase == "Failed" and pod.deleted_before_end else pod.phase.lower()


def _bound(session: Session, task: Task, pod: Pod, app: AppRow) -> Allocation:
    """Its allocation on the node where the pod is. The caller stores it."""
    if task.allocation and task.allocation.node != pod.node:
        release(session, task, "superseded")
    held = task.allocation
    if held is None:
        return _adopted(session, pod, app)
    if held.bound_at is not None:
        return held
    at = pod.started_at if pod.started_at and pod.started_at < session.now - _PROMPT_S else session.now
    return replace(held, bound_at=max(held.decided_at, at), held_until=None, after=())


def _adopted(session: Session, pod: Pod, app: AppRow) -> Allocation:
    since, stamp = min(pod.started_at or session.now, session.now), session.stamp
    return Allocation(
        pod.key, pod.namespace, pod.name, app.id, app.queue, pod.node, pod.requests, since, stamp.cycle_id, stamp.epoch,
        Choice("adopted"), app.user, session.model.config.version, bound_at=since,
        promise=Promise(cards=pod.cards) if pod.cards else None,
    )  # fmt: skip


def _resized_at(session: Session, pod: Pod, news: LateNews | None) -> float | None:
    """The time of a resize that was asked for while nobody watched. Otherwise it counts from when it is seen."""
    if news and news.seen_at is not None and pod.resized_at and pod.resized_at + 1 > news.seen_at:
        return min(max(pod.resized_at, news.seen_at), session.now)
    return None


def _resized(session: Session, held: Allocation, pod: Pod, at: float) -> Allocation:
    if held.sized_at is None or at <= held.sized_at:
        return replace(held, requests=pod.requests)
    session.log(Resize(held, at))
    return replace(held, requests=pod.requests, resized_at=at)


def _ended_at(session: Session, held: Allocation, pod: Pod | None, news: LateNews | None) -> tuple[float | None, bool]:
    """None for now, and whether it is an estimate."""
    if held.bound_at is None:
        return None, False
    seen_at = news.seen_at if news else None
    # A node whose pods end before they are bound has a wrong clock.
    at = pod.ended_at if pod and pod.ended_at and pod.ended_at + _PROMPT_S > held.bound_at else None
    if at is None and seen_at is not None and news and (last := news.last) and not last.ended:
        at = last.gone_by if last.gone_by and last.gone_by + 1 > seen_at else None
    earliest = held.resized_at or held.bound_at
    if at is not None:
        return (min(max(at, earliest), session.now) if at < session.now - _PROMPT_S else None), False
    return (None, False) if seen_at is None else (min(max(seen_at, earliest), session.now), True)
