"""Runs commands in this process, which spares each the start of an interpreter."""

import importlib

import typer
from typer.testing import CliRunner

from pgsched.cli.main import COMMANDS


def run_command(name, *arguments, url, status=0):
    """Returns all that it prints."""
    module, _, function = COMMANDS[name].partition(":")
    app = typer.Typer()
    app.command()(getattr(importlib.import_module(f"pgsched.cli.{module}"), function))
    done = CliRunner().invoke(app, [*arguments, "--database-url", url], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output
