"""Run by `pgsched migrate`, which supplies a connection that holds the migration lock, and commits it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="sched")
context.run_migrations()
