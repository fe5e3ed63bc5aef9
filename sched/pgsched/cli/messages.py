"""What commands say on standard error."""

import sys
from typing import NoReturn

import typer


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def fail(message: object) -> NoReturn:
    sys.exit(f"error: {printable(message)}")


def printable(text: object) -> str:
    """Tenants write some of what is shown, and must not be able to steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))
