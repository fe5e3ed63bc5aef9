"""`pgsched usage`: who has held how much, for how long."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from pgsched.cli import reading
from pgsched.cli.messages import note
from pgsched.cli.output import Format, Output, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import count, in_order, moment
from pgsched.model.resources import CPU, PODS, is_bytes

_ZERO = Decimal(0)
_GROUPS = "queue, namespace, user, month or label:KEY."


@with_source
def usage(
    since: reading.Since = None,
    until: reading.Until = None,
    by: Annotated[
        list[str] | None,
        typer.Option(envvar="PGSCHED_BY", metavar="GROUP,...", show_default="queue", help=_GROUPS),
    ] = None,
    month: Annotated[
        str | None,
        typer.Option(envvar="PGSCHED_MONTH", metavar="YYYY-MM", help="This month, or each of 2026-10..2026-12."),
    ] = None,
    price: Annotated[
        list[str] | None,
        typer.Option(envvar="PGSCHED_PRICE", metavar="RESOURCE=PRICE", help="For an hour of a core, a GiB or a unit."),
    ] = None,
    price_file: Annotated[
        Path | None,
        typer.Option("--prices", envvar="PGSCHED_PRICES", metavar="FILE", help="YAML with a price for each resource."),
    ] = None,
    namespace: reading.Namespace = None,
    all_namespaces: reading.AllNamespaces = False,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Sum what bound pods requested, over time, in all namespaces unless -n names one. By default, for 7 days.

    The table is in hours: core-hours, GiB-hours, GPU-hours. JSON, YAML and CSV are in resource-seconds.
    """
    from pgsched.api.usage import Usage
    from pgsched.cli import prices
    from pgsched.explain.chargeback import MONTH, cost

    priced = prices.read(price_file, price or [])
    found = source.ask(Usage(since, until, by or [], "" if all_namespaces else namespace or "", month))
    groups, totals = found.groups, dict(found.totals)
    resources = sorted(in_order(name for seconds in totals.values() for name in seconds), key=lambda name: name == PODS)
    if found.estimated:
        note(f"The end of {count(found.estimated, 'pod')} is estimated, and may have been later: see audit.placements.")
    for mismatch in prices.mismatches(priced, resources) if priced and totals else ():
        note(mismatch)

    def rank(group: tuple[str, ...]) -> tuple[object, ...]:
        return group[groups.index(MONTH)] if MONTH in groups else "", -totals[group].get(CPU, 0), group

    rows = [(each, totals[each], [cost(totals[each], priced)] * bool(priced)) for each in sorted(totals, key=rank)]
    if not output.is_for_people:
        plain = ((*group, {name: float(its) for name, its in seconds.items()}, *due) for group, seconds, due in rows)
        records((*groups, "resource_seconds", *["cost"] * bool(priced)), plain, output)
        return
    if len(rows) > 1:
        whole = {name: sum((seconds.get(name, _ZERO) for seconds in totals.values()), _ZERO) for name in resources}
        billed = [sum((each for *_, due in rows for each in due), _ZERO)] * bool(priced)
        rows.append((("TOTAL", *[" "] * (len(groups) - 1)), whole, billed))
    table(
        [*(group.upper() for group in groups), *map(_title, resources), *["COST"] * bool(priced)],
        (
            [
                *(name or "<none>" for name in group),
                *(_hours(name, float(seconds.get(name, 0))) for name in resources),
                *(f"{each:,}" for each in due),
            ]
            for group, seconds, due in rows
        ),
        f"Nothing ran between {moment(found.start)} and {moment(found.end)}.{found.hint}",
    )


def _title(resource: str) -> str:
    unit = "core-hours" if resource == CPU else "GiB-hours" if is_bytes(resource) else "hours"
    return f"{resource.upper()} ({unit})"


def _hours(resource: str, seconds: float) -> str:
    hours = seconds / 3600 / (2**30 if is_bytes(resource) else 1)
    return "0" if not hours else f"{hours:,.1f}" if hours >= 10 else f"{hours:.4f}" if hours < 0.1 else f"{hours:.2f}"
