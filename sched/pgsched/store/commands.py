"""Hands a request to the leader."""

from pgsched.model.requests import Request
from pgsched.store.connection import Connection, one
from pgsched.store.records import to_json


def submit(connection: Connection, request: Request) -> int:
    """Returns its id in `audit.commands`. Its own key and time are ignored."""
    query = """INSERT INTO sched.requests (body)
               VALUES (%s::jsonb - 'key' || jsonb_build_object('at', extract(epoch FROM clock_timestamp())))
               RETURNING id"""
    request_id: int = one(connection, query, [to_json(request)])
    return request_id
