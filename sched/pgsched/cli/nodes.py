"""`pgsched nodes`: what each node offers, and how much of it is taken."""

from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.output import Format, Output, gauge, records, table
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import in_order, rough_amounts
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

    found, main = source.ask(Nodes(name))
    taints = [
        [f"{each.key}={each.value}:{each.effect}".replace("=:", ":") for each in use.node.taints] for use in found
    ]
    if not output.is_for_people:
        rows = (
            (use.node.node, use.status, use.node.allocatable, use.used, tainted, use.reserved_for, use.promised)
            for use, tainted in zip(found, taints, strict=True)
        )
        records(("node", "status", "allocatable", "used", "taints", "reserved_for", "promised"), rows, output)
        return
    wide = output is Format.WIDE
    offered = {name for use in found for name, amount in use.node.allocatable.items() if amount} - {PODS}
    resources = in_order(offered) if wide else main
    promised = any(use.promised for use in found)
    header = ["NAME", "STATUS", "PODS", *(name.upper() for name in resources)]
    table(
        header + ["PROMISED"] * promised + ["TAINTS", "RESERVED FOR"] * wide,
        (
            [
                *(use.node.node, use.status, f"{use.used.get(PODS, 0)}/{use.node.allocatable.get(PODS, 0)}"),
                *(gauge(name, use.used.get(name, 0), use.node.allocatable.get(name, 0)) for name in resources),
                *[rough_amounts(use.promised)] * promised,
                *[",".join(tainted) or "<none>", use.reserved_for] * wide,
            ]
            for use, tainted in zip(found, taints, strict=True)
        ),
        "No nodes found.",
    )
