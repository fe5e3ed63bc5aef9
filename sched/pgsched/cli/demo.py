"""`pgsched demo`: a guided run on a sandbox."""

import sys

import typer

from pgsched.cli.sandbox import running_sandbox, stay_up


def demo() -> None:
    """Schedule a workload on a sandbox, survive kill -9, and show the record in SQL."""
    with running_sandbox() as box:
        from pgsched.sandbox.demo import Demo

        scheduler = Demo(box).run()
        if sys.stdin.isatty() and sys.stdout.isatty():
            typer.echo(f"\nThe dashboard is at {scheduler.url}")
            stay_up(box)
