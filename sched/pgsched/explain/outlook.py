"""When a waiting app is likely to start, and what is reserved for it."""

from collections.abc import Iterator

from pgsched.explain.words import count, listed, listed_if_seen, moment, span
from pgsched.model.decisions import AppRow
from pgsched.model.estimates import SHOWN_PER_QUEUE, Outlook
from pgsched.model.replacements import Replacement
from pgsched.model.reservations import Reservation
from pgsched.model.viewers import Viewer
from pgsched.store.connection import Connection
from pgsched.store.reads import objects
from pgsched.store.reads.viewing import unfiltered, viewer_of

_BASES = {"declared": "declared run times", "history": "how long similar pods ran"}


def outlook(connection: Connection, app: AppRow, now: float) -> list[str]:
    reservation = objects.get(connection, Reservation, app.key)
    held = _reserved(viewer_of(connection), reservation, now) if reservation and reservation.app_uid == app.uid else ()
    return [_start(unfiltered(objects.get)(connection, Outlook, app.queue), app, now), *held]


def kept_room(connection: Connection, app_key: str) -> str:
    """What is kept for the members that a started gang has lost."""
    row = objects.get(connection, Replacement, app_key)
    if not (row and row.members):
        return ""
    nodes = sorted({each.node for each in row.members})
    lost, where = f"It has lost {count(len(row.members), 'pod')} that it needs", listed(nodes[:5], len(nodes))
    if row.until is None:
        return f"{lost}. It has first call on {where} once its replacements may run there again."
    return f"{lost}. The room on {where} is kept for replacements until {moment(row.until)}."


def _start(line: Outlook | None, app: AppRow, now: float) -> str:
    estimate = line.estimates.get(app.key) if line and line.made_at >= app.created_at else None
    if line is None or estimate is None:
        far_back = line and line.waiting > SHOWN_PER_QUEUE
        why = f"only a queue's first {SHOWN_PER_QUEUE} apps get an estimate" if far_back else "it has no estimate yet"
        return f"Its start time is unknown: {why}."
    if estimate.earliest is None or estimate.latest is None:
        return "Its start time is unknown: no declared run time or earlier run foretells when it will have room."
    if estimate.latest < now:
        return f"Its start time is unknown: it was expected by {moment(estimate.latest)}."
    latest = f"{span(estimate.latest - now)} (by {moment(estimate.latest)})"
    when = f"in {span(estimate.earliest - now)} to {latest}" if estimate.earliest >= now + 1 else f"within {latest}"
    return f"It is likely to start {when}, going by {listed(_BASES.get(each, each) for each in estimate.basis)}."


def _reserved(viewer: Viewer, reservation: Reservation, now: float) -> Iterator[str]:
    if reservation.resting_until is not None:
        again = f" before {moment(reservation.resting_until)}" if reservation.resting_until > now else " until pods end"
        yield f"Its reservation lapsed for want of progress. It gets no other{again}."
        return
    since, what = moment(reservation.created_at), "room" if reservation.room else "quota"
    if nodes := sorted(reservation.room):
        where = f"{count(len(nodes), 'node')} ({listed(nodes[:5], len(nodes))})"
        yield f"Room on {where} has been reserved for it since {since}."
    else:
        yield f"Its queue's quota has been kept for it since {since}. Nodes are reserved once enough of it is free."
    if reservation.start_by is not None and reservation.start_by > now:
        yield f"Pods that will end by {moment(reservation.start_by)} may use that {what} meanwhile."
    if queues := [path if viewer.sees_queue(path) else "" for path in reservation.yields_to]:
        yield f"That is beyond its queue's share, so pods of {listed_if_seen(queues, 3, 'queue')} may take the room."
