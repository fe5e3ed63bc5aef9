"""Room that is kept for a gang or a large pod while nodes drain."""

from pgsched.model.records import Record
from pgsched.model.resources import Resources


class Reservation(Record, frozen=True):
    """By its app's key. One that has lapsed has no room, and stays so that the app rests before its next."""

    app_uid: str
    created_at: float
    priority: int = 0
    pod_uid: str = ""
    """The pod that it is for. Empty for a gang."""
    room: dict[str, Resources] = {}
    """What is kept on each node."""
    start_by: float | None = None
    """A pod that will have ended by then may use the room. The last declared end in the way, never put off."""
    earned: bool = False
    """It has been within its queue's fair share while other queues were at work, so their weights no longer count."""
    yields_to: tuple[str, ...] = ()
    """The queues whose share it would take, and whose pods it therefore does not keep out."""
    lacking: float = 0
    """The least that it has lacked so far, as a part of what it needs."""
    progress_at: float = 0
    moves: int = 0
    """For want of progress, since it last made any."""
    stalls: int = 0
    """How often it has run out of patience. Each time doubles the next."""
    resting_until: float | None = None


class Straggler(Record, frozen=True):
    """A pod, by UID, that outlasted a reservation's patience. None waits for it again."""

    since: float
