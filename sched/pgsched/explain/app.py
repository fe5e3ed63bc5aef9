"""Why an app waits, runs where it does, or ended."""

from collections import Counter
from datetime import datetime

from pgsched.explain import asked_queue, backoff, controls, decisions, owner, present, waiting
from pgsched.explain.explanation import Explanation
from pgsched.explain.outlook import kept_room
from pgsched.explain.words import amounts, between, count, listed, moment
from pgsched.model.queue_specs import ANONYMOUS
from pgsched.model.resources import total_of
from pgsched.model.viewers import OTHER_TENANTS
from pgsched.model.waits import Code, Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import app_waits, apps
from pgsched.store.reads.apps import App, AppPod
from pgsched.store.reads.pods import Eviction

MOST_PODS = 5000
"""How many of an app's pods are looked at."""
_SHOWN = 3
_VERBS = {"Completed": "succeeded", "Failed": "failed", "Cancelled": "was cancelled", "Killed": "was killed"}


def tell(connection: Connection, app: App, now: datetime) -> Explanation:
    since = apps.began_after(connection, app)
    members = apps.pods(connection, app, since, MOST_PODS)
    where = f" in queue {app.queue}" if app.queue else ""
    whose = f" for user {app.user_name}" if app.user_name != ANONYMOUS else ""
    submitted = f"It was submitted at {moment(app.created_at)}{whose}{where}"
    if app.started_at:
        submitted += f", and waited {between(app.created_at, app.started_at)} to start"
    summary = f"App {app.namespace}/{app.app} {_outcome(app, members, now)}. {submitted}."
    told = Explanation("app", app.namespace, app.app, app.app_uid, app.app, app.status.lower(), summary)
    asked_queue.tell(connection, told, app.ended_at)
    controls.tell(told, None if app.ended_at else apps.row(connection, app.namespace, app.app))
    told.add("Pods", _tally([each for each in members if not each.has_placeholder]))
    if any(each.has_placeholder for each in members):
        told.add("Pods", "A pod and its placeholder count as one.")
    if not app.ended_at:
        told.add("Pods", kept_room(connection, f"{app.namespace}/{app.app}"))
    told.add("Owners", *owner.lines(connection, app))
    if app.failure:
        told.add("Why it ended" if app.ended_at else "Why it is ending", decisions.failure(app.failure))
    elif app.waiting or app.status == "Waiting":
        _explain_waits(connection, told, app, members, now)
    elif not app.ended_at and (quota := present.quota_against_handover(connection, app.namespace, app.app)):
        waiting.explain(connection, told, quota)
    evictions = [each for each in apps.evictions(connection, app, since, "victim") if not each.reprieved_at]
    if evictions:
        gainers = {decisions.gainer(each) for each in evictions} - {""}
        told.add("Evictions", *decisions.eviction_lines(evictions[0]))
        if len(evictions) > 1:
            for_whom = f", for {listed(sorted(gainers)[:_SHOWN], len(gainers))}" if gainers else ""
            told.add("Evictions", f"In all, {count(len(evictions), 'pod')} of it were evicted{for_whom}.")
    told.add("Why it ended", *backoff.aftermath(connection, app, len(evictions)) if app.ended_at else ())
    told.add("If it is preempted", *backoff.risk(connection, app) if app.status == "Running" else ())
    told.add("Why these nodes", *_choices(connection, app, since, members))
    victims = [each for each in apps.evictions(connection, app, since, "preemptor") if not each.reprieved_at]
    if losers := sorted({_loser(each) for each in victims}):
        evicted = f"{count(len(victims), 'pod')} of {listed(losers[:_SHOWN], len(losers))}"
        told.add("Evictions", f"To make room for it, pgsched evicted {evicted}.")
    podless = app_waits.ended(connection, app)
    if app.ended_at and not app.started_at:
        last = apps.last_wait(connection, app, since) or next((each.figures for each in podless), None)
        if last:
            waiting.describe(told, last, "What it last waited for")
    told.add("Earlier", f"While it had no pods, it waited {waiting.spent(podless, now)}." if podless else "")
    return told


