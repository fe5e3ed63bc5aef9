"""`pgsched status`: who leads, and how much there is to do."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

import typer

from pgsched.cli.database import DatabaseUrl, connected, printable


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def status(
    database_url: DatabaseUrl = None,
    output: Annotated[Format, typer.Option("--output", "-o", envvar="PGSCHED_OUTPUT")] = Format.TEXT,
) -> None:
    """Show the leader, its standbys and the work in hand, from the database alone."""
    import msgspec

    from pgsched.store.queries import read_status

    with connected(database_url) as connection:
        found = read_status(connection)
    if output is Format.JSON:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    leader = found.leader
    if leader is None:
        lines = {"Leader": "none yet: start one with `pgsched run`"}
    elif leader.active:
        since = f"{leader.since.astimezone():%Y-%m-%d %H:%M:%S %Z}"
        working = "only watching (--shadow)" if leader.installation.get("shadow") else "scheduling"
        lines = {
            "Leader": f"{leader.instance} (pgsched {leader.version}), epoch {leader.epoch}, since {since}",
            "State": f"waiting: {leader.waiting_for}" if leader.waiting_for else working,
        }
    else:
        lines = {"Leader": f"none: the last, {leader.instance}, was heard from {leader.silent_s:.0f} s ago"}
    lines |= {
        "Standbys": str(found.standbys),
        "Schema": found.schema,
        "Configuration": "; ".join([found.config_version or "none yet", *found.config_errors]),
        "Nodes": str(found.nodes),
        "Apps": _tally(found.apps),
        "Pods": _tally(found.pods),
        "Unsent effects": _tally(found.effects),
    }
    for label, text in lines.items():
        typer.echo(f"{label + ':':<16}{printable(text)}")


def _tally(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count} {name}" for name, count in counts.items())
    return f"{sum(counts.values())} ({parts})" if counts else "0"
