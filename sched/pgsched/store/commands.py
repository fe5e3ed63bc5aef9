"""Hands a request to the leader, and waits for what comes of it."""

import time

from pgsched.model.requests import Request, Result
from pgsched.store.connection import Connection, one
from pgsched.store.records import to_json

_POLL_S = 0.05


def submit(connection: Connection, request: Request) -> int:
    """Returns its id in `audit.commands`. Its own key and time are ignored."""
    query = """INSERT INTO sched.requests (body)
               VALUES (%s::jsonb - 'key' || jsonb_build_object('at', extract(epoch FROM clock_timestamp())))
               RETURNING id"""
    request_id: int = one(connection, query, [to_json(request)])
    return request_id


def result(connection: Connection, request_id: int, wait_s: float) -> Result | None:
    """None if it is still pending. The connection must not be in a transaction."""
    deadline = time.monotonic() + wait_s
    query = "SELECT outcome, detail FROM sched.command_history WHERE id = %s"
    while (row := connection.execute(query, [request_id]).fetchone()) is None and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return Result(*row) if row else None
