"""`pgsched kill`: ask the leader to end an app."""

import getpass
from typing import Annotated

import typer

from pgsched.cli import reading
from pgsched.cli.database import DatabaseUrl, connected
from pgsched.cli.messages import fail, printable


def kill(
    app: Annotated[
        str, typer.Argument(metavar="NAMESPACE/APP", help="As `pgsched apps` lists it.", callback=reading.text)
    ],
    namespace: reading.Namespace = None,
    database_url: DatabaseUrl = None,
) -> None:
    """End an app: its pods are deleted, running or not."""
    from pgsched.explain.lookup import nearest
    from pgsched.store import leadership, queries
    from pgsched.store.reads import leaders

    namespace, app_id, kind = reading.target(app, namespace)
    if kind == "pod":
        fail(f"this ends whole apps. For one pod, use `kubectl delete pod -n {namespace} {app_id}`")
    with connected(database_url) as connection:
        if leadership.led_by_shadow(connection):
            fail("pgsched only watches this cluster (--shadow), so it kills nothing: use kubectl")
        if not queries.request_kill(connection, f"{namespace}/{app_id}", _user()):
            near = nearest(app_id, queries.app_ids(connection, namespace))
            hint = f"Did you mean {' or '.join(near)}?" if near else "`pgsched apps -A` lists them."
            fail(f"there is no live app {app_id} in namespace {namespace}. {hint}")
        leader = leaders.last(connection)
    when = "" if leader and leader.active else " No scheduler is leading, so this will happen when one starts."
    typer.echo(printable(f"Asked for {namespace}/{app_id} to be killed.{when}"))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""
