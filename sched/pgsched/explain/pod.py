"""Why a pod waits, runs where it does, or ended."""

from datetime import datetime

from msgspec.structs import replace

from pgsched.explain import asked_queue, controls, decisions, waiting
from pgsched.explain.devices.words import held
from pgsched.explain.explanation import Explanation
from pgsched.explain.words import amounts, between, listed_if_seen, moment
from pgsched.model.waits import Code, Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import apps, pods
from pgsched.store.reads.pods import Eviction, Placement, PodRun, Waited

_ENDINGS = {"succeeded": "succeeded", "failed": "failed", "deleted": "was deleted", "killed": "was killed"}
_ESTIMATED = (
    "Its end is estimated. It came while pgsched was not watching, and the cluster has no time for it, "
    "so this is the last moment that the pod was known to run."
)
_FRESH_S = 30
_MOST_MEMBERS = 2000


def tell(connection: Connection, run: PodRun, now: datetime) -> Explanation:
    told = Explanation("pod", run.namespace, run.pod, run.pod_uid, run.app, "", "")
    placements, waits = pods.placements(connection, run), pods.waits(connection, run)
    evictions = pods.evictions(connection, run, "victim")
    eviction = next((each for each in evictions if not each.reprieved_at), None)
    wait = waits[0] if waits and waits[0].ended_at is None else None
    # A hold that was given up before the pod bound is not where it ran.
    placement = next((each for each in placements if each.bound_at or each.released_at is None), None)
    if run.live and not wait and placement and placement.released_at is None:
        told.status, outcome = _with_room(run, placement, eviction, now)
    elif run.live and run.state not in ("Failed", "Rejected", "Killing"):
        told.status, outcome, placement = "waiting", f"has been waiting for {between(run.created_at, now)}", None
    else:
        told.status, outcome = _ending(run, placement, eviction, now)
    queue = placements[0].queue if placements else waits[0].queue if waits else ""
    # History has a pod as it arrived, which can be before its claims.
    asks = amounts(placement.requests if placement and not run.live else run.requests or {})
    told.summary = (
        f"Pod {run.namespace}/{run.pod} {outcome}. It belongs to app {run.app}{f' in queue {queue}' if queue else ''}"
        f"{f', and asks for {asks}' if asks else ''}."
    )
    asked_queue.tell(connection, told, run.ended_at)
    controls.tell(told, apps.row(connection, run.namespace, run.app) if run.live else None)
    if told.status == "waiting":
        _explain_wait(connection, told, run, wait, now)
    if told.status in ("killed", "failed") and not (placement and placement.release_reason == "failed"):
        told.add("Why it ended", _failure(connection, run))
    if placement and placement.estimated:
        told.add("Note", _ESTIMATED)
    for each in evictions[:5]:
        told.add("Why it was evicted" if each is eviction else "Spared", *decisions.eviction_lines(each))
    if placement:
        told.add("Devices", *held(pods.devices(connection, run)))
        told.add("Why this node", decisions.choice(placement), _victims(connection, run), _provenance(placement))
    elif waits and told.status != "waiting":
        waiting.describe(told, waits[0].figures, "What it last waited for")
    if earlier := [each for each in waits if each is not wait]:
        told.add("Earlier", f"It waited {waiting.spent(earlier, now)}.")
    return told


def _with_room(run: PodRun, placement: Placement, eviction: Eviction | None, now: datetime) -> tuple[str, str]:
    node = f"node {placement.node}"
    if run.state == "Killing":
        return "killed", f"is being deleted from {node}"
    if eviction:
        return "evicted", f"is being evicted from {node}{_for_whom(eviction)}"
    if placement.bound_at is None:
        return "running", f"has room on {node}, and is being bound to it"
    return "running", f"has been on {node} for {between(placement.bound_at, now)}, since {moment(placement.bound_at)}"


def _ending(run: PodRun, placement: Placement | None, eviction: Eviction | None, now: datetime) -> tuple[str, str]:
    if placement and placement.bound_at and placement.released_at:
        after = f"after {between(placement.bound_at, placement.released_at)} on node {placement.node}"
        if eviction:
            return "evicted", f"was evicted{_for_whom(eviction)} at {moment(eviction.at)}, {after}"
        reason = placement.release_reason or ""
        return reason, f"{_ENDINGS.get(reason, 'lost its room')} at {moment(placement.released_at)}, {after}"
    status = {"Failed": "failed", "Rejected": "failed", "Killing": "killed", "Killed": "killed"}.get(
        run.state, "deleted"
    )
    when = f" at {moment(run.ended_at)}" if run.ended_at else ""
    waited = between(run.created_at, run.ended_at or now)
    return status, f"{_ENDINGS[status]}{when} without ever running, {waited} after it was created"


def _for_whom(eviction: Eviction) -> str:
    if eviction.preemptor_pod:
        return f" for {eviction.preemptor_namespace}/{eviction.preemptor_pod}"
    return "" if eviction.preemptor_pod is None else f" for {decisions.UNSEEN_POD}"


def _explain_wait(connection: Connection, told: Explanation, run: PodRun, wait: Waited | None, now: datetime) -> None:
    app = apps.row(connection, run.namespace, run.app)
    figures = wait.figures if wait else app.wait if app else None
    if figures is None:
        told.add("In the way", "Nothing so far: the scheduler has yet to try it.")
        return
    if figures.code is Code.PLACEHOLDERS and (theirs := _placeholders_wait(connection, run)):
        waiting.describe(told, replace(figures, also=()))
        figures = theirs
    waiting.explain(connection, told, figures)
    told.add("In the way", _victims(connection, run))
    waiting.look_ahead(connection, told, app, [figures], now)
    measured = pods.measured_at(connection, run)
    if measured and (now - measured).total_seconds() > _FRESH_S and any(e.causes for e in (figures, *figures.also)):
        told.add("Note", f"The nodes that are ruled out were counted {between(measured, now)} ago.")


def _placeholders_wait(connection: Connection, run: PodRun) -> Wait | None:
    live = [app for app in apps.runs(connection, run.namespace, [run.app]) if not app.ended_at]
    members = (each for app in live for each in apps.pods(connection, app, app.created_at, _MOST_MEMBERS))
    return next((each.wait for each in members if each.wait and each.wait.code is not Code.PLACEHOLDERS), None)


def _failure(connection: Connection, run: PodRun) -> str:
    """That of the app that it belonged to: the first to end after it arrived."""
    later = [
        each
        for each in apps.runs(connection, run.namespace, [run.app])
        if (each.ended_at or run.seen_at) >= run.seen_at
    ]
    return decisions.failure(later[-1].failure) if later and later[-1].failure else ""


def _victims(connection: Connection, run: PodRun) -> str:
    victims = [each for each in pods.evictions(connection, run, "preemptor") if not each.reprieved_at]
    names = listed_if_seen([each.victim_pod and f"{each.victim_namespace}/{each.victim_pod}" for each in victims], 5)
    return f"To make room for it, pgsched evicted {names}." if victims else ""


def _provenance(placement: Placement) -> str:
    if placement.chosen_by == "adopted":
        return ""
    return (
        f"Cycle {placement.cycle_id} of leader {placement.epoch} decided it at {moment(placement.decided_at)}, "
        f"under configuration {placement.config_version}."
    )
