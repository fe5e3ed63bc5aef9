"""The rows that cycles write. Times are seconds since the epoch."""

from pgsched.model.controls import Controls, IgnoredQueue
from pgsched.model.device_claims import ClaimPromise
from pgsched.model.groups import Group
from pgsched.model.owners import Ends, GangOwner, OwnerRef
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Record, Ref, Value
from pgsched.model.resources import Resources
from pgsched.model.states import AppState, TaskState
from pgsched.model.vgpu import CardShare
from pgsched.model.waits import Wait
from pgsched.model.workload import PodSet


class QueueRow(Record, frozen=True):
    """A queue, by path."""

    spec: QueueSpec


class AppRow(Record, frozen=True):
    """An app, by namespace, a slash and its id."""

    uid: str
    """Tells apart the apps that have used one id: the UID of its group or first pod."""
    namespace: str
    id: str
    dialect: str
    state: AppState
    created_at: float
    queue: str = ""
    """Its path. Empty until a queue takes it."""
    asked_queue: str = ""
    passed_over: str = ""
    """Why it went to another queue than that."""
    user: str = ""
    user_groups: tuple[str, ...] = ()
    priority: int = 0
    """Its group's priority or, without one, that of its first pod."""
    originator: Ref | None = None
    needs_group: bool = False
    admitted_at: float | None = None
    started_at: float | None = None
    """When it first had room."""
    idle_since: float | None = None
    gang: PodSet | None = None
    deadline: float | None = None
    """When its gang times out."""
    wait: Wait | None = None
    """What holds the app as a whole."""
    wait_since: float | None = None
    """When the gist of `wait` began, for a group that has no pods to record it."""
    failure: str = ""
    """Why it is failing, as `Reason: text`."""
    run_owners: tuple[str, ...] = ()
    """The `controller` of each pod in its group's present run."""
    earlier_until: float | None = None
    """When the last pod of its group's earlier runs was created."""
    owners: tuple[OwnerRef, ...] = ()
    """Those of its pods, and the controllers of its Jobs."""
    jobs: dict[str, str] = {}
    """The UID, by name, of each Job of its pods whose verdict is still to be taken."""
    job_verdicts: dict[str, Ends] = {}
    """By UID, for those of them that have given one. A Job may be deleted before its last pod ends."""
    ends: Ends | None = None
    controls: Controls | None = None
    ignored_queue: IgnoredQueue | None = None

    @property
    def is_moved(self) -> bool:
        """Whether an administrator chose its queue, so that nothing else has a say."""
        return bool(self.controls and self.controls.move)

    @property
    def top(self) -> int:
        """The app of a queue that was put first last has the highest. Others have 0."""
        return self.controls.top.id if self.controls and self.controls.top else 0

    labelled_queue: str = ""
    """Named by pgsched's own label, on its pod or an owner. It goes before `asked_queue`."""
    owner_unseen: bool = False
    """It got its queue before its owner was seen, whose label may yet name another."""
    reached_minimum: int = 0
    """The largest minimum with which its gang has run."""
    gang_owner: GangOwner | None = None
    """The owner that may declare its gang."""
    owner_gang: PodSet | None = None
    """What that declares, as far as its pods can exist together now."""
    verdict: Ends | None = None
    """That of an owner that `completes`, which may be deleted before the last pod ends."""
    owner_gone_at: float | None = None
    """Set while that gang outlasts its owner."""

    def as_group(self, size: int) -> Group:
        """Its owner's gang, for where there is no owner: in history, and in a simulation."""
        return Group(
            self.key, self.uid, self.namespace, self.id, self.created_at, self.dialect, self.asked_queue, size,
            described_by_pods=True,
        )  # fmt: skip


class TaskRow(Record, frozen=True):
    """A pod that pgsched schedules, by UID, until it ends."""

    namespace: str
    name: str
    app: str
    state: TaskState
    created_at: float
    wait: Wait | None = None
    wait_since: float | None = None
    """When the gist of `wait` began."""
    wait_seen_at: float | None = None
    """When its figures were taken."""
    refusals: int = 0
    """Bindings or evictions refused in a row."""
    retry_at: float | None = None


class VolumePromise(Value, frozen=True):
    claim: str
    volume: str = ""
    """Empty when a provisioner is to make one."""
    node: str = ""
    """The node that is named to the provisioner."""
    version: str = ""
    """Of the volume, or else the claim, when this was decided. The write applies to no other version."""


class Promise(Value, frozen=True):
    """What an allocation holds beside its requests."""

    volumes: tuple[VolumePromise, ...] = ()
    cpus: tuple[int, ...] = ()
    cpus_taken_before: tuple[int, ...] = ()
    """Those that the node then reported as taken, which therefore cannot be this pod's."""
    claims: tuple[ClaimPromise, ...] = ()
    cards: tuple[CardShare, ...] = ()

    @property
    def is_written_first(self) -> bool:
        """Whether the pod is held until its allocators let it bind, as when the API server must show it first."""
        return bool(self.volumes or self.claims or self.cards)

    @property
    def is_prompt(self) -> bool:
        """Whether that takes no more than pgsched's own writes, as a rule."""
        return bool(self.claims) and not self.volumes


TAKEN_OVER = "placeholder"
"""The choice of a pod that got the room which another had kept for it."""


class Choice(Value, frozen=True):
    """Why a node won."""

    by: str
    """`score`, `adopted` (it was found there), the rule that evicted for it, or what a plugin calls its choice."""
    score: float | None = None
    feasible: int | None = None
    """How many nodes had room and passed every filter."""


class AssumedGone(Record, frozen=True):
    """A task, by UID, that a Statement counts as gone. It is never stored: the Statement's end deletes it."""


class Stamp(Value, frozen=True):
    """Which cycle of which leader is deciding."""

    cycle_id: int
    epoch: int


class Allocation(Record, frozen=True):
    """A task's hold on a node, by the task's UID. It carries what its history will need."""

    namespace: str
    pod: str
    app: str
    """The app's id."""
    queue: str
    node: str
    requests: Resources
    decided_at: float
    cycle_id: int
    epoch: int
    choice: Choice
    user: str = ""
    config_version: str = ""
    held_until: float | None = None
    """Set while its binding must wait: for pods to leave, for volumes, or for the rest of its gang."""
    after: tuple[str, ...] = ()
    """UIDs of the pods that must leave first."""
    promise: Promise | None = None
    bound_at: float | None = None
    evicted_for: str = ""
    """The app that gains from its eviction."""
    evicted_at: float | None = None
    resized_at: float | None = None
    """When its requests, app or queue last changed. What it was until then is in history."""
    evicted_by: str = ""
    """The rule of its last eviction."""
    in_doubt_until: float | None = None
    """Until when an eviction that was called off may land all the same."""

    @property
    def sized_at(self) -> float | None:
        """Since when it has run as it does now."""
        return self.resized_at or self.bound_at
