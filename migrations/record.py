"""Writes `fresh.sql`: all that the migrations do to an empty database. `make schema` runs it."""

import tempfile
from pathlib import Path

from sqlalchemy import Engine, event

from pgsched.sandbox.postgres import Postgres
from pgsched.store import schema

statements = []


@event.listens_for(Engine, "before_cursor_execute")
def note(connection, cursor, statement, *_):
    if not statement.lstrip().startswith("SELECT"):
        statements.append(statement.strip())


with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as server:
    schema.migrate(server.url(), "head")  # By this name, it goes through Alembic.
schema.FRESH.write_text("-- Made from versions/ by `make schema`. Do not edit.\n" + ";\n".join(statements) + ";\n")
