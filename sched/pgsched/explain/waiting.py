"""Explains a wait: the limits, the nodes ruled out, the nearest miss, who is ahead, and what would help."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from pgsched.explain import budgets, drains, present
from pgsched.explain.explanation import Explanation
from pgsched.explain.limits import APPS, origins
from pgsched.explain.outlook import outlook
from pgsched.explain.prerequisites import prerequisites
from pgsched.explain.words import between, count, listed, of_others, span
from pgsched.integrations.wording import cause_phrase, sentence
from pgsched.model.decisions import AppRow
from pgsched.model.resources import written
from pgsched.model.waits import CONFIGURED_MAXIMUMS, INSUFFICIENT, LACK_OF_ROOM, Code, Shortage, Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import line, objects
from pgsched.store.reads.pods import Waited
from pgsched.store.reads.viewing import unfiltered, viewer_of

_SHOWN = 3
_IN_LINE = LACK_OF_ROOM | CONFIGURED_MAXIMUMS
"""The waits that end when others finish."""
_MET_BY_BUDGETS = _IN_LINE | {Code.BUDGET_SPENT}
_PHRASES = {"cordoned": "were cordoned"}
_LABELS = {
    Code.NO_NODE: "a node",
    Code.GANG_NO_ROOM: "room for the whole gang",
    Code.GANG_INCOMPLETE: "the rest of the gang's pods",
    Code.TOPOLOGY: "room in one topology domain",
    Code.TIER_MISSING: "usable HyperNodes",
    Code.CLUSTER_FULL: "room in the cluster",
    Code.GUARANTEED_ELSEWHERE: "room that is not guaranteed to others",
    Code.QUEUE_MAXIMUM: "room under a queue's maximum",
    Code.QUEUE_MAX_APPS: "another app of the queue to end",
    Code.USER_LIMIT: "room under a user's or group's limit",
    Code.BUDGET_SPENT: "a budget to be renewed",
    Code.NAMESPACE_QUOTA: "room under a ResourceQuota",
    Code.QUEUE_MISSING: "a queue to be created",
    Code.QUEUE_CLOSED: "a queue to open",
    Code.QUEUE_REFUSED: "a queue to take the app",
    Code.OWNER_UNSEEN: "its owner to be seen",
    Code.OWNER_UNREADABLE: "its unreadable owner to be corrected",
    Code.OWNER_DENIED: "the right to read its owner",
    Code.OWNER_SUSPENDED: "its owner to be resumed",
    Code.GROUP_MISSING: "a PodGroup to be created",
    Code.CONFIG_MISSING: "a valid configuration",
    Code.PLACEHOLDERS: "the app's placeholders",
    Code.VICTIMS_LEAVING: "evicted pods to leave",
    Code.GANG_HELD: "the rest of the gang to be ready",
    Code.VOLUME: "a volume",
    Code.VOLUMES_BINDING: "claims to bind",
    Code.DEVICE_CLAIM: "a usable ResourceClaim",
    Code.DEVICES_BINDING: "devices to be ready",
    Code.BIND_REFUSED: "a refused binding to be tried again",
    Code.GATED: "scheduling gates to be removed",
    Code.ON_HOLD: "a release from its hold",
    Code.OWNER_KILLED: "its killed owner to be deleted",
    Code.UNSUPPORTED: "an unsupported requirement to be dropped",
    Code.INVALID: "an invalid setting to be corrected",
    Code.SET_ASIDE: "a change that lets pgsched take it",
    Code.APP_ENDING: "an earlier app's pods to end",
    Code.PLUGIN_FAILED: "a failing plugin",
    Code.PLUGIN_REFUSED: "a plugin's consent",
    Code.OTHER_SCHEDULER: "another scheduler",
    "undecided": "a first try",
}


def label(code: str) -> str:
    """What follows "waiting for"."""
    return _LABELS.get(code, code.replace("_", " "))


def spent(waits: list[Waited], now: datetime) -> str:
    """How long for each reason, the longest first."""
    spent_ms: Counter[str] = Counter()
    for each in waits:
        spent_ms[each.figures.code] += round(1000 * ((each.ended_at or now) - each.started_at).total_seconds())
    return listed(f"{span(ms / 1000)} for {label(code)}" for code, ms in spent_ms.most_common())


def describe(told: Explanation, wait: Wait, title: str = "In the way") -> None:
    """What the wait itself says, which stays true of it once it is over."""
    for each in (wait, *wait.also):
        told.add(title, _headline(each))
        told.add("Nodes ruled out", *_ruled_out(each))
        if each.nearest and each.shortages:
            beside = "With those that would fit in place, node" if each.have else "Node"
            told.add("Nearest miss", f"{beside} {each.nearest} lacks {listed(map(_lack, each.shortages))}.")


def explain(connection: Connection, told: Explanation, wait: Wait) -> None:
    """A wait that still lasts, with the figures of the present."""
    for each in (wait, *wait.also):
        told.add("In the way", _headline_now(connection, told.namespace, each))
        told.add("Nodes ruled out", *_ruled_out(each))
        if each.nearest and each.shortages:
            told.add("Nearest miss", *_nearest_now(connection, each))
        elif each.shortages:
            told.add("In the way", *present.holders(connection, told.namespace, each, each.shortages[0].resource))


def in_short(connection: Connection, namespace: str, wait: Wait) -> str:
    """The same, on one line. What placeholders wait for is theirs to say."""
    further = () if wait.code is Code.PLACEHOLDERS else wait.also
    return " ".join(
        sentence(replace(each, also=())) if each.causes else _headline_now(connection, namespace, each)
        for each in (wait, *further)
    )


def look_ahead(connection: Connection, told: Explanation, app: AppRow | None, waits: list[Wait], now: datetime) -> None:
    every = [each for wait in waits for each in (wait, *wait.also)]
    if app and app.queue and any(each.code in _IN_LINE for each in every):
        told.add("Who is ahead", *_line(connection, app, now))
        told.add("When", *outlook(connection, app, now.timestamp()))
    told.add("Drains", *drains.in_the_way(connection, every))
    if app and app.queue and (wait := next((each for each in every if each.code in _MET_BY_BUDGETS), None)):
        told.add("Budget", *budgets.in_the_way(connection, app.queue, wait, now))
    told.add("What it needs first", *(line for each in every for line in prerequisites(each)))
    told.add("In the way", *(line for each in every for line in _origins(connection, told.namespace, each)))


def _origins(connection: Connection, namespace: str, wait: Wait) -> Iterator[str]:
    for resource in [each.resource for each in wait.shortages] or [APPS] if wait.code in CONFIGURED_MAXIMUMS else ():
        get = partial(unfiltered(objects.get), connection)
        if found := origins(get, viewer_of(connection), namespace, wait, resource):
            tightest = min(each.amount for each in found)
            where = listed(each.words for each in found if each.amount == tightest)
            yield f"The limit on {resource or 'apps'} is set by {where}."


def _headline(wait: Wait) -> str:
    if not wait.causes:
        return sentence(replace(wait, nodes=0, nearest="", also=()))
    nodes = f"none of the {wait.nodes:,} nodes can" if wait.nodes > 1 else "the only node cannot"
    if wait.code is Code.GANG_NO_ROOM and wait.subgroup:
        fit = f"only {wait.have} of the {wait.need} pods that it needs would fit"
        return f"The gang lacks room for subgroup {wait.subgroup}: {fit}, and {nodes} take {wait.subject}."
    if wait.code is Code.GANG_NO_ROOM:
        fit = f"The gang must start {wait.need} pods together, and only {wait.have} of them would fit: " * (
            wait.need > 0
        )
        return f"{fit or 'The gang lacks room: '}{nodes} take {wait.subject or 'the next'}."
    if wait.code is Code.NO_NODE:
        return f"{nodes.capitalize()} take it."
    return sentence(replace(wait, shortages=(), nodes=0, causes=(), nearest="", also=()))


def _ruled_out(wait: Wait) -> Iterator[str]:
    for cause in sorted(wait.causes, key=lambda cause: -cause.nodes):
        phrase = _PHRASES.get(cause.code) or cause_phrase(cause).removeprefix("node(s) ").replace(": }", "}")
        if cause.code == INSUFFICIENT:
            phrase = (
                "had no slot for another pod" if cause.subject == "pods" else f"had too little {cause.subject} free"
            )
        yield f"{cause.nodes:,} of {wait.nodes:,} {phrase}."


def _lack(short: Shortage) -> str:
    free = max(0, short.limit - short.used)
    asked, lacking, left, limit = (
        written(short.resource, n) for n in (short.asked, short.asked - free, free, short.limit)
    )
    has = (
        f"{left} of its {limit} are free"
        if short.asked <= short.limit
        else f"it has {limit} in all"
        if short.limit
        else "it has none"
    )
    return f"{lacking} {short.resource} (the pod needs {asked}, and {has})"


def _headline_now(connection: Connection, namespace: str, wait: Wait) -> str:
    if wait.causes or not wait.shortages or wait.code is Code.BUDGET_SPENT:
        return _headline(wait)
    measured = present.against_limit(connection, namespace, wait)
    if short := tuple(each for each in measured or () if each.used + each.asked > each.limit):
        return _headline(replace(wait, shortages=short))
    if measured is None:
        return f"{_headline(wait)} Those are the figures of its last try."
    return (
        f"{_headline(replace(wait, shortages=measured))} That leaves enough, so either the rest is kept for others, "
        "such as admitted groups whose pods have yet to run, or it has yet to be tried again."
    )


def _nearest_now(connection: Connection, wait: Wait) -> Iterator[str]:
    if not (found := present.on_node(connection, wait)):
        yield f"Node {wait.nearest} came nearest, and has since been deleted."
        return
    measured, holders = found
    if short := [each for each in measured if each.used + each.asked > each.limit]:
        yield f"Node {wait.nearest} lacks {listed(map(_lack, short))}."
    else:
        free = listed(
            f"{written(each.resource, each.limit - each.used)} of its {written(each.resource, each.limit)} "
            f"{each.resource} free (the pod needs {written(each.resource, each.asked)})"
            for each in measured
        )
        since = "but the members that would fit there come first" if wait.have else "more than at its last try"
        yield f"Node {wait.nearest} has {free}, {since}."
    yield holders


def _line(connection: Connection, app: AppRow, now: datetime) -> Iterator[str]:
    total, unseen, first = line.ahead(connection, app, _SHOWN)
    if not total:
        yield f"No one: it is first in line in {app.queue}."
        return
    yield f"It is number {total + 1:,} in line in {app.queue}, behind:"
    for each in first:
        age = between(datetime.fromtimestamp(each.created_at, UTC), now)
        yield f"{each.key}, of priority {each.priority}, created {age} ago."
    if more := total - unseen - len(first):
        yield f"And {count(more, 'more app')}."
    if unseen:
        yield f"{'And ' * bool(first)}{of_others(unseen, 'app')}."
