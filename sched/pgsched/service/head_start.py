"""Lets PostgreSQL give an empty database its schema while this process is still importing."""

import contextlib
import threading

from pgsched.store import schema
from pgsched.store.connection import connect, require_fit_to_lead


def create_schema_meanwhile(url: str | None) -> None:
    if url:
        threading.Thread(target=_create_schema, args=[url], daemon=True).start()


def _create_schema(url: str) -> None:
    # The replica meets the same trouble, and reports it.
    with contextlib.suppress(Exception), connect(url) as connection:
        require_fit_to_lead(connection, url)
        # An upgrade stops older replicas, so it waits until this one has shown that it can start.
        if schema.version(connection) is None:
            schema.migrate(url)
