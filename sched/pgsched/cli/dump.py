"""`pgsched dump`: the whole scheduling state."""

import json
import sys
from typing import Annotated

import typer

from pgsched.cli.messages import fail
from pgsched.cli.output import Format, document
from pgsched.cli.source import Source, with_source


@with_source
def dump(
    output: Annotated[Format, typer.Option("--output", "-o", metavar="json|yaml", case_sensitive=False)] = Format.JSON,
    *,
    source: Source,
) -> None:
    """Print every row of scheduling state, as of one moment, as JSON with one record to a line."""
    from pgsched.api.dump import Dump

    if output not in (Format.JSON, Format.YAML):
        fail("a dump is not one table: use -o json or -o yaml")
    text = source.ask(Dump())
    if output is Format.JSON:
        sys.stdout.write(text)
    else:
        document(json.loads(text), output)
