"""`pgsched nodes`: what each node offers, and how much of it is taken."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.output import Format, Output, gauge, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import count, in_order, moment, rough_amounts, taint
from pgsched.model.resources import PODS


@with_source
def nodes(
    name: Annotated[
        str,
        typer.Argument(metavar="[NODE]", help="Only this one.", callback=reading.text, autocompletion=completion.nodes),
    ] = "",
    _namespace: reading.IgnoredNamespace = "",
    _all_namespaces: reading.IgnoredAllNamespaces = False,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """List nodes with what is requested on them, by the pods of every scheduler."""
    from pgsched.api.nodes import Nodes

    found, main, drains = source.ask(Nodes(name))
    # The soonest of a node's drains is written last.
    drained = {
        node: (datetime.fromtimestamp(each.drain.at, UTC), pods)
        for each in reversed(drains)
        for node, pods in each.nodes.items()
    }
    drain_cells = {node: f"{moment(at)}, {count(pods, 'pod')} still running" for node, (at, pods) in drained.items()}
    taints = [list(map(taint, use.node.taints)) for use in found]
    if not output.is_for_people:
        rows = (
            (
                *(use.node.node, use.status, use.node.allocatable, use.used, tainted, use.reserved_for, use.promised),
                *drained.get(use.node.node, (None, None)),
            )
            for use, tainted in zip(found, taints, strict=True)
        )
        columns = "node status allocatable used taints reserved_for promised drain_at still_running"
        records(columns.split(), rows, output)
        return
    wide = output is Format.WIDE
    offered = {name for use in found for name, amount in use.node.allocatable.items() if amount} - {PODS}
    resources = in_order(offered) if wide else main
    promised = any(use.promised for use in found)
    header = ["NAME", "STATUS", "PODS", *(name.upper() for name in resources)]
    table(
        header + ["PROMISED"] * promised + ["DRAIN"] * bool(drained) + ["TAINTS", "RESERVED FOR"] * wide,
        (
            [
                *(use.node.node, use.status, f"{use.used.get(PODS, 0)}/{use.node.allocatable.get(PODS, 0)}"),
                *(gauge(name, use.used.get(name, 0), use.node.allocatable.get(name, 0)) for name in resources),
                *[rough_amounts(use.promised)] * promised,
                *[drain_cells.get(use.node.node, "")] * bool(drained),
                *[",".join(tainted) or "<none>", use.reserved_for] * wide,
            ]
            for use, tainted in zip(found, taints, strict=True)
        ),
        "No nodes found.",
    )
