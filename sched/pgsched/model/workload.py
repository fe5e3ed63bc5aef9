"""A gang, as a tree of pod sets: which pods must start together, and how near each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import field

from pgsched.model.constraints import Selector
from pgsched.model.records import Value
from pgsched.model.resources import Resources

NARROWEST = ":narrowest"
"""In place of a level: the network's narrowest. No label's key has a colon."""


class Topology(Value, frozen=True):
    """A level of the network, of which some pods must, or would like to, share one domain."""

    key: str
    """A node label, or something else that `Network.resolve` knows."""
    required: bool
    within: str = ""
    """A preference widens no further than this level, which is required."""


class PodSet(Value, frozen=True):
    """The root holds all of an app's pods. A set below it holds those whose role is its name, and its children's."""

    name: str = ""
    size: int = 0
    """How many of its pods must start together."""
    requests: Resources = {}
    """Of each pod, if they are declared before the pods exist."""
    template: dict[str, Any] = {}
    """For the integration that declared it. The engine passes it on unread."""
    children: tuple[PodSet, ...] = field(default=(), name="groups")
    topology: Topology | None = None
    timeout_s: float = 0
    """How long it may wait to start. Zero if that is not given."""
    hard: bool = False
    """It fails when that time is up."""
    invalid: str = ""
    """A malformed field, with its name. Its app waits."""
    optional: bool = False
    """A subgroup: it starts whole or not at all, and its parent may start without it."""
    min_children: int = 0
    """How many of its subgroups must start together."""
    overlaps: bool = False
    """Its pods may be in its siblings too, so its minimum adds nothing to theirs."""
    also_in: str = ""
    """The name of such a set, which holds this one's pods too."""

    @property
    def minimum(self) -> int:
        return max(self.size, sum(child.minimum for child in self.children if not (child.optional or child.overlaps)))

    def descendants(self) -> Iterator[PodSet]:
        """Each comes after its own."""
        for child in self.children:
            yield from child.descendants()
            yield child


NO_GANG = PodSet()


class SubgroupPolicy(Value, frozen=True):
    """Of the pods that it selects, those with equal values of `keys` make one subgroup."""

    name: str
    selector: Selector = ()
    keys: tuple[str, ...] = ()
    size: int = 1
    min_subgroups: int = 0
    topology: Topology | None = None


class Slices(Value, frozen=True):
    """Cuts a pod set into subgroups of consecutive ranks."""

    size: int
    """Zero for that of the replicas that its owner makes."""
    topology: Topology | None
