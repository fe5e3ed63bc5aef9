"""`pgsched hold`, `release`, `top`, `move` and `kill`: ask the leader to do something to an app."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.messages import fail, printable
from pgsched.cli.source import Source, with_source
from pgsched.explain.explanation import Kind

if TYPE_CHECKING:
    from pgsched.api.controls import Submitted

_WAIT_S, _POLL_S = 10, 0.2
_OWNER_KINDS = ("job", "cronjob", "deployment", "statefulset")

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAMESPACE/NAME",
        help="An app, one of its pods, or an owner such as a Job.",
        callback=reading.text,
        autocompletion=completion.names,
    ),
]
IsApp = Annotated[bool, typer.Option("--app", help="The name is an app's, though a pod or an owner has it too.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is shown and recorded.", callback=reading.text)]


@with_source
def hold(
    name: Name, namespace: reading.Namespace = None, app: IsApp = False, reason: Reason = "", *, source: Source
) -> None:
    """Keep an app's waiting and later pods from starting. Those that run go on."""
    from pgsched.api.controls import Hold

    report(source, source.ask(Hold(*_target(name, namespace, app, source), reason)))


@with_source
def release(
    name: Name, namespace: reading.Namespace = None, app: IsApp = False, reason: Reason = "", *, source: Source
) -> None:
    """Let a held app's pods start."""
    from pgsched.api.controls import Release

    report(source, source.ask(Release(*_target(name, namespace, app, source), reason)))


@with_source
def top(
    name: Name, namespace: reading.Namespace = None, app: IsApp = False, reason: Reason = "", *, source: Source
) -> None:
    """Put a waiting app first in its queue. That evicts nobody."""
    from pgsched.api.controls import Top

    report(source, source.ask(Top(*_target(name, namespace, app, source), reason)))


@with_source
def move(
    name: Name,
    queue: Annotated[
        str,
        typer.Argument(
            metavar="QUEUE",
            help="As `pgsched queues` lists it.",
            callback=reading.text,
            autocompletion=completion.queues,
        ),
    ],
    namespace: reading.Namespace = None,
    app: IsApp = False,
    reason: Reason = "",
    *,
    source: Source,
) -> None:
    """Send a waiting app to another queue."""
    from pgsched.api.controls import Move

    namespace, name, kind = _target(name, namespace, app, source)
    report(source, source.ask(Move(namespace, name, kind, reason, queue=queue)))


@with_source
def kill(
    name: Name, namespace: reading.Namespace = None, app: IsApp = False, reason: Reason = "", *, source: Source
) -> None:
    """End an app. Its pods and its Job are deleted, and a Deployment or StatefulSet is scaled to zero."""
    from pgsched.api.controls import Kill

    report(source, source.ask(Kill(*_target(name, namespace, app, source), reason)))


def _target(typed: str, namespace: str | None, is_app: bool, source: Source) -> tuple[str, str, Kind | None]:
    namespace, name, kind = reading.target(typed, namespace, source)
    if kind == "app" and (owner_kind := typed.partition("/")[0].partition(".")[0]) in _OWNER_KINDS:
        name = f"{owner_kind}:{name}"  # `job/web` must not mean the Deployment web.
    return namespace, name, "app" if is_app else kind


def report(source: Source, submitted: "Submitted") -> None:
    from pgsched.api.controls import Outcome

    if submitted.note:
        typer.echo(printable(submitted.note))
    deadline, refusals = time.monotonic() + _WAIT_S * submitted.has_leader, []
    for target, request_id in submitted.requests.items():
        while (found := source.ask(Outcome(request_id))).outcome == "pending" and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        if found.outcome == "refused":
            refusals.append(f"{target}: {found.detail}")
        elif found.outcome == "pending":
            why = "The leader has yet to answer" if submitted.has_leader else "No scheduler is leading"
            detail = f"{why}, so request {request_id} waits. audit.commands will have its outcome."
            typer.echo(printable(f"{target}: {detail}"))
        else:
            typer.echo(printable(f"{target}: {found.detail}"))
    if refusals:
        fail(" ".join(refusals))
