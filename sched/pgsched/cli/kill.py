"""`pgsched kill`: ask the leader to end an app."""

from typing import Annotated

import typer

from pgsched.cli import reading
from pgsched.cli.messages import fail, printable
from pgsched.cli.source import Source, with_source


@with_source
def kill(
    app: Annotated[
        str, typer.Argument(metavar="NAMESPACE/APP", help="As `pgsched apps` lists it.", callback=reading.text)
    ],
    namespace: reading.Namespace = None,
    *,
    source: Source,
) -> None:
    """End an app: its pods are deleted, running or not."""
    from pgsched.api.kill import Kill

    namespace, app_id, kind = reading.target(app, namespace, source)
    if kind == "pod":
        fail(f"this ends whole apps. For one pod, use `kubectl delete pod -n {namespace} {app_id}`")
    typer.echo(printable(source.ask(Kill(namespace, app_id))))
