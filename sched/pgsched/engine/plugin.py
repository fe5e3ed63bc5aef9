"""What a plugin can do. docs/plugins.md gives the rule by which the answers of several plugins combine."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from pgsched.model.apps import App
from pgsched.model.cluster import Topic
from pgsched.model.decisions import AppRow, Promise
from pgsched.model.effects import Refusal
from pgsched.model.nodes import Mask, NodeView, Scores
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

SortKey = Any
"""Lower goes first. All the keys that one hook returns must be comparable with each other."""

PREEMPT = "preempt"
RECLAIM = "reclaim"


class Vote(IntEnum):
    REJECT = -1
    ABSTAIN = 0
    PERMIT = 1


class Ruling(NamedTuple):
    """Nodes that a task may not use, and why."""

    cause: str
    excluded: Mask
    subject: str = ""
    topics: tuple[Topic, ...] = ()
    """What may lift it, beside a change of nodes and a pod leaving a node that then has room."""
    curable: bool = False
    """Evicting pods from an excluded node may lift it there."""
    conflict: bool = False
    """It keeps apart pods that cannot run together, so it is checked again when a held task is about to bind."""
    personal: bool = True
    """It depends on more than the task's shape, queue, priority, user and run time: on its labels, say."""
    occupied: bool = False
    """Other pods have what an allocator gives out. Amounts, or its `footprint`, say who must go."""


@dataclass(slots=True)
class PreemptionRequest:
    """A request for room that others have."""

    rule: str
    """`PREEMPT`, `RECLAIM`, or the name of whatever else evicts."""
    app: App
    tasks: Sequence[Task]
    """One task, or all that its gang lacks."""
    requests: Resources
    """Their total."""
    whole_gangs: bool = False
    scarce: Collection[str] = ()
    """The resources for want of which its app waits, as far as that is known."""
    victims: dict[str, Task] = field(default_factory=dict)
    """Those chosen so far. No total counts them, and the tasks given room so far do count."""

    @property
    def priority(self) -> int:
        return min(task.priority for task in self.tasks)

    def at_stake(self, share: Resources, taken: Resources) -> list[str]:
        """The resources by which to judge a share that would lose `taken`: the scarce ones, if it names any."""
        named = [name for name in taken if name in share]
        return [name for name in named if name in self.scarce] or named


Claim = PreemptionRequest
"""The name under which plugins may also import it."""


class Confinement(Protocol):
    """Where one try may put a gang's members, if that differs among them. A `Ruling` confines all alike."""

    @property
    def subject(self) -> str:
        """The node label to name if the gang does not fit."""

    def rulings(self, task: Task) -> Iterable[Ruling]: ...

    def scores(self, task: Task) -> Scores | None: ...


