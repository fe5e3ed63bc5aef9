"""What is stored for YuniKorn alone."""

from pgsched.model.effects import Effect
from pgsched.model.records import Record, Ref
from pgsched.model.workload import PodSet

RECOVERY = "root.@recovery@"
"""The queue of apps that are found running and that no queue takes."""


class Overrun(Record, frozen=True):
    """A queue, by path, that uses more than its maximum and is to be brought back within it."""

    since: float


class CreatePlaceholder(Effect, frozen=True):
    app: str
    """The app's key."""
    queue: str
    owner: Ref
    group: PodSet
    template: dict[str, object]
    settings: dict[str, str]
