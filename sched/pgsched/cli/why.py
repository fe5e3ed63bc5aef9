"""`pgsched why`: why a pod or an app waits, runs where it does, or ended."""

import shutil
import sys
import textwrap
from typing import Annotated

import typer

from pgsched.cli import completion, reading
from pgsched.cli.messages import fail, printable
from pgsched.cli.output import Format, Output, document, records
from pgsched.cli.source import Source, with_source
from pgsched.explain.explanation import Explanation


@with_source
def why(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAMESPACE/NAME",
            help="A pod, an app or an owner such as a Job, live or gone.",
            callback=reading.text,
            autocompletion=completion.names,
        ),
    ],
    namespace: reading.Namespace = None,
    all_namespaces: reading.AllNamespaces = False,
    pod: Annotated[bool, typer.Option("--pod", help="The name is a pod's.")] = False,
    app: Annotated[bool, typer.Option("--app", help="The name is an app's.")] = False,
    uid: Annotated[
        str,
        typer.Option(
            metavar="UID", help="Picks an earlier one of this name. Its start will do.", callback=reading.text
        ),
    ] = "",
    steps: Annotated[
        int, typer.Option(min=1, help="How much work to spend on trying advice. A second is about 10,000.")
    ] = 20_000,
    output: Output = Format.TEXT,
    *,
    source: Source,
) -> None:
    """Say why a pod or an app waits, runs where it does, or ended."""
    from pgsched.api.why import Why

    if pod and app:
        fail("give --pod or --app, not both")
    anywhere = all_namespaces and "/" not in name
    namespace, name, kind = reading.target(name, namespace, source)
    told = source.ask(Why(namespace, name, "pod" if pod else "app" if app else kind, uid, anywhere, steps))
    if output.is_for_people:
        _print(told)
    elif output is Format.CSV:
        lines = [(section.title, line) for section in told.sections for line in section.lines]
        records(("section", "text"), [("Summary", told.summary), *lines], output)
    else:
        document(told, output)


def _print(told: Explanation) -> None:
    # A pipe gets whole lines, so that grep finds whole phrases.
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else sys.maxsize

    def wrapped(text: str, first: str = "", rest: str = "") -> str:
        return textwrap.fill(
            printable(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
        )

    typer.echo(wrapped(told.summary))
    for section in told.sections:
        typer.secho(f"\n{section.title}", bold=True)
        for line in section.lines:
            typer.echo(wrapped(line, "  ", "    "))
