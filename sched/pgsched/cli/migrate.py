"""`pgsched migrate`: create or upgrade the schema without starting a scheduler."""

import typer

from pgsched.cli.database import DatabaseUrl, located


def migrate(database_url: DatabaseUrl = None) -> None:
    """Create or upgrade the database's schema. `pgsched run` does this too."""
    from pgsched.store import schema
    from pgsched.store.connection import connect

    with located(database_url, create=True) as url:
        before = schema.migrate(url)
        with connect(url) as connection:
            has_role = schema.grant_audit(connection)
    if before == schema.HEAD:
        typer.echo(f"The schema is up to date, at {before}.")
    else:
        typer.echo(f"Migrated the schema from {before or 'nothing'} to {schema.HEAD}.")
    if not has_role:
        typer.echo(
            "This role may not create roles. For read-only access to the schema audit, have an administrator run "
            f"`CREATE ROLE {schema.AUDIT_ROLE}`, then migrate again."
        )
