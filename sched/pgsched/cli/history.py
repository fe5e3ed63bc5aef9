"""`pgsched history`: what happened, in order."""

from dataclasses import replace
from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.database import DatabaseUrl, snapshot
from pgsched.cli.messages import fail, note
from pgsched.cli.output import Format, Output, records, table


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
    database_url: DatabaseUrl = None,
) -> None:
    """Show the latest events, the oldest first: those of the last day, or all of one pod or app.

    With -A it also shows changes of nodes, configuration and leader.
    """
    from pgsched.explain import lookup, timeline
    from pgsched.explain.words import moment
    from pgsched.model.owners import Owner
    from pgsched.store.reads import events
    from pgsched.store.reads.pods import PodRun

    kinds = reading.choices("--kind", kind, events.KINDS) or events.KINDS
    if name and all_namespaces:
        fail("a name belongs to one namespace: write NAMESPACE/NAME, without -A")
    with snapshot(database_url) as (connection, now):
        start, end = reading.period(since or ("1970-01-02" if name or until else "24h"), until, now)
        # The leader's clock may run ahead of the database's.
        scope = events.Scope(start, end if until else None, node=node)
        if name:
            run = lookup.find(connection, *reading.target(name, namespace)).run
            scope = replace(scope, namespace=run.namespace)
            app = run.ref.id if isinstance(run, Owner) else run.app
            scope = replace(scope, pod=run.pod) if isinstance(run, PodRun) else replace(scope, app=app)
        elif not all_namespaces and (namespace or not node):
            scope = replace(scope, namespace=namespace or reading.DEFAULT_NAMESPACE)
        found = events.latest(connection, scope, limit + 1, kinds)
        hint = ""
        if not (found or name):
            hint = reading.node_hint(connection, node) or reading.namespace_hint(connection, scope.namespace)
    if len(found) > limit:
        note(f"Only the latest {limit:,} are shown: raise --limit, or give --until.")
        del found[0]
    if not output.is_for_people:
        rows = (
            (each.at, each.kind, each.namespace, each.app, each.pod, each.node, timeline.worded(each)) for each in found
        )
        records(("at", "event", "namespace", "app", "pod", "node", "text"), rows, output)
        return
    spaces, wide = not scope.namespace, output is Format.WIDE
    table(
        ["TIME", *["NAMESPACE"] * spaces, "EVENT", *["APP"] * wide, "NAME", "NODE", "DETAIL"],
        (
            [
                *(moment(each.at), *[each.namespace] * spaces, each.kind, *[each.app] * wide),
                *(each.pod or each.app, each.node, timeline.worded(each)),
            ]
            for each in found
        ),
        f"Nothing happened{f' in namespace {scope.namespace}' if scope.namespace else ''} in that time.{hint}",
    )
