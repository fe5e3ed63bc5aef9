"""`pgsched kill`: ask the leader to end an app."""

import getpass
from typing import Annotated

import typer

from pgsched.cli.database import DatabaseUrl, connected, fail, printable


def kill(
    app: Annotated[str, typer.Argument(metavar="NAMESPACE/APP", help="As `pgsched apps` lists it.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="For an app given without one.")] = "default",
    database_url: DatabaseUrl = None,
) -> None:
    """End an app: its pods are deleted, running or not."""
    import difflib

    from pgsched.store import leadership, queries

    namespace, app_id = app.split("/", 1) if "/" in app else (namespace, app)
    with connected(database_url) as connection:
        if leadership.led_by_shadow(connection):
            fail("pgsched only watches this cluster (--shadow), so it kills nothing: use kubectl")
        if not queries.request_kill(connection, f"{namespace}/{app_id}", _user()):
            near = difflib.get_close_matches(app_id, queries.app_ids(connection, namespace), cutoff=0.5)
            hint = f"Did you mean {' or '.join(near)}?" if near else "`pgsched apps -A` lists them."
            fail(f"there is no live app {app_id} in namespace {namespace}. {hint}")
        leader = queries.read_leader(connection)
    when = "" if leader and leader.active else " No scheduler is leading, so this will happen when one starts."
    typer.echo(printable(f"Asked for {namespace}/{app_id} to be killed.{when}"))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""
