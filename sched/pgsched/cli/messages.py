"""What commands say on standard error."""

import sys
from typing import NoReturn

import typer

from pgsched.explain.words import printable as printable


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def fail(message: object) -> NoReturn:
    sys.exit(f"error: {printable(message)}")
