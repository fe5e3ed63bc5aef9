"""`pgsched check`: is the database right?"""

import typer

from pgsched.cli.database import DatabaseUrl, located
from pgsched.cli.messages import fail, printable
from pgsched.cli.run import Kubeconfig

_SETTLE_S = 3


def check(kubeconfig: Kubeconfig = None, database_url: DatabaseUrl = None) -> None:
    """Compare the database with the cluster and with its own invariants. Exits with 1 if anything differs."""
    import asyncio

    import msgspec

    from pgsched.integrations.installation import Installation
    from pgsched.integrations.registry import watched
    from pgsched.kube.client import Client, KubeError
    from pgsched.service import logs
    from pgsched.service.check import TIMEOUT_S, differences
    from pgsched.service.link import Silent, linked
    from pgsched.store import schema
    from pgsched.store.connection import remedied
    from pgsched.store.reads import leaders

    async def report(client: Client, url: str) -> int:
        async with client, linked(url, "pgsched", TIMEOUT_S) as link:
            await link.call(schema.require_current, link.connection)
            leader = await link.call(leaders.last, link.connection)
            if leader is None:
                fail("no scheduler has run on this database, so there is nothing to compare: start `pgsched run`")
            await client.check()
            collections = watched(msgspec.convert(leader.installation, Installation))
            found = await differences(client, collections, link, _SETTLE_S)
        for difference in found:
            typer.echo(printable(f"{difference.kind} {difference.name}: {difference.what}"))
        if not found:
            typer.echo("The database agrees with the cluster and with itself.")
        elif leader.active:
            typer.echo(f"Differences: {len(found)}. The leader repairs them at its next self-check.", err=True)
        else:
            typer.echo(
                f"Differences: {len(found)}. No scheduler is leading, so the database is falling behind.", err=True
            )
        return 1 if found else 0

    logs.configure("warning")
    with located(database_url) as url:
        try:
            raise typer.Exit(asyncio.run(report(Client(kubeconfig), url)))
        except KubeError as error:
            fail(error)
        except Silent as error:
            fail(remedied(error))
