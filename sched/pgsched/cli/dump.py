"""`pgsched dump`: the whole scheduling state."""

import json
import re
import sys
from itertools import groupby

from pgsched.cli import reading
from pgsched.cli.database import DatabaseUrl

FORMAT = 1
_NOT_PLAIN = re.compile(r"[^ -~]")


def dump(database_url: DatabaseUrl = None) -> None:
    """Print every row of scheduling state, as of one moment, as JSON with one record to a line."""
    from importlib.metadata import version

    from pgsched.store.reads import dump as read

    write = sys.stdout.write
    with reading.snapshot(database_url) as (connection, now):
        head = {
            "format": FORMAT,
            "version": version("pgsched"),
            "at": now.timestamp(),
            "revision": read.revision(connection),
        }
        write(f'{json.dumps(head)[:-1]}, "records": {{')
        for number, (kind, rows) in enumerate(groupby(read.records(connection), lambda row: row[0])):
            write(f"{',' if number else ''}\n{json.dumps(kind)}: [")
            for index, (_, body) in enumerate(rows):
                write(f"{',' if index else ''}\n{_NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], body)}")
            write("\n]")
        write("}}\n")
