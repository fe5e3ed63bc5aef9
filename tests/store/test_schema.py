import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import postgresql

from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.states import AppState, TaskState
from pgsched.sandbox import objects as k
from pgsched.store import Unusable, schema, tables, views
from pgsched.store.connection import MIGRATION_LOCK, connect, remedied
from store.rows import MONDAY, allocation, task
from support import eventually

REVISIONS = [script.revision for script in ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()][::-1]
CATALOG = """
    WITH tables AS (
        SELECT oid, relname FROM pg_class
        WHERE relnamespace = 'sched'::regnamespace AND relkind IN ('r', 'p') AND relname <> 'alembic_version')
    SELECT concat_ws(' ', relname, fact) FROM tables, LATERAL (
        SELECT pg_get_partkeydef(tables.oid)
        UNION ALL
        SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation,
            CASE WHEN attnotnull THEN 'NOT NULL' END, CASE WHEN attgenerated = 's' THEN pg_get_expr(adbin, adrelid) END)
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid = tables.oid AND contype IN ('p', 'f', 'u')
        UNION ALL
        SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = tables.oid
    ) facts (fact)"""


def test_replicas_that_start_together_migrate_once(pgsched, sql):
    with ThreadPoolExecutor(3) as pool:
        said = sorted(done.stdout.split()[0] for done in pool.map(pgsched, ["migrate"] * 3))
    assert said == ["Migrated", "The", "The"]
    assert sql("SELECT * FROM sched.alembic_version") == [(schema.HEAD,)] == [(REVISIONS[-1],)]


def test_of_two_that_wait_to_create_the_schema_one_does(database_url, sql):
    """A replica can catch up with its own head start."""
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(2) as pool:
        with connect(database_url) as holder:
            holder.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            found = pool.map(schema.migrate, [database_url] * 2)
            eventually(lambda: sql(waiting), equals=[(2,)])
        assert set(found) == {None, schema.HEAD}


def test_a_scheduler_binds_on_a_migrated_database_without_sqlalchemy(database_url, cluster, scheduler):
    schema.migrate(database_url)
    cluster.create(k.node("n"), k.pod("p"))
    replica = scheduler(env={"PYTHONPROFILEIMPORTTIME": "1"})
    eventually(cluster.placements, equals={"p": "n"})
    imported = {line.rpartition("|")[2].strip() for line in replica.log.splitlines()}
    assert "psycopg" in imported
    assert not imported & {"sqlalchemy", "alembic"}


def catalog(url):
    """A line for each table, column, key and index."""
    with connect(url) as connection:
        return {line for (line,) in connection.execute(CATALOG)}


def made_from(metadata, url):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
    with engine.begin() as connection:
        connection.execute(sqlalchemy.schema.CreateSchema(metadata.schema))
        metadata.create_all(connection)
    engine.dispose()
    return url


def test_the_tables_are_what_the_migrations_make(database_url, new_database):
    schema.migrate(database_url)
    described = catalog(made_from(tables.metadata, new_database()))
    assert described == catalog(database_url)
    assert "task_history RANGE (at)" in described


def test_the_views_have_the_columns_that_the_migrations_give_them(database_url, sql):
    schema.migrate(database_url)
    query = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = %s::regclass"
    for name, view in views.metadata.tables.items():
        described = {column.name: column.type.compile(postgresql.dialect()) for column in view.c}
        types = {column: kind.removesuffix(' COLLATE "C"').lower() for column, kind in described.items()}
        assert types == dict(sql(query, [name])), name


def test_the_checks_know_every_state_and_audit_explains_every_column(database_url, sql):
    schema.migrate(database_url)
    for name, states in {"app_state": AppState, "task_state": TaskState}.items():
        [(check,)] = sql("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = %s", [name])
        assert set(re.findall(r"\b[A-Z][a-z]+", check)) == set(states)
    uncommented = """SELECT attrelid::regclass, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
                     WHERE relnamespace = 'audit'::regnamespace AND col_description(attrelid, attnum) IS NULL"""
    assert sql(uncommented) == []


def test_a_migration_gives_way_to_a_long_reader(database_url, monkeypatch):
    monkeypatch.setattr(schema, "_TRIES", 1)
    schema.migrate(database_url, "0002")
    with connect(database_url) as backup, backup.transaction():
        backup.execute("TABLE sched.tasks")
        with pytest.raises(psycopg.errors.LockNotAvailable) as raised:
            schema.migrate(database_url)
    assert "let any backup or long query end" in remedied(raised.value)
    assert schema.migrate(database_url) == "0002"


def test_the_audit_role_sees_audit_and_nothing_else(database_url, replica, sql):
    replica().lead().save(Plan(MONDAY, Changes([task("p"), allocation("p")])))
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
