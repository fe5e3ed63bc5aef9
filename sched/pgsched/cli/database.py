"""How every command finds its database, and reports what is wrong with it."""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli.messages import fail
from pgsched.sandbox import SandboxError
from pgsched.store import Unusable

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

TIMEOUT_S = 60

DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        envvar="PGSCHED_DATABASE_URL",
        metavar="URL",
        show_default=False,
        help="postgresql://USER:PASSWORD@HOST/DATABASE, or file:PATH to read that from a file. "
        "Without it, the embedded database in your data folder is used.",
    ),
]


def in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


@contextlib.contextmanager
def located(url: str | None, *, create: bool = False) -> Iterator[str]:
    """The URL given, or that of the embedded database, which is started if need be. Errors end with one line."""
    import psycopg

    from pgsched.store.connection import remedied

    try:
        with contextlib.nullcontext(url) if url else _embedded(create) as found:
            yield found
    except SandboxError as error:
        fail(f"no --database-url was given, and the embedded database cannot start: {error}")
    except (Unusable, psycopg.Error) as error:
        fail(remedied(error))


@contextlib.contextmanager
def connected(url: str | None) -> Iterator["Connection"]:
    """An autocommit connection to a database whose schema is this version's. A call's refusal ends with one line."""
    from pgsched.api.call import Refused
    from pgsched.explain.lookup import Unknown
    from pgsched.store import schema
    from pgsched.store.connection import connect

    with located(url) as found, connect(found) as connection:
        schema.require_current(connection)
        try:
            yield connection
        except (Refused, Unknown) as error:
            fail(error)


@contextlib.contextmanager
def snapshot(url: str | None, timeout_s: float = TIMEOUT_S) -> Iterator[tuple["Connection", datetime]]:
    """A read-only view of one moment, and that moment."""
    import psycopg

    from pgsched.model.viewers import SEES_ALL
    from pgsched.store.reads import reading

    with connected(url) as connection:
        try:
            with reading(connection, timeout_s, SEES_ALL) as now:
                yield connection, now
        except psycopg.errors.QueryCanceled:
            fail(f"the query took more than {timeout_s:g} s: ask for a shorter time, or for one namespace")


@contextlib.contextmanager
def writing(url: str | None) -> Iterator[tuple["Connection", datetime]]:
    """An autocommit connection, and the database's time."""
    from pgsched.store.connection import one

    with connected(url) as connection:
        yield connection, one(connection, "SELECT now()")


def has_embedded() -> bool:
    return not in_a_pod() and (_folder() / "data").exists()


def _folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "pgsched"


def _embedded(create: bool) -> contextlib.AbstractContextManager[str]:
    if in_a_pod():
        fail("inside a pod, an embedded database would vanish with it: set PGSCHED_DATABASE_URL or --database-url")
    from pgsched.sandbox import postgres

    folder = _folder()
    # A second scheduler could not stand in for the first, whose server would go with it.
    if not create and (running := postgres.running_url(folder)):
        return contextlib.nullcontext(running)
    if not (create or has_embedded()):
        fail(f"there is no embedded database in {folder}: give --database-url, or set PGSCHED_DATABASE_URL")
    return postgres.embedded(folder)