class Plugin:
    """Override the hooks that you need. An instance lives until the configuration or the leader changes.

    Hooks do no I/O and read no clock. What must outlive the instance belongs in a row, written with `session.put`.
    """

    ARGUMENTS: ClassVar[Mapping[str, type]] = {}
    """Names, which may hold `*`, and types: bool, int, float, str or list."""
    ALWAYS: ClassVar[bool] = False
    """It runs even if unlisted, though it then nominates no victims. Flags turn off only its nominations."""

    queue_order_is_local: bool = True
    """False if placing a task can change the key of a queue that is not its own or an ancestor."""

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        self.session = session
        self.model = session.model
        self.arguments = arguments

    # The cycle

    def advance(self, app: App) -> None:
        """An app, its group or a pod of it changed, or a time set for it came. Its tasks' rows are up to date.

        A change of only the group's status does not count.
        """

    def refused(self, refusal: Refusal) -> None:
        """An effect other than a binding, an eviction or a pod's deletion failed for good."""

    def open(self) -> None:
        """Before the actions. `session.changed_apps` holds the apps that advanced."""

    def close(self) -> None:
        """After the actions, with all waits recorded. `session.changed_apps` now holds every app that changed."""

    # Order

    def queue_order(self, queue: Queue) -> SortKey:
        """Among siblings: the tree is walked from the root."""

    def job_order(self, app: App) -> SortKey:
        """Within a queue. Asked again whenever the app changes."""

    def task_order(self, task: Task) -> SortKey:
        """Within an app. It must not change while the task waits."""

    def cluster_order(self, name: str) -> SortKey:
        """Among sets of nodes, such as racks, that suit a gang equally."""

    def victim_order(self, task: Task) -> SortKey:
        """The first is evicted first."""

    # Admission and limits

    def job_acceptable(self, row: AppRow, queue: Queue) -> Wait | None:
        """Why a new app may not enter the queue chosen for it. `QUEUE_REFUSED` fails it, if its rules say so."""

    def job_valid(self, app: App) -> Wait | None:
        """Why nothing of this app may be admitted or placed."""

    def job_enqueueable(self, app: App) -> Vote | Wait:
        """Whether to admit a group. A wait rejects it and says why."""
        return Vote.ABSTAIN

    def job_enqueued(self, app: App) -> None:
        """A group was admitted."""

    def overused(self, queue: Queue) -> bool:
        """It has all its share, so it is served after the others and reclaims nothing."""
        return False

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        """The limit that keeps an app from having this much more."""

    def job_ready(self, app: App) -> bool:
        """Whether the tasks given room so far may bind."""
        return True

    def job_pipelined(self, app: App) -> Vote:
        """Whether room is worth holding for the app, as it stands."""
        return Vote.ABSTAIN

    def job_starving(self, app: App) -> bool | None:
        """Whether it may preempt. None abstains."""

    # Choosing a node

    def bears_on(self, task: Task) -> bool:
        """False promises that `pre_predicate`, `predicate`, `batch_node_order` and `promise` have nothing to say.

        They may then be skipped, for this task and for those placed straight after it that are `like` it.
        """
        return True

    def pre_predicate(self, task: Task) -> Wait | None:
        """Why no node will do."""

    def fixed_predicate(self, shape: Shape) -> Iterable[Ruling]:
        """Rulings that follow from the shape and the `Node` rows alone. They are kept until a node changes."""
        return ()

    def predicate(self, task: Task) -> Iterable[Ruling]:
        """Rulings that are made anew for each placement."""
        return ()

    def gang_domains(
        self, app: App, tasks: Sequence[Task], victims: Sequence[Task]
    ) -> Iterable[Ruling | Confinement | None] | None:
        """Ways to confine the members that a gang lacks, best first. A way of None is anywhere.

        `victims` could be evicted to make room. It is empty when only free room counts.
        """

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores | None:
        """Scores that follow from the shape, each `Node` row and the view's amounts. They are kept until those change.

        Call `session.fit.forget()` if something else moves them.
        """

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """Scores for all rows, made anew for each placement. Only those of feasible rows are read."""

    def node_map(self, task: Task, feasible: Mask) -> Scores | None:
        """Raw scores, which are floored and handed to `node_reduce`."""

    def node_reduce(self, task: Task, mapped: Scores, feasible: Mask) -> Scores | None:
        """Turns this plugin's mapped scores into ones to add."""

    def best_node(self, task: Task, scores: Scores) -> int | None:
        """Picks a row, given the totals. Those that the task cannot use score minus infinity."""

    # Between placing and binding

    def promise(self, task: Task, row: int) -> Promise | None:
        """What the task holds on this node beside its requests. Its placement may yet be undone."""

    def prepare(self, task: Task) -> None:
        """Its allocation is final, and carries a promise."""

    def bind_ready(self, task: Task) -> Wait | None:
        """Why a held task may not bind yet. Say with `session.revisit_on` what to wait for."""

    # Eviction

    def preemptive(self, preemptor: PreemptionRequest) -> bool:
        """Whether the preemptor's queue is entitled to reclaim this much."""
        return True

    def gives_way(self, preemptor: PreemptionRequest, queue: Queue) -> Vote:
        """Whether to look for victims among a queue's own apps. Without a permit, reclaim takes only surplus."""
        return Vote.ABSTAIN

    def preemptable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task] | None:
        """Those that could be victims, each taken alone. None abstains."""

    def reclaimable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task] | None:
        """Those that could be victims, each taken alone. None abstains."""

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        """Vetoes one more victim, given those that the preemptor already has. It holds whatever the tiers."""
        return False

    def victim_tasks(self, running: Sequence[Task]) -> Sequence[Task]:
        """Those for the shuffle action to evict."""
        return ()

    # Reservations

    def target_job(self, apps: Sequence[App]) -> App | None:
        """The waiting app to reserve nodes for."""

    def reserved_nodes(self) -> None:
        """The reserve action has run."""


HOOKS = tuple(name for name, value in vars(Plugin).items() if callable(value) and not name.startswith("_"))
