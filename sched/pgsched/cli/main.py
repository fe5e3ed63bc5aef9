"""The `pgsched` command."""

import atexit
import gc
import importlib
import sys
from typing import Annotated

import typer

from pgsched.cli import KUBECTL_PLUGIN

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
    "hold": "controls:hold",
    "release": "controls:release",
    "top": "controls:top",
    "move": "controls:move",
    "kill": "controls:kill",
    "drain": "drain:drain",
    "migrate": "migrate:migrate",
    "config": "config:app",
    "demo": "demo:demo",
    "sandbox": "sandbox:sandbox",
}
"""Each is a function, or a Typer of subcommands, in a module of this package."""
_LEADING = ("--context", "--kubeconfig", "--namespace", "-n", "--server", "--server-ca", "--service", "--token-file")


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
    _run("pgsched", sys.argv[1:])


def kubectl_plugin() -> None:
    """As with kubectl, the options that say where to look may also come before the command."""
    words, leading = sys.argv[1:], list[str]()
    while words and words[0].partition("=")[0] in _LEADING:
        length = 1 if "=" in words[0] else 2
        leading, words = leading + words[:length], words[length:]
    end = words.index("--") if "--" in words else len(words)
    _run(KUBECTL_PLUGIN, [*words[:end], *leading, *words[end:]] if words else [])


def _run(program: str, words: list[str]) -> None:
    atexit.register(gc.freeze)  # Collecting what the imports made would take longer than most queries.
    # Typer's tracebacks can show variables, and those hold the database's password.
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        add_completion=program != KUBECTL_PLUGIN,
    )
    # Only the command that is named is imported.
    for name in [name for name in words[:1] if name in COMMANDS] or COMMANDS:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(importlib.import_module(f"pgsched.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    app(words, prog_name=program)
