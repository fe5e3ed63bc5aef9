"""`pgsched queues`: the tree, with each queue's use against its limits."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.output import Format, Output, gauge, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import rough_amounts
from pgsched.model.queue_specs import lineage
from pgsched.model.resources import CPU, PODS

if TYPE_CHECKING:
    from pgsched.explain.budgets import Standing
    from pgsched.explain.queues import QueueUse

_COLUMNS = (
    "queue", "state", "weight", "running", "waiting", "allocated", "pending", "guaranteed", "deserved", "maximum",
    "budget", "budget_used", "budget_rate", "budget_runs_out_at", "budget_renews_at",
)  # fmt: skip


@with_source
def queues(
    queue: Annotated[
        str,
        typer.Argument(
            metavar="[QUEUE]",
            help="Only this one and those below it.",
            callback=reading.text,
            autocompletion=completion.queues,
        ),
    ] = "root",
    _namespace: reading.IgnoredNamespace = "",
    _all_namespaces: reading.IgnoredAllNamespaces = False,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Show the queue tree. Each bar is a queue's use against its maximum or, without one, the cluster's size.

    Budgets follow, each with its rate of use and the time at which it will run out at that rate.
    """
    from pgsched.api.queues import Queues
    from pgsched.explain.queues import main_resources

    root, path, every_budget = source.ask(Queues(queue))
    top = next(use for use in root.walk() if use.path == path)
    budgets: dict[str, list[Standing]] = {}
    for each in every_budget:
        budgets.setdefault(each.queue, []).append(each)
    if not output.is_for_people:
        records(_COLUMNS, ((*_record(use), *_of_budget(budgets.get(use.path, []))) for use in top.walk()), output)
        return
    wide = output is Format.WIDE
    resources = main_resources(root, 12, idle=12) if wide else main_resources(root)
    deserved = wide or any(use.spec.deserved for use in top.walk())

    def row(name: str, use: "QueueUse") -> list[object]:
        spec = use.spec
        return [
            name if use.state == "Open" else f"{name} ({use.state.lower()})",
            *(use.allocated.get(PODS, 0), use.pending.get(PODS, 0)),
            *(gauge(resource, use.allocated.get(resource, 0), use.ceiling.get(resource, 0)) for resource in resources),
            rough_amounts(spec.guaranteed),
            *[rough_amounts(spec.deserved)] * deserved,
            *[rough_amounts(spec.maximum), spec.weight] * wide,
        ]

    header = ["QUEUE", "RUNNING", "WAITING", *(name.upper() for name in resources), "GUARANTEED"]
    header += ["DESERVED"] * deserved + ["MAXIMUM", "WEIGHT"] * wide
    table(header, (row(*each) for each in _drawn(top, top.path, "")), "")
    # Those above it hold its pods back too.
    if shown := [each for each in every_budget if path in lineage(each.queue) or each.queue in lineage(path)]:
        typer.echo()
        table(["BUDGET", "RESOURCE", "PER", "USED", "RATE", "RUNS OUT", "RENEWS"], map(_budget_row, shown), "")


def _budget_row(each: "Standing") -> list[str]:
    return [each.queue, each.resource, each.per, each.use_in_words, each.rate_in_words, each.outlook, each.renewal]


def _of_budget(standings: list["Standing"]) -> tuple[object, ...]:
    """Each column is by resource, in the units of `usage`."""
    sized = [(each, 1000 if each.resource == CPU else 1) for each in standings]
    return (
        {each.resource: each.limit / size for each, size in sized},
        {each.resource: each.used / size for each, size in sized},
        {each.resource: each.rate / size for each, size in sized},
        {each.resource: datetime.fromtimestamp(each.runs_out_at, UTC) for each in standings if each.runs_out_at},
        {each.resource: datetime.fromtimestamp(each.renews_at, UTC) for each in standings},
    )


def _record(use: "QueueUse") -> tuple[object, ...]:
    spec, pods = use.spec, (use.allocated.get(PODS, 0), use.pending.get(PODS, 0))
    return (
        use.path,
        use.state,
        spec.weight,
        *pods,
        use.allocated,
        use.pending,
        spec.guaranteed,
        spec.deserved,
        spec.maximum,
    )


def _drawn(use: "QueueUse", name: str, trunk: str) -> Iterator[tuple[str, "QueueUse"]]:
    yield name, use
    for child in use.children:
        branch, below = ("└─ ", "   ") if child is use.children[-1] else ("├─ ", "│  ")
        yield from _drawn(child, f"{trunk}{branch}{child.name}", trunk + below)
