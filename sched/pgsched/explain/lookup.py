"""Finds the pod, app or owner that a name stands for, and explains it."""

import difflib
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from pgsched.explain import app as app_story
from pgsched.explain import owner as owner_story
from pgsched.explain import pod as pod_story
from pgsched.explain.advice.adviser import Adviser
from pgsched.explain.explanation import Explanation, Kind
from pgsched.explain.network import stored as network
from pgsched.explain.words import between, listed, moment
from pgsched.model.owners import Owner
from pgsched.store.connection import Connection
from pgsched.store.reads import apps, leaders, names, owners, pods
from pgsched.store.reads.apps import App
from pgsched.store.reads.pods import PodRun
from pgsched.store.reads.viewing import viewer_of

if TYPE_CHECKING:
    from pgsched.explain.network.layout import Layout

_NAMESAKES_SHOWN = 5


class Unknown(Exception):
    """Nothing has that name. `matches` are the nearest that do exist."""

    def __init__(self, problem: str, matches: Iterable[str] = ()) -> None:
        self.problem, self.matches = problem, list(matches)
        super().__init__(f"{problem}. Did you mean {' or '.join(self.matches)}?" if self.matches else problem)


class Found(NamedTuple):
    run: PodRun | App | Owner
    """An owner only if it has had no app."""
    namesakes: list[PodRun | App]


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Those that begin with it, also after an owner's kind, and then those that look like it."""
    by_folded = {each.lower(): each for each in sorted(known)}
    begun = [each for each in by_folded if each.startswith(name.lower()) or f":{name.lower()}" in each][:2]
    alike = difflib.get_close_matches(name.lower(), by_folded, cutoff=0.6)
    return [by_folded[each] for each in dict.fromkeys((*alike[:1], *begun, *alike))][:3]


def find(connection: Connection, namespace: str, name: str, kind: Kind | None = None, uid: str = "") -> Found:
    """The live one, or else the latest. `uid` may be cut short. Raises Unknown."""
    runs: list[PodRun | App] = []
    if kind != "app":
        runs += pods.runs(connection, namespace, name, uid)
    if kind != "pod":
        found = _apps(connection, namespace, name, _ids(name) if runs else [*_ids(name), f"pod:{name}"], uid)
        runs += [app for app in found if uid or not _adds_nothing(app, runs)]
    runs.sort(key=lambda run: _rank(run, name), reverse=True)
    if kind != "pod" and not uid:
        for owner in owners.named(connection, namespace, name):
            if all(_is_over_before(run, owner) for run in runs):
                return Found(owner, runs)
    if chosen := next((run for run in runs if _uid(run).startswith(uid)), None):
        return Found(chosen, [run for run in runs if run is not chosen])
    if runs:
        raise Unknown(f"nothing named {namespace}/{name} has had a UID that begins {uid}")
    raise _unknown(connection, namespace, name, kind)


def on_network(connection: Connection, run: PodRun | App | Owner) -> "Layout | None":
    """That of a live app, or of a live pod's."""
    if isinstance(run, Owner) or run.ended_at:
        return None
    return network.layout(connection, f"{run.namespace}/{run.app}")


def explain(
    connection: Connection, found: Found, now: datetime, adviser: Adviser, layout: "Layout | None" = None
) -> Explanation:
    """A caller that has the `layout` already passes it on."""
    run = found.run
    if isinstance(run, Owner):
        told = owner_story.tell(run)
    else:
        told = pod_story.tell(connection, run, now) if isinstance(run, PodRun) else app_story.tell(connection, run, now)
        if layout := layout or on_network(connection, run):
            told.add("Its app on the network" if isinstance(run, PodRun) else "On the network", *layout.lines())
        if told.status == "waiting" or (isinstance(run, App) and run.waiting and not run.failure):
            adviser.advise(connection, told, now.timestamp())
    if (isinstance(run, Owner) or run.ended_at is None) and (notice := _staleness(connection, now)):
        told.add("Note", notice)
    others = [_namesake(each) for each in found.namesakes[:_NAMESAKES_SHOWN]]
    if len(found.namesakes) > len(others):
        others.append("There are earlier ones too: see audit.arrivals and audit.apps.")
    told.add("Others of this name", *others)
    return told


