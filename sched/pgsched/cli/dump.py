"""`pgsched dump`: the whole scheduling state."""

import json
import re
import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli.database import DatabaseUrl, snapshot
from pgsched.cli.messages import fail
from pgsched.cli.output import Format, document

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

FORMAT = 1
_NOT_PLAIN = re.compile(r"[^ -~]")


def dump(
    output: Annotated[Format, typer.Option("--output", "-o", metavar="json|yaml", case_sensitive=False)] = Format.JSON,
    database_url: DatabaseUrl = None,
) -> None:
    """Print every row of scheduling state, as of one moment, as JSON with one record to a line."""
    if output not in (Format.JSON, Format.YAML):
        fail("a dump is not one table: use -o json or -o yaml")
    with snapshot(database_url) as (connection, now):
        pieces = list(_pieces(connection, now))  # A slow reader of the output must not hold the snapshot open.
    if output is Format.JSON:
        sys.stdout.writelines(pieces)
    else:
        document(json.loads("".join(pieces)), output)


def _pieces(connection: "Connection", now: datetime) -> Iterator[str]:
    from importlib.metadata import version

    from pgsched.store.reads.dump import records, revision

    head = {"format": FORMAT, "version": version("pgsched"), "at": now.timestamp(), "revision": revision(connection)}
    yield f'{json.dumps(head)[:-1]}, "records": {{'
    for number, (kind, rows) in enumerate(groupby(records(connection), lambda row: row[0])):
        yield f"{',' if number else ''}\n{json.dumps(kind)}: ["
        for index, (_, body) in enumerate(rows):
            yield f"{',' if index else ''}\n{_NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], body)}"
        yield "\n]"
    yield "}}\n"
