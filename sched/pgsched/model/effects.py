"""What the outbox asks of the API server. Every effect is safe to repeat."""

from enum import IntEnum
from typing import ClassVar

from pgsched.model.owners import OwnerAbsent
from pgsched.model.records import Record, Ref, Value
from pgsched.model.vgpu import Handover
from pgsched.model.waits import Wait

DOUBT_S = 60
"""How long the API server may go on with a request whose answer was lost."""


class Urgency(IntEnum):
    BINDING = 0
    ACTION = 1
    STATUS = 2
    EVENT = 3


class Effect(Value, frozen=True):
    """Its class name is stored with it, so subclasses must have distinct names."""

    urgency: ClassVar[Urgency] = Urgency.ACTION
    shares_target: ClassVar[bool] = False
    """Effects with other keys write to its target, and would outdate each other's versions. They go one at a time."""
    target: Ref

    @property
    def key(self) -> str:
        """An effect replaces an unsent one with the same key."""
        return effect_key(type(self), self.target)


def effect_key(kind: type[Effect], target: Ref) -> str:
    return f"{kind.__name__}/{target.uid or f'{target.namespace}/{target.name}'}"


class Bind(Effect, frozen=True):
    urgency = Urgency.BINDING
    node: str
    handover: Handover | None = None


class Destructive(Effect, frozen=True):
    """Never sent after `expires_at`, and never to a namesake."""

    expires_at: float
    note: str


class Evict(Destructive, frozen=True):
    pass


class DeletePod(Destructive, frozen=True):
    pass


class StopOwner(Destructive, frozen=True):
    """Deletes a Job, or scales a Deployment or a StatefulSet to zero."""

    NOT_ITS: ClassVar[str] = "it does not control that ReplicaSet"
    replica_set: Ref | None = None
    """It is refused with `NOT_ITS` unless the target controls this."""

    @property
    def key(self) -> str:
        return effect_key(StopOwner, self.target) + (f"/{self.replica_set.uid}" if self.replica_set else "")


class FailPod(Destructive, frozen=True):
    """Puts a pod in phase Failed, if it is still unbound."""

    reason: str


class FindOwner(Effect, frozen=True):
    """Asks whether the watch of its kind is yet to bring an owner."""

    if_not: OwnerAbsent

    @property
    def key(self) -> str:
        return f"{FindOwner.__name__}/{self.if_not.key}"


class ReportWait(Effect, frozen=True):
    """Sets PodScheduled to false, if the pod is still unbound."""

    urgency = Urgency.STATUS
    wait: Wait
    version: str
    since: float


class Notice(Effect, frozen=True):
    """A Kubernetes event."""

    urgency = Urgency.EVENT
    reason: str
    note: str
    action: str = "Scheduling"
    warning: bool = False
    once: bool = False
    """It happens once in its object's life, so a repeat is the same event however late it comes."""

    @property
    def key(self) -> str:
        return f"{effect_key(Notice, self.target)}/{self.reason}/{self.action}"


class Refusal(Record, frozen=True):
    """An effect that surely did not happen and will not be tried again, by the effect's key.

    Written for effects of urgency BINDING and ACTION. The cycle that deals with it deletes it.
    """

    effect: str
    """Its class name."""
    target: Ref
    answer: str
    app: str = ""
    """The effect's `app`, if it has one."""
