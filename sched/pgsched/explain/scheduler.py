"""Whether the scheduler is at work and, if not, what that means for a reader."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from pgsched.explain.words import between, listed
from pgsched.store.connection import Connection
from pgsched.store.reads import leaders


class Activity(NamedTuple):
    label: str
    tone: str
    """running, waiting or failed."""
    warnings: list[str]


def activity(connection: Connection, now: datetime, missing: Sequence[str]) -> Activity:
    """`missing` is what keeps the replica that asks from scheduling."""
    leader = leaders.last(connection)
    if not (leader and leader.active):
        warning = "No replica leads, so nothing is being placed."
        if leader and leader.last_seen_at:
            warning += f" Nothing has been recorded since the last stopped, {between(leader.last_seen_at, now)} ago."
        if missing:
            warning += f" This replica says: {'; '.join(missing)}."
        return Activity("No leader", "failed", [warning])
    held = [f"{each[0].upper()}{each[1:]}." for each in holds(leaders.holds(connection))]
    if leader.waiting_for:
        paused = f"The leader is paused, so this may be behind the cluster: {leader.waiting_for}."
        return Activity("Paused", "waiting", [paused, *held])
    if leader.installation.get("shadow"):
        return Activity("Only watching", "running", [])
    return Activity("Holding pods", "failed", held) if held else Activity("Scheduling", "running", [])


def holds(by_dialect: Mapping[str, str]) -> list[str]:
    """A clause for each cause."""
    return [
        f"{listed(sorted(name for name, its in by_dialect.items() if its == why))} pods are held, because {why}"
        for why in dict.fromkeys(by_dialect.values())
    ]
