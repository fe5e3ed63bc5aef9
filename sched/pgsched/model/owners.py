"""The objects that make pods, such as Jobs and Deployments, and how their work ends."""

from typing import Literal

from pgsched.model.records import Record, Value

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


class Owner(Record, frozen=True):
    """By namespace, a slash and its id. It has no counts of pods, so that its row changes only a few times."""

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

    @property
    def ref(self) -> OwnerRef:
        return OwnerRef(self.kind, self.name)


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
