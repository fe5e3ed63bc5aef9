"""When waiting apps are likely to start, and the run times that this is judged by."""

from pgsched.model.records import Record, Value

SHOWN_PER_QUEUE = 200


class Estimate(Value, frozen=True):
    place: int
    """In its queue's line, from 1."""
    earliest: float | None = None
    latest: float | None = None
    """Both are None if there is nothing to go on."""
    basis: tuple[str, ...] = ()
    """`declared` run times, the `history` of similar apps, or both."""


class Outlook(Record, frozen=True):
    """The line of one queue, by path. It is made anew after changes, at most every few seconds."""

    made_at: float
    waiting: int
    """How many of the queue's apps wait for room or quota."""
    estimates: dict[str, Estimate] = {}
    """By app key, for the first `SHOWN_PER_QUEUE`."""


class RunTimes(Record, frozen=True):
    """How long the latest pods of one sort ran, oldest first."""

    seconds: tuple[float, ...]
    updated_at: float


class OverrunPenalty(Record, frozen=True):
    """What it costs a user that pods ran longer than they were taken to. By namespace, user and basis."""

    penalty_s: float
    at: float
