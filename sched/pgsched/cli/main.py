"""The `pgsched` command."""

import atexit
import gc
import importlib
import sys
from typing import Annotated

import typer

COMMANDS = {
    "run": "run:run",
    "status": "status:status",
    "why": "why:why",
    "apps": "apps:apps",
    "queues": "queues:queues",
    "nodes": "nodes:nodes",
    "history": "history:history",
    "usage": "usage:usage",
    "dump": "dump:dump",
    "simulate": "simulate:simulate",
    "check": "check:check",
    "kill": "kill:kill",
    "drain": "drain:drain",
    "migrate": "migrate:migrate",
    "config": "config:app",
    "demo": "demo:demo",
    "sandbox": "sandbox:sandbox",
}
"""Each is a function, or a Typer of subcommands, in a module of this package."""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"pgsched {version('pgsched')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """A Kubernetes batch scheduler whose memory is PostgreSQL."""


def main() -> None:
    atexit.register(gc.freeze)  # Collecting what the imports made would take longer than most queries.
    # Typer's tracebacks can show variables, and those hold the database's password.
    app = typer.Typer(callback=_options, no_args_is_help=True, pretty_exceptions_enable=False)
    # Only the command that is named is imported.
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(importlib.import_module(f"pgsched.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    app(prog_name="pgsched")
