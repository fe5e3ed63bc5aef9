"""What commands have done to an app, or to the owner of its pods."""

from msgspec.structs import replace

from pgsched.model.owners import OwnerRef
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Record, Ref, Value
from pgsched.model.requests import Request
from pgsched.model.waits import Code, Wait


class Order(Value, frozen=True):
    """A request that stays in force."""

    id: int
    at: float
    by: str = ""
    is_admin: bool = False
    reason: str = ""

    @classmethod
    def of(cls, request: Request) -> "Order":
        return cls(int(request.key), request.at, request.by, request.is_admin, request.reason)


class Controls(Value, frozen=True):
    owners: tuple[str, ...] = ()
    """The UIDs of its group, its gang's owner and its pods' controllers. They tell later pods from a namesake's."""
    hold: Order | None = None
    top: Order | None = None
    move: Order | None = None
    queue: QueueSpec | None = None
    """Where it was moved to. Only the path and its origins are set."""
    kill: Order | None = None
    """Set while it has pods of a `KilledOwner`."""

    @property
    def wait(self) -> Wait | None:
        """What keeps its pods from starting."""
        order, code = (self.kill, Code.OWNER_KILLED) if self.kill else (self.hold, Code.ON_HOLD)
        return Wait(code, order.by, order.reason) if order else None

    def without(self, *fields: str) -> "Controls | None":
        """None if no order is left."""
        rest = replace(self, **dict.fromkeys(fields))
        return None if rest == Controls(self.owners) else rest


class KilledOwner(Record, frozen=True):
    """By `owner_id`: the controller of pods that were killed. Those that it makes in their place do not start."""

    order: Order
    app: str
    """The key of the app that has its pods."""
    owner: OwnerRef
    """It or, for a ReplicaSet, its Deployment."""
    owner_uid: str = ""
    """Set if that is watched."""
    seen_at: float = 0
    """When it was last known to exist."""
    asked_until: float | None = None
    """Set while the API server is being asked to stop it: when that effect expires."""
    stopped: bool = False
    """It has been seen deleted, finished or scaled to zero."""
    obstacle: str = ""
    """Why it was not stopped."""
    replica_set: Ref | None = None
    """Set for a Deployment that is known only by the name of this."""

    @property
    def namespace(self) -> str:
        return self.app.partition("/")[0]

    @property
    def owner_key(self) -> str:
        return f"{self.namespace}/{self.owner.id}"


def owner_id(namespace: str, kind: str, uid: str) -> str:
    """A UID alone would not do: whoever creates a pod can write any into its owner reference."""
    return f"{namespace}/{kind}/{uid}"


def controller_id(pod: Pod) -> str:
    return owner_id(pod.namespace, pod.owners[0].kind, pod.controller) if pod.owners else ""


def owner_ids(pod: Pod) -> tuple[str, ...]:
    """Its controller's, and that of its gang's owner, which may make such controllers again."""
    outer = pod.member.owner if pod.member else None
    return controller_id(pod), *([owner_id(pod.namespace, outer.ref.kind, outer.uid)] if outer and outer.uid else ())


class IgnoredQueue(Value, frozen=True):
    """A queue that a waiting pod or its group names, and to which the app has not gone."""

    name: str
    why: str
    pod_uid: str = ""
