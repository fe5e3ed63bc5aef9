"""`pgsched usage`: who has held how much, for how long."""

from typing import Annotated

import typer

from pgsched.cli import reading
from pgsched.cli.messages import note
from pgsched.cli.output import Format, Output, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import count, in_order, moment
from pgsched.model.resources import CPU, PODS, is_bytes


@with_source
def usage(
    since: reading.Since = "7d",
    until: reading.Until = None,
    by: Annotated[
        list[str] | None,
        typer.Option(envvar="PGSCHED_BY", metavar="GROUP,...", show_default="queue", help="queue, namespace or user."),
    ] = None,
    namespace: reading.Namespace = None,
    all_namespaces: reading.AllNamespaces = False,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Sum what bound pods requested, over time, in all namespaces unless -n names one.

    The table is in hours: core-hours, GiB-hours, GPU-hours. JSON, YAML and CSV are in resource-seconds.
    """
    from pgsched.api.usage import Usage

    found = source.ask(Usage(since or "7d", until, by or [], "" if all_namespaces else namespace or ""))
    groups, totals = found.groups, dict(found.totals)
    if found.estimated:
        note(f"The end of {count(found.estimated, 'pod')} is estimated, and may have been later: see audit.placements.")
    ranked = sorted(totals.items(), key=lambda item: (-item[1].get(CPU, 0), item[0]))
    if not output.is_for_people:
        records((*groups, "resource_seconds"), ((*group, seconds) for group, seconds in ranked), output)
        return
    resources = sorted(in_order(name for seconds in totals.values() for name in seconds), key=lambda name: name == PODS)
    if len(ranked) > 1:
        whole = {name: sum(seconds.get(name, 0) for seconds in totals.values()) for name in resources}
        ranked.append((("TOTAL", *[" "] * (len(groups) - 1)), whole))
    table(
        [*(group.upper() for group in groups), *map(_title, resources)],
        (
            [*(name or "<none>" for name in group), *(_hours(name, seconds.get(name, 0)) for name in resources)]
            for group, seconds in ranked
        ),
        f"Nothing ran between {moment(found.start)} and {moment(found.end)}.{found.hint}",
    )


def _title(resource: str) -> str:
    unit = "core-hours" if resource == CPU else "GiB-hours" if is_bytes(resource) else "hours"
    return f"{resource.upper()} ({unit})"


def _hours(resource: str, seconds: float) -> str:
    hours = seconds / 3600 / (2**30 if is_bytes(resource) else 1)
    return "0" if not hours else f"{hours:,.1f}" if hours >= 10 else f"{hours:.4f}" if hours < 0.1 else f"{hours:.2f}"
