"""The objects that describe the network, in no dialect, and the names of the levels that they make."""

from pgsched.model.constraints import Selector
from pgsched.model.records import Record

MOST_LEVELS = 16
_TIER, _TIER_NAMED = "tier ", "tier named "
"""No label's key has a space."""


class Hierarchy(Record, frozen=True):
    """An object that lists levels, by name."""

    levels: tuple[str, ...]
    """Node labels, widest first."""


class HyperNode(Record, frozen=True):
    """One domain of a tier, by name. The lower the tier, the nearer its nodes are to each other."""

    tier: int
    tier_name: str = ""
    children: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    """It also holds the nodes in whose names one of these RE2 expressions is found."""
    selectors: tuple[Selector, ...] = ()
    invalid: str = ""
    """A malformed field, with its name."""


def tier_level(tier: int | str) -> str:
    """The level of a tier's number or name."""
    return f"{_TIER}{tier}" if isinstance(tier, int) else f"{_TIER_NAMED}{tier}"


def tier_of(level: str) -> int | str | None:
    """The number or name in such a level. None for a label."""
    if level.startswith(_TIER_NAMED):
        return level.removeprefix(_TIER_NAMED)
    return int(level.removeprefix(_TIER)) if level.startswith(_TIER) else None
