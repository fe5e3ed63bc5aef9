"""What is kept of a pod, whatever dialect it was written in."""

from typing import Literal

from msgspec import field

from pgsched.model.constraints import UNCONSTRAINED, Constraints, Labels
from pgsched.model.owners import GangOwner, OwnerRef
from pgsched.model.records import Record, Ref, Value
from pgsched.model.resources import PODS, Resources
from pgsched.model.vgpu import CardShare
from pgsched.model.workload import PodSet, Slices, Topology

Phase = Literal["Pending", "Running", "Succeeded", "Failed"]
ENDED_PHASES = frozenset({"Succeeded", "Failed"})
USUAL_GRACE_S = 30


class Strategy(Value, frozen=True):
    """How one resource counts in a node's score."""

    packs: bool
    """The fullest node is best, or else the emptiest."""
    weight: int


class Member(Value, frozen=True):
    """What a pod that pgsched schedules says about itself and its app."""

    dialect: str
    """Selects the rules in the configuration. The engine reads nothing else into it."""
    queue: str = ""
    """The queue asked for, as written. Placement decides."""
    labelled_queue: str = ""
    """The one named by pgsched's own label, which goes first."""
    user: str = ""
    user_groups: tuple[str, ...] = ()
    needs_group: bool = False
    """Its app is a Group object, which may not exist yet."""
    role: str = ""
    gang: PodSet | None = None
    """Its app's gang, where pods declare that themselves."""
    owner: GangOwner | None = None
    synthetic: bool = field(default=False, name="placeholder")
    """pgsched made it. It never speaks for its app, and waits until the plugin that made it submits it."""
    remade: bool = False
    """Its controller replaces it at once if it fails or is deleted, as a ReplicaSet does."""
    failures: int = 0
    """How many pods have failed in its place before it, where its owner limits that."""
    priority_class: str = ""
    task_priority: int | None = None
    """Replaces the pod's priority among the tasks of its app."""
    may_preempt: bool = True
    preemptable: bool | None = None
    """False forbids eviction."""
    last_choice: bool | None = None
    """True asks to be evicted last. None defers to the priority class."""
    cooldown_s: float = 0
    run_time_s: float | None = None
    """A declared upper bound."""
    deadline_s: float | None = None
    """The bound that Kubernetes enforces. `run_time_s` is no longer than this."""
    topology: Topology | None = None
    slices: Slices | None = None
    set_group: str = ""
    """The roles that have the same name here share one domain."""
    unsupported: str = ""
    """A hard requirement that pgsched cannot evaluate. The pod waits."""
    invalid: str = ""
    """A malformed field, with its name, that must not be ignored. The pod waits."""
    set_aside: str = ""
    """Why pgsched cannot take the pod as it is. The record then has only a part of it, and the pod waits."""
    warnings: tuple[str, ...] = ()
    """Malformed fields that are safe to ignore. Each is reported once."""
    elsewhere: tuple[str, str] | None = None
    """Under --shadow, while it is unbound: the scheduler that is to place it, and why that says it waits."""
    strategies: tuple[tuple[str, Strategy], ...] | None = None
    """By resource, in place of those that resource-strategy-fit is configured with."""
    rank: int | None = None
    """Its place in its pod set. Neighbouring ranks talk most to each other."""
    replica: int = 0
    """Which of its set's Jobs or multi-host workers it is in. As decoded, `rank` counts within that one."""


class ClaimUse(Value, frozen=True):
    name: str
    ephemeral: bool = False


class ClaimRef(Value, frozen=True):
    """An entry of `spec.resourceClaims`."""

    name: str
    claim: str = ""
    """The ResourceClaim's name. Empty until the controller has made it from its template."""
    generated: bool = False


