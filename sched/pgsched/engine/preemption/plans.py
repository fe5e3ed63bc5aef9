"""What a dry run is given, and what it finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pgsched.engine.preemption.candidates import Unit
from pgsched.engine.preemption.cost import EvictionCost
from pgsched.model.apps import App
from pgsched.model.tasks import Task


class Premise(NamedTuple):
    """What one dry run is given."""

    domain: int
    """Which of the gang's choices of domains."""
    taken: tuple[Unit, ...] = ()
    """They go from the start, so their room is used before anyone else's is taken."""
    spared: frozenset[Task | App] = frozenset()
    """An app here is not taken whole."""


@dataclass(order=True, frozen=True)
class EvictionPlan:
    """What a dry run found. Another with the same premise repeats it."""

    has_failed: bool
    cost: EvictionCost
    premise: Premise = field(compare=False)
    units: tuple[Unit, ...] = field(compare=False)
    """Its victims. If it has failed: those that may have used up a budget or a surplus that others needed."""
    placed: dict[Task, int] = field(compare=False, default_factory=dict)
    """The preemptor's tasks, each with the row of its node."""
