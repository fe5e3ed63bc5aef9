import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.states import AppState, TaskState
from pgsched.store import Unusable, schema, tables
from pgsched.store.connection import MIGRATION_LOCK, connect, remedied
from store.rows import MONDAY, allocation, task
from support import eventually

REVISIONS = [script.revision for script in ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()][::-1]


def test_replicas_that_start_together_migrate_once(pgsched, sql):
    with ThreadPoolExecutor(3) as pool:
        said = sorted(done.stdout.split()[0] for done in pool.map(pgsched, ["migrate"] * 3))
    assert said == ["Migrated", "The", "The"]
    assert sql("SELECT * FROM sched.alembic_version") == [(schema.HEAD,)] == [(REVISIONS[-1],)]


def test_waiting_for_another_to_create_the_schema_loads_no_alembic(database_url, sql, monkeypatch):
    """A replica can catch up with its own head start."""
    monkeypatch.setitem(sys.modules, "alembic", None)
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(2) as pool:
        with connect(database_url) as holder:
            holder.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            found = pool.map(schema.migrate, [database_url] * 2)
            eventually(lambda: sql(waiting), equals=[(2,)])
        assert set(found) == {None, schema.HEAD}


def test_the_tables_and_the_migrations_agree(database_url, sql):
    schema.migrate(database_url)
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(database_url))
    with engine.connect() as connection:
        options = {"include_schemas": True, "version_table_schema": "sched"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
    engine.dispose()
    for name, states in {"app_state": AppState, "task_state": TaskState}.items():
        [(check,)] = sql("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = %s", [name])
        assert set(re.findall(r"\b[A-Z][a-z]+", check)) == set(states)
    uncommented = """SELECT attrelid::regclass, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
                     WHERE relnamespace = 'audit'::regnamespace AND col_description(attrelid, attnum) IS NULL"""
    assert sql(uncommented) == []


def test_the_script_for_an_empty_database_does_what_the_migrations_do(postgres, new_database):
    def dumped(*targets):
        url = new_database()
        for target in targets:
            schema.migrate(url, target)
        dump = [postgres.bin / "pg_dump", "--exclude-table-data=sched.usage_mark", "--restrict-key=same", url]
        return subprocess.check_output(dump, text=True).splitlines()

    assert dumped(schema.HEAD) == dumped(*REVISIONS), "run `make schema`"


def test_a_migration_gives_way_to_a_long_reader(database_url, monkeypatch):
    monkeypatch.setattr(schema, "_TRIES", 1)
    schema.migrate(database_url, "0002")
    with connect(database_url) as backup, backup.transaction():
        backup.execute("TABLE sched.tasks")
        with pytest.raises(psycopg.errors.LockNotAvailable) as raised:
            schema.migrate(database_url)
    assert "let any backup or long query end" in remedied(raised.value)
    assert schema.migrate(database_url) == "0002"


def test_the_audit_role_sees_audit_and_nothing_else(database_url, seat, sql):
    seat().lead().save(Plan(MONDAY, Changes([task("p"), allocation("p")])))
    with connect(database_url) as reader:
        reader.execute(f"SET ROLE {schema.AUDIT_ROLE}")
        for (view,) in sql("SELECT viewname FROM pg_views WHERE schemaname = 'audit'"):
            reader.execute(f"SELECT * FROM audit.{view}")
        assert reader.execute("SELECT pod FROM audit.cluster_at(now())").fetchall() == [("p",)]
        for statement in ("TABLE sched.pods", "TABLE sched.placement_history", "DELETE FROM audit.nodes"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(statement)


def test_a_role_needs_no_more_than_to_create_in_its_database(database_url, sql):
    [(database,)] = sql("SELECT current_database()")
    role = f"humble_{database}"
    sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    url = re.sub("//.*@", f"//{role}:secret@", database_url)
    with pytest.raises(Unusable, match=f"GRANT CREATE ON DATABASE {database} TO {role}"):
        schema.migrate(url)
    sql(f"GRANT CREATE ON DATABASE {database} TO {role}")
    hidden = sql(f"SELECT to_regrole('{schema.AUDIT_ROLE}')") != [(None,)]
    if hidden:
        sql(f"ALTER ROLE {schema.AUDIT_ROLE} RENAME TO {role}_hidden")
    try:
        schema.migrate(url)
        with connect(url) as connection:
            assert not schema.grant_audit(connection)
    finally:
        if hidden:
            sql(f"ALTER ROLE {role}_hidden RENAME TO {schema.AUDIT_ROLE}")
    assert sql("SELECT 1 FROM audit.placements") == []
