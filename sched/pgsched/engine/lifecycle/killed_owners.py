"""Follows the owners of killed pods until they have gone, or are meant to run again."""

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle.controls import staying
from pgsched.model.controls import KilledOwner, owner_ids
from pgsched.model.effects import Refusal, StopOwner
from pgsched.model.owners import JOB, Owner, OwnerRef
from pgsched.model.records import Ref

MEMORY_S = 24 * 3600
"""An owner that is not watched is taken to have gone once it has had no pod for this long."""
_SWEEP_S = 3600
UNMANAGED = "pgsched does not manage it"


def review(session: Session) -> None:
    rows = session.model.all(KilledOwner)
    if rows and Owner in session.model.signals:
        for row in [each for each in rows.values() if each.owner_uid]:
            _follow_owner(session, row)
    if rows and session.every("killed owners", _SWEEP_S):
        for row in list(rows.values()):
            _sweep(session, row)


def stop(row: KilledOwner, until: float) -> StopOwner:
    return StopOwner(Ref(row.owner.kind, row.namespace, row.owner.name, row.owner_uid), until, "", row.replica_set)


def refused(session: Session, refusal: Refusal) -> None:
    for row in list(session.model.all(KilledOwner).values()):
        until = row.asked_until or 0
        if until <= session.now or stop(row, until).key != refusal.key:  # An expired one is asked again.
            continue
        if row.replica_set and refusal.answer == StopOwner.NOT_ITS:
            owner = OwnerRef(row.replica_set.kind, row.replica_set.name)
            session.put(replace(row, owner=owner, owner_uid="", replica_set=None, obstacle=UNMANAGED))
        else:
            session.put(replace(row, obstacle=refusal.answer))


def forget(session: Session, row: KilledOwner) -> None:
    session.drop(KilledOwner, row.key)
    session.touch(row.app)


def has_stopped(owner: Owner | None) -> bool:
    """A suspended Job has not: whoever suspended it, such as Kueue, may resume it."""
    return owner is None or (owner.outcome is not None if owner.kind == JOB else owner.suspended)


def _owner(session: Session, row: KilledOwner) -> Owner | None:
    owner = session.model.all(Owner).get(row.owner_key)
    return owner if owner and owner.uid == row.owner_uid else None


def _follow_owner(session: Session, row: KilledOwner) -> None:
    if has_stopped(_owner(session, row)):
        if not row.stopped:
            session.put(replace(row, stopped=True))
    elif row.stopped and row.owner.kind != JOB and row.asked_until is None:  # It has been scaled up again.
        forget(session, row)


def _sweep(session: Session, row: KilledOwner) -> None:
    app = session.model.apps.get(row.app)
    if _owner(session, row) or (app and any(row.key in owner_ids(task.pod) for task in staying(app))):
        session.put(replace(row, seen_at=session.now))
    elif row.seen_at + MEMORY_S <= session.now:
        forget(session, row)
