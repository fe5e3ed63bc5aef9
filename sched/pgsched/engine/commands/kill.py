"""`kill`: deletes an app's pods, and stops their owners from bringing it back."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S
from pgsched.engine.framework.owners import known
from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import apps, targets
from pgsched.engine.lifecycle.killed_owners import UNMANAGED, has_stopped, stop
from pgsched.model.apps import App
from pgsched.model.controls import KilledOwner, Order, controller_id, owner_id
from pgsched.model.owners import CRON_JOB, DEPLOYMENT, JOB, STATEFUL_SET, Owner, OwnerRef
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.requests import Request, Result

_MOST_NAMED = 5


class _Found(NamedTuple):
    id: str
    """The `owner_id` of the pods' controller."""
    owner: Owner | OwnerRef
    """The one to stop, or an OwnerRef if there is none that pgsched could."""
    replica_set: Ref | None = None

    @classmethod
    def of(cls, owner: Owner) -> "_Found":
        return cls(owner_id(owner.namespace, owner.kind, owner.uid), owner)


def carry_out(session: Session, request: Request) -> Result | None:
    """It is pending until each owner is seen to have stopped, or the API server refuses."""
    if not _rows_of(session, request) and (result := _begin(session, request)):
        return result
    rows = _rows_of(session, request)
    if unsettled := [row for row in rows if row.asked_until is not None and not (row.stopped or row.obstacle)]:
        for row in unsettled:
            _ask(session, row)
        return None
    for row in rows:
        session.put(replace(row, asked_until=None))
    said = list(dict.fromkeys(_fate(session, row) for row in rows))
    more = [f"So it is with {len(said) - _MOST_NAMED:,} more owners."] if len(said) > _MOST_NAMED else []
    return Result("done", " ".join(["It is killed.", *said[:_MOST_NAMED], *more]))


def _rows_of(session: Session, request: Request) -> list[KilledOwner]:
    rows = (row for row in session.model.all(KilledOwner).values() if row.order.id == int(request.key))
    return sorted(rows, key=lambda row: (row.stopped, row.owner.id))


def _begin(session: Session, request: Request) -> Result | None:
    key, watched = f"{request.namespace}/{request.target}", session.model.all(Owner)
    app, named = targets.app_of(session, request), watched.get(key)
    owners = {each.id: each for each in _owners(session, app, request.named)} if app else {}
    if named and named.uid == request.uid:
        found = _Found.of(named)
        owners[found.id] = found
    elif app is None:
        return targets.ENDED
    killed = session.model.all(KilledOwner)
    if any(each in killed and killed[each].asked_until is not None for each in owners):
        return Result("unchanged", "It is being killed already.")
    for found in owners.values():
        order = Order.of(request)
        if found.id in killed and killed[found.id].order.is_admin:  # Or a tenant could release it by killing it again.
            order = replace(order, is_admin=True)
        session.put(_killed(session, request, found, order))
    if app:
        apps.kill(session, app, request.by, request.reason)
    return None


def _owners(session: Session, app: App, named: str) -> Iterator[_Found]:
    """Whoever creates a pod writes its owner reference, so that alone must not get another's owner stopped."""
    row, watched = app.row, session.model.all(Owner)
    outer = row.gang_owner and known(session.model, row.namespace, row.gang_owner)
    if outer and outer.completes and not outer.outcome:  # A JobSet makes other Jobs for a restart or a later stage.
        yield _Found(owner_id(row.namespace, outer.kind, outer.uid), outer.ref)
    for name, uid in row.jobs.items():
        ref = OwnerRef(JOB, name)
        job = watched.get(f"{row.namespace}/{ref.id}")
        if ref.id in (row.id, named) or not _is_anothers(session, app, name, uid):
            yield _Found(owner_id(row.namespace, JOB, uid), job if job and job.uid == uid else ref)
    for pod in (task.pod for task in app.tasks.values() if task.is_live and not task.member.synthetic):
        if pod.owners and pod.controller and pod.controller not in app.tasks:
            yield _controller(pod, watched.get(f"{row.namespace}/{pod.owners[-1].id}"))
    for ref in () if app.live else row.owners:
        owner = watched.get(f"{row.namespace}/{ref.id}") if ref.id in (row.id, named) else None
        if owner and owner.kind in (DEPLOYMENT, STATEFUL_SET) and owner.created_at <= row.created_at:
            yield _Found.of(owner)


def _is_anothers(session: Session, app: App, job: str, uid: str) -> bool:
    """An app remembers a Job even if that has disowned the pod that named it."""
    others = (each for each in session.model.apps.values() if each is not app and each.exists)
    return any(each.row.namespace == app.row.namespace and each.row.jobs.get(job) == uid for each in others)


def _controller(pod: Pod, owner: Owner | None) -> _Found:
    """A Job, a StatefulSet and a ReplicaSet disown a pod that is not theirs. Other kinds take no notice of it."""
    key, direct = controller_id(pod), pod.owners[0]
    if owner and pod.owners[1:] and owner.created_at <= pod.created_at:
        return _Found(key, owner, Ref(direct.kind, pod.namespace, direct.name, pod.controller))
    if owner and direct.kind in (JOB, STATEFUL_SET) and owner.uid == pod.controller:
        return _Found(key, owner)
    return _Found(key, direct if owner else pod.owners[-1])


def _killed(session: Session, request: Request, found: _Found, order: Order) -> KilledOwner:
    owner, app_key = found.owner, f"{request.namespace}/{request.target}"
    if isinstance(owner, OwnerRef):
        return KilledOwner(found.id, order, app_key, owner, seen_at=session.now, obstacle=UNMANAGED)
    row = KilledOwner(found.id, order, app_key, owner.ref, owner.uid, session.now, replica_set=found.replica_set)
    if has_stopped(owner):
        return replace(row, stopped=True)
    if owner.controller and owner.controller.kind != CRON_JOB:
        return replace(row, obstacle=f"{owner.controller.kind} {owner.controller.name} would bring it back")
    if not (request.is_admin or owner.kind in request.may_stop):
        verb = "delete" if owner.kind == JOB else "scale"
        return replace(row, obstacle=f"{request.by} may not {verb} {owner.kind}s in namespace {request.namespace}")
    return replace(row, asked_until=session.now)


def _ask(session: Session, row: KilledOwner) -> None:
    """Again if the effect has expired, as when no scheduler ran."""
    assert row.asked_until is not None
    until = row.asked_until
    if until <= session.now:
        until = session.now + EFFECT_LIFE_S
        session.put(replace(row, asked_until=until))
        session.emit(stop(row, until))
    session.wake_at(until)


def _fate(session: Session, row: KilledOwner) -> str:
    who = f"{row.owner.kind} {row.owner.name}"
    if not row.stopped:
        return f"{who} is still there ({row.obstacle}), so its new pods will not start. Delete it to be rid of them."
    owner = session.model.all(Owner).get(row.owner_key)
    if owner is None or owner.uid != row.owner_uid:
        return f"{who} is deleted."
    return f"{who} has {owner.outcome}." if owner.outcome else f"{who} is scaled to zero."
