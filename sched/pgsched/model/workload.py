"""A gang, as a tree of pod sets: which pods must start together, and how near each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import field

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

    @property
    def minimum(self) -> int:
        return max(self.size, sum(child.minimum for child in self.children))

    def descendants(self) -> Iterator[PodSet]:
        """Each comes after its own."""
        for child in self.children:
            yield from child.descendants()
            yield child


NO_GANG = PodSet()
