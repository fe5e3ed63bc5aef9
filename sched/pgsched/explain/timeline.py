"""Events of history, in words."""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import groupby

import msgspec

from pgsched.explain import decisions
from pgsched.explain.words import amounts, between, listed
from pgsched.integrations.wording import sentence
from pgsched.model.waits import Wait
from pgsched.store.reads.apps import App
from pgsched.store.reads.events import Event, Scope
from pgsched.store.reads.pods import Eviction, PodRun

_APP_STATES = {
    "Submitted": "Submitted, but no queue has taken it.",
    "Accepted": "Accepted by its queue.",
    "Reserving": "Reserving room with placeholders.",
    "Resuming": "Its placeholders timed out, so it goes on without them.",
    "Running": "Accepted: its pods may be placed.",
    "Failing": "Failing.",
    "Killing": "Being killed.",
    "Completed": "Ended.",
}
_RELEASES = {
    "succeeded": "Succeeded",
    "failed": "Failed",
    "deleted": "Deleted",
    "evicted": "Removed by its eviction",
    "killed": "Killed",
}
_ENDINGS = {"Rejected": "Rejected", "Failed": "Failed", "Killing": "Killed", "Completed": "Deleted"}
_CAUSES = {
    "first": "there was no leader before",
    "released": "the last leader stepped down",
    "disconnected": "the last leader's connection dropped",
    "expired": "the last leader fell silent",
}


class Happening(msgspec.Struct):
    """One event, or several that differ only in pod and node."""

    at: datetime
    kind: str
    pods: list[str]
    nodes: list[str]
    text: str


def scope_of(run: PodRun | App, began_after: datetime | None) -> Scope:
    if isinstance(run, PodRun):
        return Scope(namespace=run.namespace, pod=run.pod, pod_uid=run.pod_uid)
    return Scope(began_after and began_after + datetime.resolution, run.ended_at, run.namespace, run.app)


def takeover(cause: str) -> str:
    return _CAUSES.get(cause, cause)


def worded(event: Event) -> str:
    return _WORDINGS[event.kind](event)


def folded(events: Iterable[Event]) -> list[Happening]:
    """A gang's hundred pods arrive, wait and start in three lines."""
    happenings: list[Happening] = []
    for _, alike in groupby(events, lambda event: int(event.at.timestamp())):
        by_text: dict[tuple[str, str], Happening] = {}
        for event in alike:
            text = worded(event)
            happening = by_text.setdefault((event.kind, text), Happening(event.at, event.kind, [], [], text))
            happening.pods += [event.pod] * bool(event.pod)
            happening.nodes += [event.node] * bool(event.node and event.node not in happening.nodes)
        happenings += by_text.values()
    return happenings


def _arrived(event: Event) -> str:
    asks = amounts(event.facts["requests"])
    return f"Arrived, asking for {asks}." if asks else "Arrived."


def _evicted(event: Event) -> str:
    eviction = msgspec.convert(event.facts, Eviction)
    for_whom = f" for {gainer}" if (gainer := decisions.gainer(eviction)) else ""
    answer = f": {eviction.reprieve}" if eviction.reprieve else ""
    called_off = f" It was called off{answer}." if eviction.reprieved_at else ""
    evicted = "Evicted" if eviction.victim_pod else f"Evicted {decisions.UNSEEN_POD}"
    return f"{evicted}{for_whom}, under the rule {eviction.rule}.{called_off}"


def _released(event: Event) -> str:
    reason, bound_at = event.facts["reason"], event.facts["bound_at"]
    if bound_at is None:
        return f"Gave up its room before it bound ({reason})."
    ran = between(datetime.fromisoformat(bound_at), event.at)
    estimated = " (estimated: it was last known to run then)" if event.facts["estimated"] else ""
    return f"{_RELEASES.get(reason, f'Released ({reason})')} after {ran}{estimated}."


def _resized(event: Event) -> str:
    facts = event.facts
    held, queue = amounts(facts["requests"]) or "no requests", facts["queue"] or "none"
    ran = between(datetime.fromisoformat(facts["since"]), event.at)
    return f"Resized or moved, after {ran} with {held} in queue {queue}."


def _app(event: Event) -> str:
    state = event.facts["states"].rpartition(" ")[2]
    return _APP_STATES.get(state, f"{state}.")


def _node(event: Event) -> str:
    facts = event.facts
    if facts["deleted"]:
        return "Deleted."
    states = ["Ready" if facts["ready"] else "Not ready", *["cordoned"] * facts["cordoned"]]
    states += [f"tainted {taint['key']}" for taint in facts["taints"]]
    return f"{listed(states)}, with {amounts(facts['allocatable']) or 'nothing'}."


def _config(event: Event) -> str:
    errors = "".join(f" Not loaded: {error}." for error in event.facts["errors"])
    return f"Configuration {event.facts['version']} is in force.{errors}"


_WORDINGS: dict[str, Callable[[Event], str]] = {
    "leader": lambda e: f"{e.facts['instance']} became leader {e.facts['epoch']}: {takeover(e.facts['cause'])}.",
    "config": _config,
    "node": _node,
    "app": _app,
    "arrived": _arrived,
    "waiting": lambda e: sentence(msgspec.convert(e.facts["figures"], Wait)),
    "started": lambda e: "Found already bound." if e.facts["chosen_by"] == "adopted" else "Bound.",
    "resized": _resized,
    "evicted": _evicted,
    "released": _released,
    "ended": lambda e: f"{_ENDINGS[e.facts['state']]} before it had room.",
}
