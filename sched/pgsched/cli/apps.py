"""`pgsched apps`: what runs, what waits and why, and what has ended."""

from enum import StrEnum
from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.database import DatabaseUrl, snapshot
from pgsched.cli.messages import note
from pgsched.cli.output import Format, Output, records, table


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


_ENDED = (Status.COMPLETED, Status.FAILED, Status.CANCELLED, Status.KILLED, Status.UNKNOWN)
_COLUMNS = (
    "namespace", "app", "app_uid", "queue", "user_name", "dialect", "status", "state", "priority", "running", "waiting",
    "created_at", "started_at", "ended_at", "finished_at", "outcome",
)  # fmt: skip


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
    database_url: DatabaseUrl = None,
) -> None:
    """List apps: the live ones and, with --since, those that have ended."""
    from pgsched.explain import waiting
    from pgsched.explain.words import between
    from pgsched.integrations.wording import sentence
    from pgsched.store.reads import apps as read

    namespace = "" if all_namespaces else namespace or reading.DEFAULT_NAMESPACE
    with snapshot(database_url) as (connection, now):
        # A queue that has gone can still be asked about, by its whole path.
        path = queue if not queue or (since and queue.startswith("root.")) else reading.queue_path(connection, queue)
        wanted = read.Filter(namespace, path, user, status or "", search)
        found = read.live(connection, wanted, limit + 1)
        if since or status in _ENDED:
            found += read.ended(connection, wanted, *reading.period(since or "24h", None, now), limit + 1 - len(found))
        elsewhere = "" if found else reading.namespace_hint(connection, namespace)
    if len(found) > limit:
        note(f"Only the first {limit:,} are shown: raise --limit, or narrow the search.")
        del found[limit:]
    reasons = [app.failure or (sentence(app.wait) if app.wait else "") for app in found]
    if not output.is_for_people:
        rows = ([*(getattr(app, name) for name in _COLUMNS), why] for app, why in zip(found, reasons, strict=True))
        records((*_COLUMNS, "reason"), rows, output)
        return
    wide = output is Format.WIDE
    header = [*["NAMESPACE"] * all_namespaces, "NAME", "QUEUE", "STATUS", "RUNNING", "WAITING", "AGE"]
    table(
        [*header, *(("USER", "PRIORITY", "REASON") if wide else ("WAITING FOR",))],
        (
            [
                *[app.namespace] * all_namespaces,
                *(app.app, app.queue or "<none>", app.status, app.running, app.waiting, between(app.created_at, now)),
                *((app.user_name, app.priority, why) if wide else (waiting.label(app.wait.code) if app.wait else "",)),
            ]
            for app, why in zip(found, reasons, strict=True)
        ),
        f"No apps found{f' in namespace {namespace}' if namespace else ''}.{elsewhere}",
    )