def _loser(eviction: Eviction) -> str:
    return f"{eviction.victim_namespace}/{eviction.victim_app}" if eviction.victim_app else OTHER_TENANTS


def _over_at(app: App, members: list[AppPod], closed_at: datetime) -> datetime:
    """One that was stopped while it waited again, as after an eviction, lasted beyond its last run."""
    if not (app.finished_at and app.status in ("Cancelled", "Killed")):
        return app.finished_at or closed_at
    return max([app.finished_at, *(each.ended_at for each in members if each.ended_at and each.status == "unplaced")])


def _outcome(app: App, members: list[AppPod], now: datetime) -> str:
    if app.ended_at:
        verb, over_at = _VERBS.get(app.status, "ended"), _over_at(app, members, app.ended_at)
        if app.started_at:
            return f"{verb} at {moment(over_at)}, {between(app.started_at, over_at)} after it started"
        return f"{verb} at {moment(over_at)}, without ever running, after waiting {between(app.created_at, over_at)}"
    if app.status == "Waiting":
        return (
            "is waiting for room again"
            if app.started_at and app.state != "Reserving"
            else (f"has been waiting for {between(app.created_at, now)}")
        )
    if app.status == "Running":
        rest = f", though {app.waiting:,} of its pods {'is' if app.waiting == 1 else 'are'} waiting" * (app.waiting > 0)
        return f"has been running for {between(app.started_at or now, now)}{rest}"
    return {"Idle": "has no live pods", "Killing": "is being killed"}.get(app.status, "is failing")


def _tally(members: list[AppPod]) -> str:
    by_status = Counter(each.status for each in members)
    held = amounts(total_of(each.requests or {} for each in members if each.status == "running"))
    asked = amounts(total_of(each.requests or {} for each in members if each.status == "waiting"))
    figures = {"running": f" (holding {held})" * bool(held), "waiting": f" (asking for {asked})" * bool(asked)}
    names = {"unplaced": "ended without running"}
    parts = (f"{n:,} {names.get(status, status)}{figures.get(status, '')}" for status, n in by_status.items())
    cut = f", counting only {MOST_PODS:,} of them" if len(members) >= MOST_PODS else ""
    return f"{listed(parts)}{cut}." if members else ""


def _explain_waits(connection: Connection, told: Explanation, app: App, members: list[AppPod], now: datetime) -> None:
    alike: dict[object, list[tuple[str, Wait]]] = {}
    for each in members:
        if each.wait:
            # Pods that hold room differ only in their node.
            key = each.wait.code if each.node else each.wait.gist
            alike.setdefault(key, []).append((each.pod, each.wait))
    # Its own pods wait for its placeholders, so what those wait for is the answer.
    groups = sorted(alike.values(), key=lambda group: (group[0][1].code is Code.PLACEHOLDERS, -len(group)))[:_SHOWN]
    waits = [group[0][1] for group in groups] or ([app.wait] if app.wait else [])
    if not waits:
        told.add("In the way", "Nothing so far: the scheduler has yet to try it.")
        return
    waiting.explain(connection, told, waits[0])
    if len(groups) > 1:
        told.add("In the way", f"That holds up {_names(groups[0])}.")
    for group in groups[1:]:
        told.add("Also in the way", f"For {_names(group)}: {waiting.in_short(connection, app.namespace, group[0][1])}")
    advised = [wait for wait in waits if wait.code is not Code.PLACEHOLDERS] or waits
    waiting.look_ahead(connection, told, apps.row(connection, app.namespace, app.app), advised, now)


def _names(group: list[tuple[str, Wait]]) -> str:
    return listed((pod for pod, _ in group[:2]), len(group))


def _choices(connection: Connection, app: App, since: datetime | None, members: list[AppPod]) -> list[str]:
    nodes = Counter(each.node for each in members if each.bound_at and each.node)
    if not nodes:
        return []
    spread = listed((f"{node} ({n})" for node, n in nodes.most_common(5)), len(nodes))
    return [
        f"Its pods went to {count(len(nodes), 'node')}: {spread}.",
        *(
            f"{each.pod} on {each.node}: {decisions.choice(each)}"
            for each in apps.placements(connection, app, since, _SHOWN)
        ),
    ]