class Pod(Record, frozen=True):
    """A pod, by UID. Other schedulers' pods are kept while they hold a node, wait for a given one, or name a group."""

    namespace: str
    name: str
    created_at: float
    requests: Resources
    """Effective requests, with one of `pods` and without zeros."""
    constraints: Constraints = UNCONSTRAINED
    labels: Labels = {}
    priority: int = 0
    app: str = ""
    """The key of its app: namespace, a slash and the id."""
    member: Member | None = None
    """None for another scheduler's pod."""
    node: str = ""
    phase: Phase = "Pending"
    ready: bool = False
    started_at: float | None = None
    """When it was bound, if its conditions say."""
    gone_by: float | None = None
    """The end of its grace period, once it is terminating."""
    grace_s: int = USUAL_GRACE_S
    gated: bool = False
    critical: bool = False
    """In kube-system, or of a system priority class."""
    daemon: bool = False
    owner_pods: tuple[str, ...] = ()
    """UIDs of the pods that own it."""
    rival: bool = False
    """It runs another scheduler that writes the status of groups and queues."""
    claims: tuple[ClaimUse, ...] = ()
    version: str = ""
    """Its resourceVersion while it is unbound: the precondition for saying that it waits."""
    nominated_node: str = ""
    """Where another scheduler means to bind it."""
    preempted: bool = False
    """Another scheduler has chosen it as a victim."""
    daemon_set: str = ""
    """The name of the DaemonSet that controls it."""
    controller: str = ""
    """For a pod of ours: the UID of the owner that controls it."""
    owners: tuple[OwnerRef, ...] = ()
    """For a pod of ours: its controller and, if that is a Deployment's ReplicaSet, the Deployment."""
    ended_at: float | None = None
    """Once it has ended: when, if its status says. In whole seconds, by its node's clock plus what that is behind."""
    resized_at: float | None = None
    """When a resize was last asked for, in whole seconds."""
    deleted_at: float | None = None
    """When its deletion was asked for, in whole seconds."""
    resource_claims: tuple[ClaimRef, ...] = ()
    """Without the entries of which its status says that they need no claim."""
    extended_claim: str = ""
    """The ResourceClaim that its status names for its extended resources."""
    cards: tuple[CardShare, ...] = ()
    """Once it is bound: what it says that its scheduler gave it."""
    handover_turn: int | None = None
    """The `turn` of its `Handover`, until the device plugin has taken it."""
    evicted: bool = False
    """The Eviction API has marked it."""

    @property
    def ended(self) -> bool:
        return self.phase in ENDED_PHASES

    @property
    def deleted_before_end(self) -> bool:
        """If so, its last phase says only how it took the signal."""
        if self.gone_by is None or not self.ended:
            return self.gone_by is not None
        asked_at = self.deleted_at or self.gone_by
        if self.ended_at is None or self.ended_at == asked_at:
            # The API server gives no grace period to a pod that has ended, but the kubelet's deletion erases it too.
            # The Eviction API also marks a pod that has only just succeeded.
            return asked_at < self.gone_by or (self.evicted and self.phase == "Failed")
        return asked_at < self.ended_at

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.namespace, self.name, self.key)


def stand_in(pod: Pod, reason: str) -> Pod:
    """For an unbound pod: only what it takes to say why it waits."""
    member = pod.member and Member(
        pod.member.dialect,
        needs_group=pod.member.needs_group,
        gang=pod.member.gang and PodSet(invalid=reason),
        set_aside=reason,
        elsewhere=pod.member.elsewhere,
    )
    return Pod(
        pod.key, pod.namespace, pod.name, pod.created_at, {PODS: 1}, app=pod.app, member=member, phase=pod.phase,
        gone_by=pod.gone_by, gated=pod.gated, version=pod.version,
    )  # fmt: skip


class LateNews(Record, frozen=True):
    """By UID: what a pod's row does not say of its end or resize. The cycle that records that deletes this."""

    seen_at: float | None = None
    """Set if it happened while nobody watched: the last moment at which the pod was known to be as before."""
    last: Pod | None = None
    """The pod as it ended or was deleted. None if it still runs, or if a list no longer had it."""


class DaemonSet(Record, frozen=True):
    """By `namespace/name`."""

    template: Pod
    """A pod as its controller would make it, but for the node."""
