"""`kill`: deletes an app's pods, and stops their owners from bringing it back."""

from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S
from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import apps, targets
from pgsched.engine.lifecycle.killed_owners import has_stopped
from pgsched.model.apps import App
from pgsched.model.controls import KilledOwner, Order
from pgsched.model.effects import StopOwner
from pgsched.model.owners import CRON_JOB, JOB, Owner, OwnerRef
from pgsched.model.records import Ref
from pgsched.model.requests import Request, Result

_MOST_NAMED = 5


def carry_out(session: Session, request: Request) -> Result | None:
    """It is pending until each owner is seen to have stopped, or the API server refuses."""
    if not _rows_of(session, request) and (result := _begin(session, request)):
        return result
    rows = _rows_of(session, request)
    if unsettled := [row for row in rows if row.asked_until is not None and not (row.stopped or row.obstacle)]:
        for row in unsettled:
            _ask(session, request, row)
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
    owners = dict(_owners(session, app)) if app else {}
    if named and named.uid == request.uid:
        owners[named.uid] = named
    elif app is None:
        return targets.ENDED
    killed = session.model.all(KilledOwner)
    if any(uid in killed and killed[uid].asked_until is not None for uid in owners):
        return Result("unchanged", "It is being killed already.")
    for uid, owner in owners.items():
        order = Order.of(request)
        if uid in killed and killed[uid].order.is_admin:  # Or a tenant could release it by killing it again.
            order = replace(order, is_admin=True)
        session.put(_killed(session, uid, order, key, owner))
    if app:
        apps.kill(session, app, request.by, request.reason)
    return None


def _owners(session: Session, app: App) -> Iterator[tuple[str, Owner | OwnerRef]]:
    """The UID of each controller of its pods, with the owner to stop. That is an OwnerRef if it is not watched."""
    row, watched = app.row, session.model.all(Owner)

    def found(ref: OwnerRef) -> Owner | None:
        return watched.get(f"{row.namespace}/{ref.id}")

    for name, uid in row.jobs.items():
        job = found(OwnerRef(JOB, name))
        yield uid, job if job and job.uid == uid else OwnerRef(JOB, name)
    for pod in (task.pod for task in app.tasks.values() if task.is_live and not task.member.synthetic):
        if pod.owners and pod.controller and pod.controller not in app.tasks:
            owner = found(pod.owners[-1])
            # A pod has only the name of its Deployment, so a later one is told apart by its age.
            is_its = owner and (owner.created_at <= pod.created_at if pod.owners[1:] else owner.uid == pod.controller)
            yield pod.controller, owner if owner and is_its else pod.owners[-1]
    for ref in () if app.live else row.owners:
        if (owner := found(ref)) and owner.kind not in (JOB, CRON_JOB) and owner.created_at <= row.created_at:
            yield owner.uid, owner


def _killed(session: Session, uid: str, order: Order, app_key: str, owner: Owner | OwnerRef) -> KilledOwner:
    if isinstance(owner, OwnerRef):
        return KilledOwner(uid, order, app_key, owner, seen_at=session.now, obstacle="pgsched does not manage it")
    row = KilledOwner(uid, order, app_key, owner.ref, owner.uid, session.now)
    if has_stopped(owner):
        return replace(row, stopped=True)
    if owner.controller and owner.controller.kind != CRON_JOB:
        return replace(row, obstacle=f"{owner.controller.kind} {owner.controller.name} would bring it back")
    return replace(row, asked_until=session.now)


def _ask(session: Session, request: Request, row: KilledOwner) -> None:
    """Again if the effect has expired, as when no scheduler ran."""
    assert row.asked_until is not None
    until = row.asked_until
    if until <= session.now:
        until = session.now + EFFECT_LIFE_S
        session.put(replace(row, asked_until=until))
        session.emit(StopOwner(Ref(row.owner.kind, request.namespace, row.owner.name, row.owner_uid), until, ""))
    session.wake_at(until)


def _fate(session: Session, row: KilledOwner) -> str:
    who = f"{row.owner.kind} {row.owner.name}"
    if not row.stopped:
        return f"{who} is still there ({row.obstacle}), so its new pods will not start. Delete it to be rid of them."
    owner = session.model.all(Owner).get(row.owner_key)
    if owner is None or owner.uid != row.owner_uid:
        return f"{who} is deleted."
    return f"{who} has {owner.outcome}." if owner.outcome else f"{who} is scaled to zero."
