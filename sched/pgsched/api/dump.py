"""The whole scheduling state."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version
from itertools import groupby

from pgsched.api.call import Call, Context
from pgsched.store.connection import Connection
from pgsched.store.reads.dump import records, revision

FORMAT = 1
_NOT_PLAIN = re.compile(r"[^ -~]")


class Dump(Call[str], frozen=True):
    def answer(self, context: Context) -> str:
        """JSON, with one record to a line."""
        return "".join(_pieces(context.connection, context.now))


def _pieces(connection: Connection, now: datetime) -> Iterator[str]:
    head = {"format": FORMAT, "version": version("pgsched"), "at": now.timestamp(), "revision": revision(connection)}
    yield f'{json.dumps(head)[:-1]}, "records": {{'
    for number, (kind, rows) in enumerate(groupby(records(connection), lambda row: row[0])):
        yield f"{',' if number else ''}\n{json.dumps(kind)}: ["
        for index, (_, body) in enumerate(rows):
            yield f"{',' if index else ''}\n{_NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], body)}"
        yield "\n]"
    yield "}}\n"
