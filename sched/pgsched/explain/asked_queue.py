"""Why an app is not in the queue that it asked for, and which queue it may have meant."""

from collections.abc import Collection
from datetime import datetime
from difflib import SequenceMatcher

from pgsched.explain.explanation import Explanation
from pgsched.model.config import DEFAULT_RULES, listing
from pgsched.model.groups import DEFAULT_QUEUE
from pgsched.model.queue_specs import ROOT, lineage
from pgsched.store.connection import Connection
from pgsched.store.reads import asked_queue, cluster
from pgsched.store.reads.viewing import unfiltered, viewer_of

_TITLE = "Its queue"
_ALIKE = 0.6


def tell(connection: Connection, told: Explanation, ended_at: datetime | None) -> None:
    asked = asked_queue.of_app(connection, told.namespace, told.app, ended_at)
    if asked is None or (asked.queue and not (asked.passed_over or asked.missing)):
        return
    name = asked.missing or asked.asked_queue
    if asked.passed_over:
        told.add(_TITLE, f"It asked for {name}, and was sent to {asked.queue} instead: {asked.passed_over}.")
    # One that the viewer does not see may exist all the same.
    known = _names(connection, asked.dialect, told.namespace) if name else {}
    seen = [each for each, path in known.items() if viewer_of(connection).sees_queue(path)]
    if near_queue(name, known) and (meant := near_queue(name, seen)) and meant != asked.queue:
        told.add(_TITLE, f"There is no queue {name}. Did you mean {meant}?")


def near_queue(name: str, known: Collection[str]) -> str:
    """Empty if it exists, or none is like it. Siblings' paths are all alike, so the last parts must be too."""

    def likeness(one: str, other: str) -> float:
        return SequenceMatcher(None, one.lower(), other.lower()).ratio()

    if any(f".{each}".endswith(f".{name.lower()}") for each in known):
        return ""
    leaf = name.rpartition(".")[2]
    alike = [each for each in sorted(known) if likeness(leaf, each.rpartition(".")[2]) >= _ALIKE]
    return max(alike, key=lambda each: likeness(name, each), default="")


@unfiltered
def _names(connection: Connection, dialect: str, namespace: str) -> dict[str, str]:
    """The queues that an app of this dialect and namespace could name, each with its path."""
    specs, config = cluster.queue_specs(connection), cluster.whole_config(connection)
    if homes := set(listing(config, namespace)):
        return {spec.path: spec.path for spec in specs if spec.in_settings and homes.intersection(lineage(spec.path))}
    if config.rules.get(dialect, DEFAULT_RULES).placement == "object":
        return {DEFAULT_QUEUE: ROOT} | {spec.object_name: spec.path for spec in specs if spec.object_name}
    return {spec.path: spec.path for spec in specs if spec.is_ruled}
