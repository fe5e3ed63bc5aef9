"""`pgsched apps`: what runs, what waits and why, and what has ended."""

from enum import StrEnum
from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.messages import note
from pgsched.cli.output import Format, Output, records, table
from pgsched.cli.source import Source, with_source


class Status(StrEnum):
    WAITING = "Waiting"
    RUNNING = "Running"
    IDLE = "Idle"
    FAILING = "Failing"
    KILLING = "Killing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    KILLED = "Killed"
    UNKNOWN = "Unknown"


_COLUMNS = (
    "namespace", "app", "app_uid", "queue", "user_name", "dialect", "status", "state", "priority", "running", "waiting",
    "created_at", "started_at", "ended_at", "finished_at", "outcome",
)  # fmt: skip


@with_source
def apps(
    search: Annotated[
        str,
        typer.Argument(
            metavar="[TEXT]", help="Only those with this in their name, queue or user.", callback=reading.text
        ),
    ] = "",
    namespace: reading.Namespace = None,
    all_namespaces: reading.AllNamespaces = False,
    queue: Annotated[
        str,
        typer.Option(
            metavar="PATH",
            help="Only in or below this queue.",
            callback=reading.text,
            autocompletion=completion.queues,
        ),
    ] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="Only this user's.", callback=reading.text)] = "",
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only those in this status.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Also those that have ended since this time, such as 7d.")
    ] = None,
    limit: reading.Limit = 10_000,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """List apps: the live ones and, with --since, those that have ended."""
    from pgsched.api.apps import Apps
    from pgsched.explain import controls, waiting
    from pgsched.explain.words import between

    namespace = "" if all_namespaces else namespace or source.namespace
    listed = source.ask(Apps(namespace, queue, user, status or "", search, since, limit))
    found, reasons, now = listed.apps, listed.reasons, listed.now
    if listed.is_cut_short:
        note(f"Only the first {limit:,} are shown: raise --limit, or narrow the search.")
    if not output.is_for_people:
        rows = ([*(getattr(app, name) for name in _COLUMNS), why] for app, why in zip(found, reasons, strict=True))
        records((*_COLUMNS, "reason"), rows, output)
        return
    wide = output is Format.WIDE
    header = [*["NAMESPACE"] * all_namespaces, "NAME", "QUEUE", "STATUS", "RUNNING", "WAITING", "AGE"]
    controlled = not wide and any(app.controls for app in found)
    table(
        [*header, *(("USER", "PRIORITY", "REASON") if wide else ("WAITING FOR",)), *["CONTROLS"] * controlled],
        (
            [
                *[app.namespace] * all_namespaces,
                *(app.app, app.queue or "<none>", app.status, app.running, app.waiting, between(app.created_at, now)),
                *((app.user_name, app.priority, why) if wide else (waiting.label(app.wait.code) if app.wait else "",)),
                *[controls.in_short(app.controls)] * controlled,
            ]
            for app, why in zip(found, reasons, strict=True)
        ),
        f"No apps found{f' in namespace {namespace}' if namespace else ''}.{listed.hint}",
    )
