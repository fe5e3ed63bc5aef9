"""A pod's hold on a node while its claims are bound: how it starts, and how it can fail.

Every write names the version of the volume or claim that the promise rests on. So an object that has moved on
without showing the write can never show it, and that is all it takes to know of a failure, also after a restart.
"""

from __future__ import annotations

from msgspec.structs import replace

from pgsched.engine.allocators.volumes import claims
from pgsched.engine.allocators.volumes.available import AvailableVolumes, held_promises
from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.waits import tell
from pgsched.model.decisions import Allocation, VolumePromise
from pgsched.model.effects import Refusal, effect_key
from pgsched.model.records import Ref
from pgsched.model.tasks import Status, Task
from pgsched.model.volumes import ClaimVolume, SelectNode, Setbacks, Volume, VolumeClaim
from pgsched.model.waits import Code, Wait

_LONGEST_PAUSE_S = 30
_REMEMBERED_REFUSALS = 32


def start(session: Session, task: Task) -> None:
    model = session.model
    for promise in held_promises(task.allocation):
        claim = model.all(VolumeClaim)[promise.claim]
        if not promise.volume:
            if claim.selected_node != promise.node:
                session.emit(SelectNode(_target(promise), promise.node, promise.version))
        elif not (volume := model.all(Volume)[promise.volume]).claim_uid:
            session.emit(ClaimVolume(_target(promise), claim.ref, promise.version, set_aside=bool(volume.claim)))
    _watch(session, task)


def is_complete(session: Session, task: Task) -> bool:
    volumes = session.model.all(Volume)
    return all(claim.bound and claim.volume in volumes for claim in claims.claims_of(session.model, task.pod))


def review(session: Session, task: Task) -> None:
    """Give up the room of a held task whose volumes will not come."""
    allocation = task.allocation
    assert allocation and allocation.held_until is not None
    promises = held_promises(allocation)
    if claims.obstacle(session.model, task.pod, binding=bool(promises)):
        release(session, task, "withdrawn")
        return
    for promise in promises:
        claim = session.model.all(VolumeClaim)[promise.claim]
        if failure := _failure(session, claim, promise):
            _back_off(session, task, "refused", claim, failure, refused_node=promise.node)
            return
        if allocation.held_until <= session.now and not claim.bound:
            _back_off(session, task, "expired", claim, f"was not bound in time for node {allocation.node}")
            return
    _watch(session, task)


def write_refused(session: Session, refusal: Refusal) -> None:
    for task in list(session.model.held.values()):
        for promise in held_promises(task.allocation):
            claim = session.model.all(VolumeClaim).get(promise.claim)
            if claim and _target(promise) == refusal.target and task.status is Status.HELD:
                _back_off(session, task, "refused", claim, f"could not be bound: {refusal.answer}")


def withdraw_writes(session: Session, ended: Allocation) -> None:
    """No volume should be made or taken for a pod that has lost its node."""
    for promise in held_promises(ended):
        key = effect_key(ClaimVolume if promise.volume else SelectNode, _target(promise))
        if not session.model.index(AvailableVolumes).is_promised(promise):
            session.withdraw(key)


def forget_setbacks(session: Session) -> None:
    model = session.model
    for setbacks in list(model.all(Setbacks).values()):
        claim = model.all(VolumeClaim).get(setbacks.key)
        if claim is None or claim.bound or claim.uid != setbacks.claim_uid:
            session.drop(Setbacks, setbacks.key)


def _target(promise: VolumePromise) -> Ref:
    """The version tells it from a namesake, so it needs no UID."""
    if promise.volume:
        return Ref("PersistentVolume", "", promise.volume)
    namespace, _, name = promise.claim.partition("/")
    return Ref("PersistentVolumeClaim", namespace, name)


def _watch(session: Session, task: Task) -> None:
    promised = [(Volume, promise.volume) for promise in held_promises(task.allocation) if promise.volume]
    for topic in (*claims.topics_of(session.model, task.pod), *promised):
        session.revisit_on(topic, task.app)


def _failure(session: Session, claim: VolumeClaim, promise: VolumePromise) -> str:
    if claim.volume:
        return ""
    if not promise.volume:
        stands = claim.selected_node == promise.node or claim.version == promise.version
        return "" if stands else f"was not provisioned for node {promise.node}"
    volume = session.model.all(Volume).get(promise.volume)
    stands = volume is not None and (volume.claim_uid or volume.version) in (claim.uid, promise.version)
    return "" if stands else f'did not get the persistentvolume "{promise.volume}"'


def _back_off(session: Session, task: Task, reason: str, claim: VolumeClaim, what: str, refused_node: str = "") -> None:
    """The pause is what lets other pods have the room."""
    old = session.model.all(Setbacks).get(claim.key) or Setbacks(claim.key, claim.uid)
    nodes = (*(name for name in old.nodes if name != refused_node), *filter(None, [refused_node]))
    session.put(replace(old, count=old.count + 1, nodes=nodes[-_REMEMBERED_REFUSALS:]))
    release(session, task, reason)
    assert task.row
    session.put(replace(task.row, retry_at=session.now + min(2 ** min(old.count, 8), _LONGEST_PAUSE_S)))
    name = claim.ref.name
    tell(session, task, Wait(Code.VOLUME, name, f'persistentvolumeclaim "{name}" {what}'))
