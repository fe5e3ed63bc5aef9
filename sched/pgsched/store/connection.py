"""Connections that notice a dead peer, and errors that name their cause without the password."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pgsched.store import Unusable

Connection = psycopg.Connection[tuple[Any, ...]]

# Advisory locks: "pgsched" in ASCII, then a number.
LEADER_LOCK = 0x7067736368656401
MIGRATION_LOCK = 0x7067736368656402
PARTITION_LOCK = 0x7067736368656403

_OLDEST_SERVER = 14
_UNLESS_GIVEN = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_FORM = "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? # % in the password percent-encoded"
_FILE = "file:"


def connect(url: str, name: str = "pgsched", kind: type[Connection] = Connection) -> Connection:
    """An autocommit connection. `name` is what pg_stat_activity shows. `file:PATH` means the URL that is there now."""
    options: dict[str, Any] = (
        _UNLESS_GIVEN | _parse(_resolve(url)) | {"application_name": name, "client_encoding": "UTF8"}
    )
    connection = kind.connect(autocommit=True, **options)
    if (major := connection.info.server_version // 10_000) < _OLDEST_SERVER:
        connection.close()
        raise Unusable(f"PostgreSQL {major} is too old: pgsched needs version {_OLDEST_SERVER} or later")
    return connection


def _resolve(url: str) -> str:
    if not url.startswith(_FILE):
        return url
    path = Path(url.removeprefix(_FILE))
    try:
        text = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UnreadableUrl(f"cannot read the database URL from {path}: {error.strerror}") from None
    if not text:
        raise UnreadableUrl(f"cannot read the database URL from {path}: it is empty")
    try:
        _parse(text)
    except Unusable as error:
        raise UnreadableUrl(f"{path}: {error}") from None
    return text


def _parse(url: str) -> dict[str, Any]:
    # The parser's own messages quote the URL, and a password with a bare @ or / would end up in the host or port.
    try:
        options = conninfo_to_dict(url.strip())
    except (psycopg.ProgrammingError, UnicodeError):
        raise Unusable(f"the database URL is malformed: {_FORM}") from None
    strays = "@" in f"{options.get('host')}{options.get('dbname')}"
    if strays or str(options.get("port", "")).strip("0123456789,"):
        raise Unusable(f"the database URL is malformed: {_FORM}")
    return options


def one(connection: Connection, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None) -> Any:
    """The first column of the first row, or None without a row."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def describe(error: Exception) -> str:
    """One line, without the statement or the row that the server quotes."""
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return primary or " ".join(str(error).partition("\n")[0].split())


def remedied(error: Exception) -> str:
    if isinstance(error, Unusable | UnreadableUrl):
        return str(error)
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        remedy = "connect as the role that owns the schema sched or, only to read, as a member of pg_read_all_data"
    elif isinstance(error, psycopg.errors.DiskFull):
        remedy = "give it more disk, and lower --retention-days"
    elif isinstance(error, psycopg.errors.UndefinedTable):
        remedy = "if it is not being emptied or restored, drop the schemas sched and audit, and start pgsched"
    elif isinstance(error, psycopg.errors.LockNotAvailable):
        remedy = "a migration needs the tables to itself for a moment, so let any backup or long query end"
    elif is_misconfigured(error):
        remedy = "check the user, password and database in --database-url"
    else:
        remedy = "check that PostgreSQL is up, and that --database-url leads to its primary"
    return f"cannot use the database ({describe(error)}): {remedy}"


def is_misconfigured(error: Exception) -> bool:
    """Whether the server turned this role away. libpq gives no code for a failure to connect."""
    refusals = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf", "permission denied")
    return isinstance(error, psycopg.errors.InsufficientPrivilege | UnreadableUrl) or (
        isinstance(error, psycopg.OperationalError) and any(refusal in str(error) for refusal in refusals)
    )


def needs_new_password(url: str, error: Exception) -> bool:
    """Whether the server refused a password that this process cannot read again."""
    refusals = ("authentication failed", "not permitted to log in")
    is_refusal = isinstance(error, psycopg.OperationalError) and any(refusal in str(error) for refusal in refusals)
    return is_refusal and (not url.startswith(_FILE) or "PGPASSWORD" in os.environ)


class UnreadableUrl(psycopg.OperationalError):
    """A failure to connect like any other, since the file may be in the middle of being replaced."""


class ReadOnly(Unusable):
    """Unlike its kind, it may pass by itself, when a replica is promoted."""


def require_fit_to_lead(connection: Connection, url: str) -> None:
    """Raise Unusable for a server on which the scheduler could not keep its promises."""
    if (encoding := one(connection, "SHOW server_encoding")) != "UTF8":
        raise Unusable(f"the database's encoding is {encoding}: create it with ENCODING 'UTF8' TEMPLATE template0")
    if one(connection, "SHOW transaction_read_only") == "on":
        raise ReadOnly(
            "the database is read-only, as a replica is: give the primary's URL, "
            "or list every host and add target_session_attrs=read-write"
        )
    if _backend(connection) != connection.info.backend_pid and _shares_backends(url, connection):
        raise Unusable(
            "the database URL leads to a pooler in transaction mode, which cannot hold the leader's lock: "
            "connect to PostgreSQL directly, or use session mode"
        )


def _backend(connection: Connection) -> int:
    [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(pid)


def _shares_backends(url: str, first: Connection) -> bool:
    """A pooler in session mode gives each client one backend of its own."""
    with connect(url) as second:
        seen = {(client is first, _backend(client)) for client in (first, first, second, second, first)}
    return len(seen) != 2 or len({backend for _, backend in seen}) != 2
