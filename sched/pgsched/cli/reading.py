"""What the commands that only read have in common: their options, and how they read names and times."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli import completion
from pgsched.cli.messages import fail
from pgsched.explain.explanation import Kind

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

_LONGEST_NAME = 1024
_STORABLE = re.compile(r"[^\0\ud800-\udfff]*")
MOST_ROWS = 100_000
DEFAULT_NAMESPACE = "default"


def text(value: str | None) -> str | None:
    """For arguments that reach a query."""
    if value is not None and (len(value) > _LONGEST_NAME or not _STORABLE.fullmatch(value)):
        raise typer.BadParameter(f"a name is at most {_LONGEST_NAME} characters of UTF-8 text")
    return value and value.strip()


# There is no PGSCHED_NAMESPACE for this one: that names the namespace of the scheduler's own ConfigMaps.
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="The namespace.", callback=text, autocompletion=completion.namespaces
    ),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", envvar="PGSCHED_ALL_NAMESPACES", help="Every namespace.")
]
# kubectl takes both for any kind of object, and so an alias or a script may pass them.
IgnoredNamespace = Annotated[str, typer.Option("--namespace", "-n", hidden=True)]
IgnoredAllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)]
Limit = Annotated[int, typer.Option(envvar="PGSCHED_LIMIT", min=1, max=MOST_ROWS, help="The most rows to show.")]
_TIMES = "Such as 30m, 7d, tuesday, 2026-01-31 or 2026-01-31T14:30Z."
Since = Annotated[str | None, typer.Option(envvar="PGSCHED_SINCE", metavar="TIME", help=f"From this time. {_TIMES}")]
Until = Annotated[
    str | None, typer.Option(envvar="PGSCHED_UNTIL", metavar="TIME", help="Up to this time, or to the end of this day.")
]


def period(since: str, until: str | None, now: datetime) -> tuple[datetime, datetime]:
    from pgsched.explain import times
    from pgsched.explain.words import moment

    ends = []
    for option, typed, parse in (("--since", since, times.parse), ("--until", until or "now", times.parse_end)):
        try:
            ends.append(parse(typed, now))
        except ValueError as error:
            fail(f"{option}: {error}")
    if ends[0] > ends[1]:
        fail(f"the period would begin ({moment(ends[0])}) after it ends ({moment(ends[1])}): check --since and --until")
    return ends[0], ends[1]


def target(typed: str, namespace: str | None) -> tuple[str, str, Kind | None]:
    """NAMESPACE/NAME, or NAME with -n. With -n, kubectl's pod/NAME, job/NAME and the like are read too."""
    first, slash, name = typed.partition("/")
    if not (first and (name or not slash)):
        fail(f"{typed!r} lacks a part: write NAMESPACE/NAME, or NAME with -n NAMESPACE")
    if not slash:
        return namespace or DEFAULT_NAMESPACE, typed, None
    if namespace in (None, first):
        return first, name, None
    assert namespace
    if first in ("pod", "pods", "po"):
        return namespace, name, "pod"
    if first.partition(".")[0] not in ("app", "apps", "podgroup", "pg", "job", "cronjob", "deployment", "statefulset"):
        fail(f"{typed} is in namespace {first}, but -n says {namespace}: give one of them")
    return namespace, name, "app"


def queue_path(connection: "Connection", typed: str) -> str:
    """Of a queue that exists. `root.` may be left out, and so may all but the last name if only one queue has it."""
    from pgsched.explain.lookup import Unknown, nearest
    from pgsched.store.reads import cluster

    paths = {"root", *(spec.path for spec in cluster.queue_specs(connection))}
    exact = [path for path in (typed, f"root.{typed}") if path in paths]
    ending = sorted(path for path in paths if path.lower().endswith(f".{typed.lower()}"))
    if exact or len(ending) == 1:
        return (exact or ending)[0]
    near = ending[:3] or nearest(typed if typed.startswith("root.") else f"root.{typed}", paths)
    raise Unknown(f"there is no queue {typed}", near)


def namespace_hint(connection: "Connection", namespace: str) -> str:
    """A sentence, after a space, for a list that came out empty."""
    from pgsched.explain.lookup import nearest
    from pgsched.store.reads import names

    known = names.namespaces(connection) if namespace else []
    if namespace not in known and (near := nearest(namespace, known)):
        return f" Did you mean -n {' or '.join(near)}?"
    return " -A looks in all namespaces." if set(known) - {namespace} else ""


def node_hint(connection: "Connection", node: str) -> str:
    """The same, for a node that does not exist now."""
    from pgsched.explain import nodes
    from pgsched.explain.lookup import Unknown

    try:
        if node:
            nodes.uses(connection, node)
    except Unknown as error:
        return f" Just now {error}{'' if error.matches else '.'}"
    return ""


def choices(option: str, given: list[str] | None, known: Collection[str]) -> list[str]:
    """Of an option that may be repeated, or hold several with commas between."""
    chosen = list(dict.fromkeys(" ".join(given or ()).replace(",", " ").lower().split()))
    for each in chosen:
        if each not in known:
            fail(f"{option}: {each[:40]!r} is not one of {', '.join(known)}")
    return chosen
