"""Finds the rows that PostgreSQL will not take, so that the others can be written without them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import psycopg

from pgsched.store.connection import Connection, describe

Item = TypeVar("Item")

_CLASSES = ("22", "23", "54", "P0")
"""Of SQLSTATE: a bad value, a constraint, one of the server's limits, and what a trigger raises."""
_LONGEST_REASON = 300


class RefusedWrite(NamedTuple):
    item: object
    """A record, an effect or an entry of history."""
    reason: str


def is_refusal(error: BaseException) -> bool:
    """Whether the data was at fault. Anything else, such as a full disk, is an outage."""
    return isinstance(error, psycopg.Error) and (error.sqlstate or "").startswith(_CLASSES)


def write_what_is_taken(
    connection: Connection, items: list[Item], write: Callable[[list[Item]], object]
) -> list[tuple[Item, str]]:
    """Returns the items that were refused, and why. Needs an open transaction, and no pipeline."""
    if not items:
        return []
    try:
        with connection.transaction():
            write(items)
    except psycopg.Error as error:
        if not is_refusal(error):
            raise
        if len(items) == 1:
            return [(items[0], describe(error)[:_LONGEST_REASON])]
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return [refused for half in halves for refused in write_what_is_taken(connection, half, write)]
    return []
