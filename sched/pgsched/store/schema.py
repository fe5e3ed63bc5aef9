"""The schema's version, and migrations. Alembic is imported only if there is something to migrate."""

import contextlib
import time
from pathlib import Path

import psycopg

from pgsched.store import Unusable
from pgsched.store.connection import MIGRATION_LOCK, Connection, connect, one

HEAD = "0010"
AUDIT_ROLE = "pgsched_audit"

_PACKAGE = Path(__file__).parent.parent
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent.parent / "migrations"

_TRIES = 3


class SchemaTooNew(Unusable):
    def __init__(self, found: str) -> None:
        super().__init__(f"the database's schema ({found}) is newer than this pgsched knows ({HEAD}): upgrade pgsched")


def version(connection: Connection) -> str | None:
    """None for an empty database. Raises SchemaTooNew."""
    # Not to_regclass, whose cache may miss a migration that committed while this transaction waited for it.
    if not one(connection, "SELECT true FROM pg_tables WHERE (schemaname, tablename) = ('sched', 'alembic_version')"):
        return None
    found: str | None = one(connection, "SELECT max(version_num) FROM sched.alembic_version")
    refuse_newer(found)
    return found


def refuse_newer(found: str | None) -> None:
    if found and found > HEAD:
        raise SchemaTooNew(found)


def require_current(connection: Connection) -> None:
    """For commands that read the database and must not change its schema."""
    found = version(connection)
    if found is None:
        raise Unusable("this database has no pgsched schema: check the URL, or run `pgsched migrate`")
    if found != HEAD:
        raise Unusable(
            f"the database's schema ({found}) is older than this pgsched's ({HEAD}): use the scheduler's version of "
            "pgsched, or upgrade the scheduler. `pgsched migrate` would stop older replicas"
        )


def migrate(url: str, target: str = HEAD) -> str | None:
    """Bring the schema up to date, in one transaction, and return the version that it had."""
    with connect(url) as connection:
        if (found := version(connection)) == target:
            return found
        # A replica that freezes while it migrates must not keep the others out for ever.
        connection.execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = '30s'")
        try:
            for _ in range(_TRIES - 1):
                with contextlib.suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    return _upgrade(connection, target)
                time.sleep(1)
            return _upgrade(connection, target)
        except psycopg.errors.InsufficientPrivilege as error:
            user, database = connection.info.user, connection.info.dbname
            raise Unusable(
                f"role {user} may not migrate the schema ({error.diag.message_primary}): "
                f"run `GRANT CREATE ON DATABASE {database} TO {user}`, or connect as the schema's owner"
            ) from None
        except (psycopg.errors.DuplicateTable, psycopg.errors.DuplicateFunction) as error:
            raise Unusable(
                f"the schema sched does not match its recorded version ({error.diag.message_primary}): "
                "restore a whole backup, or drop the schemas sched and audit to start afresh"
            ) from None


def _lock(connection: Connection) -> str | None:
    """Wait for any other migration, and return the version that it leaves."""
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
    if not one(connection, "SELECT true FROM pg_namespace WHERE nspname = 'sched'"):
        connection.execute("CREATE SCHEMA sched")
    return version(connection)


def _upgrade(connection: Connection, target: str) -> str | None:
    import sqlalchemy
    from alembic import command
    from alembic.config import Config

    connection.autocommit = False
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connection, use_native_hstore=False)
    try:
        with engine.begin() as transaction:
            if (found := _lock(connection)) != target:
                # An older leader's cycles queue up behind this, so it must not wait out a backup.
                connection.execute("SET LOCAL lock_timeout = '2s'")
                config = Config(attributes={"connection": transaction})
                config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
                command.upgrade(config, target)
                if target == HEAD:
                    grant_audit(connection)
            return found
    except sqlalchemy.exc.DBAPIError as error:
        raise error.orig or error from None


def grant_audit(connection: Connection) -> bool:
    """Let the read-only role see `audit`. False if there is no such role, and this one may not create it."""
    exists = f"SELECT to_regrole('{AUDIT_ROLE}') IS NOT NULL"
    if not one(connection, exists):
        try:
            with connection.transaction():
                connection.execute(f"CREATE ROLE {AUDIT_ROLE} NOLOGIN")
        except psycopg.errors.InsufficientPrivilege:
            return False
        except (psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
            pass  # Roles belong to the whole server, and another database's migration was quicker.
    connection.execute(
        f"""SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
            GRANT USAGE ON SCHEMA audit TO {AUDIT_ROLE}; GRANT SELECT ON ALL TABLES IN SCHEMA audit TO {AUDIT_ROLE}"""
    )
    return True
