"""What several calls make of what was typed: times, queues, choices, and hints for a list that came out empty."""

from collections.abc import Collection
from datetime import datetime

from pgsched.api.call import Refused
from pgsched.explain import nodes, times
from pgsched.explain.lookup import Unknown, nearest
from pgsched.explain.words import moment
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, names


def period(since: str, until: str | None, now: datetime) -> tuple[datetime, datetime]:
    ends = []
    for option, typed, parse in (("--since", since, times.parse), ("--until", until or "now", times.parse_end)):
        try:
            ends.append(parse(typed, now))
        except ValueError as error:
            raise Refused(f"{option}: {error}") from None
    if ends[0] > ends[1]:
        raise Refused(
            f"the period would begin ({moment(ends[0])}) after it ends ({moment(ends[1])}): check --since and --until"
        )
    return ends[0], ends[1]


def queue_path(connection: Connection, typed: str) -> str:
    """Of a queue that exists. `root.` may be left out, and so may all but the last name if only one queue has it."""
    paths = {"root", *(spec.path for spec in cluster.queue_specs(connection))}
    exact = [path for path in (typed, f"root.{typed}") if path in paths]
    ending = sorted(path for path in paths if path.lower().endswith(f".{typed.lower()}"))
    if exact or len(ending) == 1:
        return (exact or ending)[0]
    near = ending[:3] or nearest(typed if typed.startswith("root.") else f"root.{typed}", paths)
    raise Unknown(f"there is no queue {typed}", near)


def namespace_hint(connection: Connection, namespace: str) -> str:
    """A sentence, after a space, for a list that came out empty."""
    known = names.namespaces(connection) if namespace else []
    if namespace not in known and (near := nearest(namespace, known)):
        return f" Did you mean -n {' or '.join(near)}?"
    return " -A looks in all namespaces." if set(known) - {namespace} else ""


def node_hint(connection: Connection, node: str) -> str:
    """The same, for a node that does not exist now."""
    try:
        if node:
            nodes.uses(connection, node)
    except Unknown as error:
        return f" Just now {error}{'' if error.matches else '.'}"
    return ""


def choices(option: str, given: list[str], known: Collection[str]) -> list[str]:
    """Of an option that may be repeated, or hold several with commas between."""
    chosen = list(dict.fromkeys(" ".join(given).replace(",", " ").lower().split()))
    for each in chosen:
        if each not in known:
            raise Refused(f"{option}: {each[:40]!r} is not one of {', '.join(known)}")
    return chosen
