"""The objects that make pods, such as Jobs and Deployments, and how their work ends."""

from typing import Literal

from pgsched.model.records import Record, Value
from pgsched.model.workload import PodSet

Outcome = Literal["succeeded", "failed", "cancelled", "unknown"]

JOB, CRON_JOB, DEPLOYMENT, STATEFUL_SET = "Job", "CronJob", "Deployment", "StatefulSet"


class OwnerRef(Value, frozen=True):
    """An owner of any kind, watched or not, in the namespace of what it owns."""

    kind: str
    name: str

    @property
    def id(self) -> str:
        """That of the app which its pods form, if they name no other."""
        return f"{self.kind.lower()}:{self.name}"


class GangOwner(Value, frozen=True):
    """The owner that says whether a pod is in a gang. The pod waits until that owner is known."""

    ref: OwnerRef
    uid: str = ""
    """Empty if the pod has only its name."""
    is_certain: bool = True
    """The pod itself shows that it is in a gang, so it also waits while pgsched may not read the owner."""
    shares_app: bool = False
    """Other owners' pods may be in the pod's app, which therefore cannot be this owner's gang."""
    sizes: tuple[tuple[str, int], ...] = ()
    """By pod set, where the pod knows better: it may be of an earlier revision than its owner."""

    def key(self, namespace: str) -> str:
        return f"{namespace}/{self.ref.id}"


class Gang(Value, frozen=True):
    """What an owner declares."""

    pods: PodSet
    """A set's size is how many pods its owner is sure to make for it. Leave it zero where its children's say that."""
    minimum: int = 0
    """If set, so many pods of any sets are enough."""
    stages: dict[str, int] = {}
    """By name, for the root's children whose pods are made only after others run. The rest are of stage 0.

    A stage counts while any pod of it is there. So each starts whole, without waiting for a later one.
    """
    jobs: dict[str, tuple[str, ...]] = {}
    """For an owner that `completes`: by pod set, the names of the Jobs that make its pods. It follows their waves."""
    leaders: dict[str, str] = {}
    """By pod set: another, which has index 0 of each of its `jobs`."""
    replica_sizes: dict[str, int] = {}
    """By pod set: how many ranks each of its replicas has. See `Member.replica`."""
    whole_replicas: tuple[str, ...] = ()
    """The pod sets of which each replica is of use only with all its pods."""
    stepwise: bool = False
    """More pods are made only as others run, so those that exist must do."""
    surge: int = 0
    """How many pods a rolling update has beyond its replicas. They may have no room until old ones have gone."""


class Backoff(Value, frozen=True):
    """How many failed pods an owner bears, for one to which an evicted pod is a failed one."""

    limit: int
    failed: int = 0
    per_index: int | None = None
    at_once: bool = False
    """It gives up on the first that is evicted."""

    def left(self, failures: int = 0) -> int:
        """How many more it bears, of pods whose index has failed so often."""
        is_last_try = self.per_index is not None and failures >= self.per_index
        return 0 if self.at_once or is_last_try else max(self.limit - self.failed, 0)


class Owner(Record, frozen=True):
    """By namespace, a slash and its id. Only a gang's follows its pods' progress, so most rows change seldom."""

    uid: str
    namespace: str
    kind: str
    name: str
    created_at: float
    controller: OwnerRef | None = None
    suspended: bool = False
    """It is to have no pods for now: it is suspended, or scaled to zero."""
    schedule: str = ""
    """A CronJob's."""
    outcome: Outcome | None = None
    """A Job's verdict, once it has one."""
    reason: str = ""
    """Its controller's word for why it failed, or cannot make pods."""
    queue: str = ""
    """The one that its label names."""
    gang: Gang | None = None
    overrides: bool = False
    """Its `gang` says only whether the owner that it controls has one, and with what minimum."""
    completes: bool = False
    """For other kinds than Job: it will have an `outcome`, which is its app's, and remakes no pod that succeeded."""
    parallelism: int | None = None
    """For a Job that is part of another owner: how many pods it is to have now."""
    is_past_first: bool = False
    """For such a Job: its index 0 has succeeded, or has failed for good."""
    backoff: Backoff | None = None

    @property
    def ref(self) -> OwnerRef:
        return OwnerRef(self.kind, self.name)


class LateVerdict(Record, frozen=True):
    """By the key of an owner that went with its verdict, or unseen. The cycle whose apps have read this deletes it."""

    last: Owner


class OwnersDenied(Record, frozen=True):
    """By a kind of owner that pgsched may not list."""

    resource: str


class OwnerAbsent(Record, frozen=True):
    """By namespace, a slash and the UID of a controller: the API server has no gang owner to mirror for its pods."""

    app: str
    """The key of theirs. The row is kept while any of them waits."""
    is_unreadable: bool = False
    """The owner is there, but cannot be decoded."""


class Ends(Value, frozen=True):
    """How an app's pods and Jobs have ended so far."""

    at: float | None = None
    """When the last of its pods that ran ended."""
    last: Outcome | None = None
    any_succeeded: bool = False
    failures: int = 0
    """Pods that failed, less those that have come since and so may be their retries."""
    failure: str = ""
    """Why its Job failed, as `Reason: text`."""
