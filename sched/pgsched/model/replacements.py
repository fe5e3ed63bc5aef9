"""Room that is kept for a started gang while its lost members are made again."""

from pgsched.model.records import Record, Value
from pgsched.model.resources import Resources


class LostMember(Value, frozen=True):
    uid: str
    node: str
    requests: Resources
    gone_at: float
    """When it left its node or, while it is terminating, the end of its grace period."""
    role: str = ""
    backs_off: bool = False
    """Its controller waits longer after each failure, as a Job's does."""


class Replacement(Record, frozen=True):
    """By its app's key. It outlasts the wait for as long as the gang runs, so that a crash loop shows."""

    broken_at: float
    """When the gang last fell below a minimum."""
    breaks: int = 1
    """How often it has done so without a long rest between."""
    failures: int = 0
    """How many members it has lost in all."""
    members: tuple[LostMember, ...] = ()
    """Those that it cannot do without."""
    until: float | None = None
    """Their room is kept until then. None if it is not kept: they have been given up, or their nodes are closed."""
