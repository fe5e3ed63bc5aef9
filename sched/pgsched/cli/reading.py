"""What the commands that only read have in common: their options, and how they read names."""

import re
from typing import Annotated

import typer

from pgsched.api import LONGEST_TEXT, MOST_ROWS
from pgsched.cli import completion
from pgsched.cli.messages import fail
from pgsched.cli.source import Source
from pgsched.explain.explanation import Kind

_STORABLE = re.compile(r"[^\0\ud800-\udfff]*")


def text(value: str | None) -> str | None:
    """For arguments that reach a query."""
    if value is not None and (len(value) > LONGEST_TEXT or not _STORABLE.fullmatch(value)):
        raise typer.BadParameter(f"a name is at most {LONGEST_TEXT} characters of UTF-8 text")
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


def target(typed: str, namespace: str | None, source: Source) -> tuple[str, str, Kind | None]:
    """NAMESPACE/NAME, or NAME with -n. With -n, kubectl's pod/NAME, job/NAME and the like are read too."""
    first, slash, name = typed.partition("/")
    if not (first and (name or not slash)):
        fail(f"{typed!r} lacks a part: write NAMESPACE/NAME, or NAME with -n NAMESPACE")
    if not slash:
        return namespace or source.namespace, typed, None
    if namespace in (None, first):
        return first, name, None
    assert namespace
    if first in ("pod", "pods", "po"):
        return namespace, name, "pod"
    if first.partition(".")[0] not in ("app", "apps", "podgroup", "pg", "job", "cronjob", "deployment", "statefulset"):
        fail(f"{typed} is in namespace {first}, but -n says {namespace}: give one of them")
    return namespace, name, "app"
