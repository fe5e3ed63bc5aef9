"""What a cycle adds to history. Every entry happened at its plan's time, unless it has a time of its own."""

from typing import Literal

from pgsched.model.decisions import Allocation, AppRow
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.owners import Outcome
from pgsched.model.pods import Pod
from pgsched.model.records import Value
from pgsched.model.requests import Request, Result
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait


class Entry(Value, frozen=True):
    pass


class Transitions(Entry, frozen=True):
    """The steps that one app or task took in one cycle."""

    of: Literal["app", "task"]
    uid: str
    namespace: str
    name: str
    app: str
    """The app's id."""
    states: tuple[str, ...]
    """The state before the first event, then the state after each."""
    events: tuple[str, ...]


class Arrival(Entry, frozen=True):
    """A pod as pgsched first saw it, which is enough to replay it."""

    pod: Pod


class Release(Entry, frozen=True):
    """The end of an allocation. Until then the allocation's own row is the record."""

    allocation: Allocation
    reason: str
    """`succeeded`, `failed`, `deleted`, `evicted`, `killed`, `refused`, `expired`, `withdrawn` or `superseded`."""
    ended_at: float | None = None
    """Set if the news came late. Otherwise it ended at its plan's time."""
    estimated: bool = False
    """The cluster has no time for the end, so `ended_at` is the last moment that the pod was known to run."""


class Resize(Entry, frozen=True):
    """The end of a period for which a bound pod had one size, app and queue."""

    allocation: Allocation
    """As it was until then."""
    ended_at: float


class WaitEnd(Entry, frozen=True):
    """The end of a wait. Until then the task's own row is the record."""

    pod_uid: str
    namespace: str
    pod: str
    app: str
    queue: str
    wait: Wait
    since: float


class AppWaitEnd(Entry, frozen=True):
    """The end of a wait of a group without pods. Until then the app's own row is the record."""

    app_uid: str
    namespace: str
    app: str
    queue: str
    wait: Wait
    since: float


class Preemption(Entry, frozen=True):
    rule: str
    """The action or plugin that evicts: `preempt`, `reclaim`, `shuffle`, ..."""
    node: str
    victim_uid: str
    victim_namespace: str
    victim_pod: str
    victim_app: str
    victim_queue: str
    victim_priority: int
    requests: Resources
    whole_gang: bool = False
    preemptor_uid: str | None = None
    preemptor_namespace: str | None = None
    preemptor_pod: str | None = None
    preemptor_app: str | None = None
    preemptor_queue: str | None = None
    preemptor_priority: int | None = None


class Reprieve(Entry, frozen=True):
    """An eviction that did not happen after all."""

    victim_uid: str
    evicted_at: float
    answer: str


class AppEnd(Entry, frozen=True):
    app: AppRow
    group: Group | None = None
    outcome: Outcome = "unknown"


class Command(Entry, frozen=True):
    request: Request
    result: Result


class NodeChange(Entry, frozen=True):
    name: str
    node: Node | None
    """None when it was deleted. Its images are left out."""