def namespaces_with(connection: Connection, name: str) -> list[str]:
    with_apps = names.elsewhere(connection, names.namespaces(connection), name, _ids(name))
    return sorted({*with_apps, *owners.namespaces_with(connection, name)})


def _ids(name: str) -> list[str]:
    """A group owns no pods, so only its app's id has its name."""
    return [name, *(f"{api}:{name}" for api in ("podgroup", "schedulinggroup", "kueue"))]


def _apps(connection: Connection, namespace: str, name: str, ids: list[str], uid: str) -> list[App]:
    """Those with these ids, and those of an owner that has this name, or this id."""
    found = apps.runs(connection, namespace, ids, uid, owner=name.rpartition(":")[2])
    return [app for app in found if app.app in ids or any(name in (each.name, each.id) for each in app.owners or ())]


def _is_over_before(run: PodRun | App, owner: Owner) -> bool:
    """An app can outlast its pods. An owner's time is in whole seconds, so one of the same second counts as its own."""
    over_at = run.finished_at or run.ended_at if isinstance(run, App) else run.ended_at
    return over_at is not None and over_at.timestamp() < owner.created_at


def _uid(run: PodRun | App) -> str:
    return run.pod_uid if isinstance(run, PodRun) else run.app_uid


def _adds_nothing(app: App, runs: list[PodRun | App]) -> bool:
    """Whether it is only the app of a pod that has the same name, and has no other live pod."""
    own = [
        run
        for run in runs
        if isinstance(run, PodRun)
        and run.app == app.app
        and (run.ended_at or app.created_at) >= app.created_at
        and run.seen_at <= (app.ended_at or run.seen_at)
    ]
    return bool(own) and app.running + app.waiting <= sum(run.live for run in own)


def _rank(run: PodRun | App, name: str) -> tuple[object, ...]:
    """Of an owner's live apps, as in a rollout, the question is about the one that waits."""
    is_exact, waits = isinstance(run, PodRun) or run.app == name, isinstance(run, App) and run.waiting > 0
    return run.ended_at is None, is_exact, waits, run.ended_at or 0


def _namesake(run: PodRun | App) -> str:
    what = "A pod" if isinstance(run, PodRun) else f"The app {run.app}"
    fate = f"ended at {moment(run.ended_at)}" if run.ended_at else "is live"
    option = "--pod" if isinstance(run, PodRun) else "--app"
    return f"{what}, created at {moment(run.created_at)}, {fate} ({option} --uid {_uid(run)[:8]})."


def _staleness(connection: Connection, now: datetime) -> str:
    leader = leaders.last(connection)
    if leader and leader.active:
        return f"The scheduler is deciding nothing just now: {leader.waiting_for}." if leader.waiting_for else ""
    seen = f", {between(leader.last_seen_at, now)} ago" if leader and leader.last_seen_at else ""
    return f"No scheduler is running, so nothing is being placed. This is how things stood when the last stopped{seen}."


def _unknown(connection: Connection, namespace: str, name: str, kind: Kind | None) -> Unknown:
    if (node := pods.foreign_node(connection, namespace, name)) is not None:
        where = f"it runs on node {node}, but " if node else ""
        return Unknown(f"pod {namespace}/{name} belongs to another scheduler: {where}pgsched decided nothing about it")
    known = names.namespaces(connection)
    matches = [f"{other}/{name}" for other in namespaces_with(connection, name) if other != namespace][:3]
    for space in [namespace] if namespace in known else nearest(namespace, known)[:1]:
        near = {each.removeprefix("pod:") for each in names.around(connection, space, name)}
        matches += [f"{space}/{each}" for each in nearest(name, near)]
    what = {"pod": "a pod", "app": "an app", None: "a pod or an app"}[kind]
    problem = f"there is no record of {what} named {namespace}/{name}"
    if not viewer_of(connection).sees(namespace):
        return Unknown(f"you may not list pods in a namespace {namespace}", dict.fromkeys(matches))
    if not matches and known and namespace not in known:
        problem += f"; there are records for {listed(known[:5], len(known))}"
    # The commonest cause is a pod that names another scheduler, and of those that wait there is no row.
    if (leader := leaders.last(connection)) and (served := leader.installation.get("scheduler_names")):
        problem += f". pgsched records only pods whose schedulerName is {' or '.join(served)}"
    return Unknown(problem, dict.fromkeys(matches))
