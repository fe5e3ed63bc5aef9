"""What a running replica says about itself, for probes and metrics. The service writes it; any thread may read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pgsched.model.api import Done, Refused
from pgsched.model.effects import Effect, Urgency
from pgsched.model.plan import Plan


class Timing(NamedTuple):
    """Seconds that a committed cycle spent on each step."""

    read_s: float
    decide_s: float
    write_s: float
    commit_s: float = 0


@dataclass
class Vitals:
    instance: str
    epoch: int | None = None
    """Set while it leads."""
    missing: Callable[[], list[str]] = lambda: ["starting"]
    """What keeps it from scheduling or, as a standby, from being able to. Empty when it is ready."""
    needs_restart: Callable[[], str] = str
    """Why, if it has a fault that only a new process can cure."""
    unsent: Callable[[], dict[Urgency, int]] = dict
    on_cycle: list[Callable[[Plan, Timing], None]] = field(default_factory=list)
    """Called on the event loop after each commit of a plan, even an empty one. They must be quick."""
    on_settled: list[Callable[[Effect, Done | Refused], None]] = field(default_factory=list)
    """Called on the event loop as each effect ends."""
