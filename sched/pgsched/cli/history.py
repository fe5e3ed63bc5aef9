"""`pgsched history`: what happened, in order."""

from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.messages import fail, note
from pgsched.cli.output import Format, Output, records, table
from pgsched.cli.source import Source, with_source


@with_source
def history(
    name: Annotated[
        str,
        typer.Argument(
            metavar="[NAMESPACE/NAME]",
            help="Only this pod or app, with all its namesakes.",
            callback=reading.text,
            autocompletion=completion.names,
        ),
    ] = "",
    namespace: reading.Namespace = None,
    all_namespaces: reading.AllNamespaces = False,
    node: Annotated[
        str,
        typer.Option(metavar="NAME", help="Only on this node.", callback=reading.text, autocompletion=completion.nodes),
    ] = "",
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND,...",
            help="Only these: app, arrived, waiting, started, resized, evicted, released, ended, node, config, leader.",
        ),
    ] = None,
    since: reading.Since = None,
    until: reading.Until = None,
    limit: reading.Limit = 500,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Show the latest events, the oldest first: those of the last day, or all of one pod or app.

    With -A it also shows changes of nodes, configuration and leader.
    """
    from pgsched.api.history import History
    from pgsched.explain.words import moment

    if name and all_namespaces:
        fail("a name belongs to one namespace: write NAMESPACE/NAME, without -A")
    named = None
    if name:
        namespace, name, named = reading.target(name, namespace, source)
    elif all_namespaces or (node and not namespace):
        namespace = ""
    else:
        namespace = namespace or source.namespace
    found = source.ask(History(namespace, name, named, node, kind or [], since, until, limit))
    if found.is_cut_short:
        note(f"Only the latest {limit:,} are shown: raise --limit, or give --until.")
    if not output.is_for_people:
        records(("at", "event", "namespace", "app", "pod", "node", "text"), found.events, output)
        return
    spaces, wide = not namespace, output is Format.WIDE
    table(
        ["TIME", *["NAMESPACE"] * spaces, "EVENT", *["APP"] * wide, "NAME", "NODE", "DETAIL"],
        (
            [
                *(moment(each.at), *[each.namespace] * spaces, each.kind, *[each.app] * wide),
                *(each.pod or each.app, each.node, each.text),
            ]
            for each in found.events
        ),
        f"Nothing happened{f' in namespace {namespace}' if namespace else ''} in that time.{found.hint}",
    )
