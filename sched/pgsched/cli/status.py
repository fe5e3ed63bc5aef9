"""`pgsched status`: who leads, and how much there is to do."""

from collections.abc import Mapping

import typer

from pgsched.cli.messages import printable
from pgsched.cli.output import Format, Output, document, records
from pgsched.cli.source import Source, with_source
from pgsched.explain.words import moment


@with_source
def status(output: Output = Format.TEXT, *, source: Source) -> None:
    """Show the leader, its standbys and the work in hand."""
    from pgsched.api.status import Status
    from pgsched.explain.scheduler import holds

    found = source.ask(Status())
    if output in (Format.JSON, Format.YAML):
        document(found, output)
        return
    leader = found.leader
    if leader is None:
        lines = {"Leader": "none yet: start one with `pgsched run`"}
    elif leader.active:
        placing = "; ".join(holds(found.held)) or "scheduling"
        working = "only watching (--shadow)" if leader.installation.get("shadow") else placing
        since = moment(leader.since)
        lines = {
            "Leader": f"{leader.instance} (pgsched {leader.version}), epoch {leader.epoch}, since {since}",
            "State": f"waiting: {leader.waiting_for}" if leader.waiting_for else working,
        }
    else:
        lines = {"Leader": f"none: the last, {leader.instance}, was heard from {leader.silent_s:.0f} s ago"}
        if leader.waiting_for:
            lines["Last state"] = f"waiting: {leader.waiting_for}"
    sources = [f"{dialect} from {origin}" for dialect, origin in found.config_sources.items()]
    errors = [f"not loaded: {error}" for error in found.config_errors]
    lines |= {
        "Standbys": str(found.standbys),
        "Schema": found.schema,
        "Configuration": "; ".join([found.config_version or "none yet", *sources, *errors]),
        "Nodes": str(found.nodes),
        "Apps": _tally(found.apps),
        "Pods": _tally(found.pods),
        "Unsent effects": _tally(found.effects),
    }
    if output is Format.CSV:
        records(("fact", "value"), lines.items(), output)
        return
    for label, text in lines.items():
        typer.echo(f"{label + ':':<16}{printable(text)}")


def _tally(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count} {name}" for name, count in counts.items())
    return f"{sum(counts.values())} ({parts})" if counts else "0"
