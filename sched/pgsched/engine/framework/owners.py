"""Holds a pod back until it is known whether its owner declares a gang.

Pods and owners come by different watches, so an owner that the model lacks may only be late. Or it has gone, is being
deleted, is another scheduler's, is unreadable, or is of a kind that is not served. The API server is asked which.
"""

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.model.cluster import Model
from pgsched.model.effects import FindOwner
from pgsched.model.owners import Gang, GangOwner, Owner, OwnerAbsent, OwnersDenied
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

ASK_AGAIN_S = 10
_ASK_AFTER_UNREADABLE_S = 300
"""The watch brings an owner that is corrected, but the model shows nothing when an unreadable one is deleted."""
_SWEEP_S = 60


def known(model: Model, namespace: str, wanted: GangOwner) -> Owner | None:
    owner = model.all(Owner).get(wanted.key(namespace))
    return owner if owner and wanted.uid in ("", owner.uid) else None


def keys(owner: Owner) -> list[str]:
    """Its own, and its controller's."""
    return [owner.key, f"{owner.namespace}/{owner.controller.id}"] if owner.controller else [owner.key]


def declared_gang(model: Model, owner: Owner) -> Gang | None:
    outer = model.all(Owner).get(keys(owner)[-1]) if owner.gang and owner.controller else None
    if not (owner.gang and outer and outer.overrides):
        return owner.gang
    if outer.gang is None or outer.gang.pods.invalid:
        return outer.gang
    return replace(owner.gang, minimum=outer.gang.minimum)


def owner_wait(session: Session, task: Task, wanted: GangOwner) -> Wait | None:
    namespace = task.pod.namespace
    owner = known(session.model, namespace, wanted)
    if wait := _refusal(task, owner, declared_gang(session.model, owner)) if owner else _unknown(session, task, wanted):
        watched = keys(owner) if owner else [wanted.key(namespace)]
        session.retry_on(*((Owner, key) for key in watched), (OwnersDenied, wanted.ref.kind))
    return wait


def _refusal(task: Task, owner: Owner, gang: Gang | None) -> Wait | None:
    if gang is None:
        return None
    name, follows = f"{owner.kind} {owner.name}", task.app.row.gang_owner
    if gang.pods.invalid:
        return Wait(Code.INVALID, name, gang.pods.invalid)
    if not (follows and follows.ref == owner.ref):
        why = f"it is a gang, but other pods may share the app {task.app.row.id}: annotate its pod template instead"
        return Wait(Code.INVALID, name, why)
    # The row may be older than these pods, and so may its size.
    return Wait(Code.OWNER_SUSPENDED, name) if owner.suspended else None


def _unknown(session: Session, task: Task, wanted: GangOwner) -> Wait | None:
    model, pod, (kind, name) = session.model, task.pod, (wanted.ref.kind, wanted.ref.name)
    if denied := model.all(OwnersDenied).get(kind):
        return Wait(Code.OWNER_DENIED, f"{kind} {name}", denied.resource) if wanted.is_certain else None
    answer = model.all(OwnerAbsent).get(key := _answer_key(pod))
    if answer and not (answer.is_unreadable and wanted.is_certain):
        return None
    session.retry_on((OwnerAbsent, key))
    effect = FindOwner(Ref(kind, pod.namespace, name, wanted.uid), OwnerAbsent(key, pod.app))
    session.retry_at(session.component(Lookups).want(effect, _ASK_AFTER_UNREADABLE_S if answer else ASK_AGAIN_S))
    return Wait(Code.OWNER_UNREADABLE if answer else Code.OWNER_UNSEEN, f"{kind} {name}")


def _answer_key(pod: Pod) -> str:
    """An owner that is made again under the same name has other pods, with another controller."""
    return f"{pod.namespace}/{pod.controller or pod.key}"


class Lookups:
    """They are sent as the cycle ends, since the try that needs one is rolled back."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._wanted: list[FindOwner] = []
        self._again_at: dict[str, float] = {}
        """By the effect's key, in the order in which they were sent."""

    def want(self, effect: FindOwner, pause_s: float) -> float:
        """Returns when it may be sent again."""
        now, times = self._session.now, self._again_at
        if times.get(effect.key, now) <= now:
            times.pop(effect.key, None)
            times[effect.key] = now + pause_s
            self._wanted.append(effect)
        return times[effect.key]

    def close(self) -> None:
        session, times = self._session, self._again_at
        while self._wanted:
            session.emit(self._wanted.pop())
        while times and times[first := next(iter(times))] <= session.now:
            del times[first]
        if (answers := session.model.all(OwnerAbsent)) and session.every("absent owners", _SWEEP_S):
            apps = filter(None, map(session.model.apps.get, {each.app for each in answers.values()}))
            needed = {_answer_key(task.pod) for app in apps for task in app.pending.values()}
            for key in [key for key in answers if key not in needed]:
                session.drop(OwnerAbsent, key)
