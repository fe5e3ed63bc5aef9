"""What the commands that only read have in common: their options, their snapshot, and how they read names."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli.database import connected, fail
from pgsched.explain.explanation import Kind

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

_TIMEOUT_S = 60
_COMPLETION_TIMEOUT_S = 1
_LONGEST_NAME = 1024
_STORABLE = re.compile(r"[^\0\ud800-\udfff]*")
MOST_ROWS = 100_000
DEFAULT_NAMESPACE = "default"


@contextlib.contextmanager
def snapshot(url: str | None, timeout_s: float = _TIMEOUT_S) -> Iterator[tuple["Connection", datetime]]:
    """A read-only view of one moment, and that moment."""
    import psycopg

    from pgsched.explain.lookup import Unknown
    from pgsched.store.reads import reading

    with connected(url) as connection:
        try:
            with reading(connection, timeout_s) as now:
                yield connection, now
        except Unknown as error:
            fail(error)
        except psycopg.errors.QueryCanceled:
            fail(f"the query took more than {timeout_s:g} s: ask for a shorter time, or for one namespace")


def text(value: str | None) -> str | None:
    """For arguments that reach a query."""
    if value is not None and (len(value) > _LONGEST_NAME or not _STORABLE.fullmatch(value)):
        raise typer.BadParameter(f"a name is at most {_LONGEST_NAME} characters of UTF-8 text")
    return value and value.strip()


def completer(find: Callable[["Connection", str, str], Iterable[str]]) -> Callable[[typer.Context, str], list[str]]:
    """`find` is given the namespace and what has been typed. A database that does not answer completes nothing."""

    def complete(context: typer.Context, incomplete: str) -> list[str]:
        with (
            contextlib.suppress(SystemExit),
            snapshot(context.params.get("database_url"), _COMPLETION_TIMEOUT_S) as (connection, _),
        ):
            found = find(connection, context.params.get("namespace") or "", incomplete)
            return sorted(each for each in found if each.startswith(incomplete) and each.isprintable())
        return []

    return complete


def _namespaces(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import names

    return names.namespaces(connection)


def _names(connection: "Connection", namespace: str, typed: str) -> list[str]:
    from pgsched.store.reads import names

    if namespace:
        return list(names.around(connection, namespace, typed))
    namespace, slash, name = typed.partition("/")
    spaces = [namespace] if slash else [each for each in _namespaces(connection) if each.startswith(typed)]
    if len(spaces) != 1:
        return [f"{each}/" for each in spaces]
    return [f"{spaces[0]}/{each}" for each in names.around(connection, spaces[0], name)]


def _queues(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import cluster

    return [spec.path for spec in cluster.queue_specs(connection)]


def _nodes(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import cluster

    return [node.node for node in cluster.nodes(connection)]


complete_names, complete_queues, complete_nodes = completer(_names), completer(_queues), completer(_nodes)

# There is no PGSCHED_NAMESPACE for this one: that names the namespace of the scheduler's own ConfigMaps.
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="The namespace.", callback=text, autocompletion=completer(_namespaces)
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
Until = Annotated[str | None, typer.Option(envvar="PGSCHED_UNTIL", metavar="TIME", help="Up to this time.")]


def period(since: str, until: str | None, now: datetime) -> tuple[datetime, datetime]:
    from pgsched.explain import times
    from pgsched.explain.words import moment

    ends = []
    for option, typed in (("--since", since), ("--until", until or "now")):
        try:
            ends.append(times.parse(typed, now))
        except ValueError as error:
            fail(f"{option}: {error}")
    if ends[0] > ends[1]:
        fail(f"the period would begin ({moment(ends[0])}) after it ends ({moment(ends[1])}): check --since and --until")
    return ends[0], ends[1]


def target(typed: str, namespace: str | None) -> tuple[str, str, Kind | None]:
    """NAMESPACE/NAME, or NAME with -n. With -n, kubectl's pod/NAME, job/NAME and podgroup/NAME are read too."""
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
    if first not in ("app", "apps", "job", "job.batch", "podgroup", "pg"):
        fail(f"{typed} is in namespace {first}, but -n says {namespace}: give one of them")
    return namespace, name, "app"


def queue_path(connection: "Connection", typed: str) -> str:
    """Of a queue that exists. `root.` may be left out, and so may all but the last name if only one queue has it."""
    from pgsched.explain.lookup import Unknown, nearest

    paths = {"root", *_queues(connection)}
    exact = [path for path in (typed, f"root.{typed}") if path in paths]
    ending = sorted(path for path in paths if path.lower().endswith(f".{typed.lower()}"))
    if exact or len(ending) == 1:
        return (exact or ending)[0]
    near = ending[:3] or nearest(typed if typed.startswith("root.") else f"root.{typed}", paths)
    raise Unknown(f"there is no queue {typed}", near)


def namespace_hint(connection: "Connection", namespace: str) -> str:
    """A sentence, after a space, for a list that came out empty."""
    from pgsched.explain.lookup import nearest

    known = _namespaces(connection) if namespace else []
    if namespace not in known and (near := nearest(namespace, known)):
        return f" Did you mean -n {' or '.join(near)}?"
    return " -A looks in all namespaces." if set(known) - {namespace} else ""


def choices(option: str, given: list[str] | None, known: Collection[str]) -> list[str]:
    """Of an option that may be repeated, or hold several with commas between."""
    chosen = list(dict.fromkeys(" ".join(given or ()).replace(",", " ").lower().split()))
    for each in chosen:
        if each not in known:
            fail(f"{option}: {each[:40]!r} is not one of {', '.join(known)}")
    return chosen
