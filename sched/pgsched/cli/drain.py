"""`pgsched drain`: have nodes empty by a given time."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from pgsched.cli import completion, reading
from pgsched.cli.controls import report
from pgsched.cli.messages import fail, printable
from pgsched.cli.output import Format, Output, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain import times
from pgsched.explain.words import count, listed, moment

if TYPE_CHECKING:
    from pgsched.explain.drains import DrainStatus

T = TypeVar("T")

_NAMED = 5


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, callback=reading.text, show_default=False)


@with_source
def drain(
    node: Annotated[
        str,
        typer.Argument(metavar="[NODE]", callback=reading.text, autocompletion=completion.nodes, show_default=False),
    ] = "",
    selector: Annotated[
        str, _option("--selector", "-l", metavar="LABELS", help="The nodes with these labels, also those yet to come.")
    ] = "",
    at: Annotated[str, _option("--at", metavar="TIME", help="now, 2h (from now), or 2027-01-31 14:30.")] = "",
    until: Annotated[str, _option("--until", metavar="TIME", help="When the nodes are free again.")] = "",
    length: Annotated[str, _option("--for", metavar="DURATION", help="The same, counted from --at.")] = "",
    reason: Annotated[str, _option("--reason", metavar="TEXT", help="For the record.")] = "",
    cancel: Annotated[bool, typer.Option("--cancel", help="Free the nodes now.")] = False,
    _namespace: reading.IgnoredNamespace = "",
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Let a node take only pods that will have ended by a time. Nothing is evicted. Alone, it lists the drains."""
    from pgsched.api.drains import CancelDrain, DrainNodes, Drains

    if cancel and (at or until or length):
        fail("--cancel takes no time")
    if until and length:
        fail("give either --until or --for")
    if cancel:
        report(source, source.ask(CancelDrain(node, selector, reason)))
    elif at:
        # Times are read here, in the zone of whoever typed them.
        now = datetime.now(UTC)
        start = _read("--at", times.parse_future, at, now).timestamp()
        end = _read("--until", times.parse_future, until, now).timestamp() if until else None
        end = start + _read("--for", times.parse_duration, length) if length else end
        report(source, submitted := source.ask(DrainNodes(start, end, node, selector, reason)))
        for each in source.ask(Drains()):
            if each.drain.key in submitted.requests and each.drain.at == start:
                typer.echo("\n".join(map(printable, filter(None, _described(each)))))
    elif node or selector or until or length or reason:
        fail("say when, as in --at 2h or --at now. `pgsched drain` alone lists the drains")
    else:
        _list(source.ask(Drains()), output)


def _read(option: str, parse: Callable[..., T], *given: object) -> T:
    try:
        return parse(*given)
    except ValueError as error:
        fail(f"{option}: {error}")


def _described(status: "DrainStatus") -> list[str]:
    if not status.nodes:
        return [f"No node has these labels yet. Any that comes is drained {status.period}."]
    nodes = listed(list(status.nodes)[:_NAMED], len(status.nodes))
    pods = f"{count(len(status.pods), 'pod')} {'still running' if status.has_begun else 'may still run then'}"
    return [f"Draining {nodes}, {status.period}.", f"{pods}: {_pods(status, _NAMED)}." if status.pods else ""]


def _pods(status: "DrainStatus", most: int | None) -> str:
    return listed(_names(status)[:most], sum(status.nodes.values()))


def _names(status: "DrainStatus") -> list[str]:
    return [f"{each.namespace}/{each.pod}" for each in status.pods]


def _period(status: "DrainStatus") -> list[datetime | None]:
    return [datetime.fromtimestamp(when, UTC) if when else None for when in (status.drain.at, status.drain.until)]


def _list(found: list["DrainStatus"], output: Format) -> None:
    if not output.is_for_people:
        rows = (
            (each.drain.key, *_period(each), each.drain.by, each.drain.reason, list(each.nodes), _names(each))
            for each in found
        )
        records(("target", "at", "until", "requested_by", "reason", "nodes", "still_running"), rows, output)
        return
    table(
        ["TARGET", "NODES", "AT", "UNTIL", "BY", "REASON", "STILL RUNNING THEN"],
        (
            [
                *(each.drain.key, len(each.nodes), *(moment(when) if when else "-" for when in _period(each))),
                *(each.drain.by, each.drain.reason, _pods(each, None if output is Format.WIDE else 3) or "<none>"),
            ]
            for each in found
        ),
        "No node is to be drained.",
    )
