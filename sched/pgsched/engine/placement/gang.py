"""Gives an app's tasks free room: one at a time, or all that its gang lacks at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from pgsched.engine.framework.allocations import commit, place
from pgsched.engine.framework.attempts import Attempt, Miss
from pgsched.engine.framework.gangs import missing_members
from pgsched.engine.framework.pending_tasks import Batch, BatchKey, Cursor, batch_key
from pgsched.engine.plugin import Ruling
from pgsched.engine.queue_tree.assignment import namesake_wait
from pgsched.model.apps import App
from pgsched.model.resources import dominant_share, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import CONFIGURED_MAXIMUMS, Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

Seat = Callable[[Task], Miss | None]
"""Places a task, or says why not."""

_SMALL_GANG = 4


def obstacle(session: Session, task: Task) -> Miss | None:
    """What holds a task whatever the room."""
    member, row = task.member, task.row
    if member.set_aside:
        return Miss(Wait(Code.SET_ASIDE, detail=member.set_aside), personal=True)
    if member.invalid:
        return Miss(Wait(Code.INVALID, detail=member.invalid), personal=True)
    if member.unsupported:
        return Miss(Wait(Code.UNSUPPORTED, member.unsupported), personal=True)
    if task.app.group and not member.needs_group:
        return Miss(namesake_wait(task.app), personal=True)
    if row and row.retry_at is not None and row.retry_at > session.now:
        session.retry_at(row.retry_at)
        return Miss(row.wait or Wait(Code.BIND_REFUSED), personal=True)
    wait = session.hooks.pre_predicate(task)
    return Miss(wait, personal=True) if wait else None


def seat(session: Session, task: Task) -> Miss | None:
    session.hooks.filter.turn_to(task)
    if miss := obstacle(session, task):
        return miss
    if wait := session.hooks.allocatable(task.app, task.shape.requests):
        return Miss(wait)
    found = session.fit.choose(task)
    if isinstance(found, Miss):
        return found
    place(session, task, *found)
    return None


def start(session: Session, attempt: Attempt, batches: Iterable[Batch]) -> Cursor:
    attempt.cursor = cursor = Cursor(batches, session.hooks.task_key)
    attempt.cursors += (cursor,)
    return cursor


def seat_next(session: Session, attempt: Attempt, cursor: Cursor, miss: Miss | None = None) -> bool:
    """Place the best task that fits, and return whether there was one. `miss` is the head's, if it has been tried."""
    while task := cursor.head:
        miss = miss or seat(session, task)
        if miss is None:
            commit(session, attempt.app, (task,))
            cursor.advance()
            return True
        attempt.note(miss, task.shape)
        cursor.turn_down(miss.wait, miss.personal)
        miss = None
    return False


def unready(session: Session, app: App) -> bool:
    """Whether its next tasks must be placed together."""
    return app.lacks_room() is not None or session.hooks.job_unready(app) is not None


def is_mixed(session: Session, app: App) -> bool:
    """Whether the order and the nodes in which a gang's members are placed can decide if it fits."""
    return app.minimum > 1 and len({shape for shape, _, _ in session.pending.batches(app)}) > 1


def _hardest_first(session: Session, tasks: Sequence[Task]) -> list[Task]:
    """Those with the fewest nodes to choose from, then the largest."""
    nodes = session.model.nodes

    @cache
    def ease(shape: Shape) -> tuple[int, float]:
        hosts = session.fit.allowed(shape).copy()
        for name, amount in shape.requests.items():
            hosts &= nodes.allocatable[name] >= float(amount)
        return int(hosts.sum()), -dominant_share(shape.requests, nodes.total)

    return sorted(tasks, key=lambda task: ease(task.shape))


def assemble(
    session: Session, app: App, seat_one: Seat, packed: Sequence[Task]
) -> tuple[list[Task], list[tuple[Task, Miss]]]:
    """Place tasks until the app is ready or none is left. Returns those placed, and those turned down.

    Any that are to be `packed` go first, and then fitting counts for more than scores.
    """
    having, roles = (Status.HELD, *app.counting), app.minimum_by_role
    waiting = sorted(app.pending.values(), key=session.hooks.task_key)
    session.fit.packing = bool(packed)
    if packed:
        waiting = list(dict.fromkeys((*_hardest_first(session, packed), *waiting)))
    placed: list[Task] = []
    misses: dict[Task | BatchKey, tuple[Task, Miss]] = {}

    def role_lacks(role: str) -> bool:
        return role in roles and app.count(*having, role=role) < roles[role]

    while True:
        before = len(placed)
        for for_roles in (True, False) if roles else (False,):
            if not for_roles and any(map(role_lacks, roles)):
                break
            for task in waiting:
                if task.uid not in app.pending or task in misses or (key := batch_key(task)) in misses:
                    continue
                if for_roles and not role_lacks(task.member.role):
                    continue
                if miss := seat_one(task):
                    misses[task if miss.personal else key] = task, miss
                    continue
                placed.append(task)
                if not unready(session, app):
                    return placed, []
        # A member may have been turned down only for want of one that came after it, to be near to.
        if len(placed) == before or not any(miss.personal for _, miss in misses.values()):
            return placed, list(misses.values())
        misses = {key: found for key, found in misses.items() if not found[1].personal}


def seat_gang(session: Session, attempt: Attempt) -> bool:
    """Place all that the gang lacks or nothing, and return which."""
    app = attempt.app
    if short := app.lacks(Status.PENDING, Status.HELD, *app.counting):
        attempt.hold(Wait(Code.GANG_INCOMPLETE, short[0], have=short[1], need=short[2]))
        return False
    members = missing_members(session, app)
    limit = session.hooks.allocatable(app, total_of(task.shape.requests for task in members))
    if limit and len({task.shape for task in app.pending.values()}) == 1:
        attempt.note(Miss(limit), members[0].shape)
        attempt.hold(limit, personal=False)
        return False
    wait = _too_few_slots(session, attempt, members)
    if wait is None:
        for domain in session.hooks.gang_domains(app, members, ()):
            for packing in (False, True) if is_mixed(session, app) else (False,):
                failure = _try_domain(session, attempt, domain, packing, len(members))
                if failure is None:
                    return True
                wait = failure if wait is None or failure.have > wait.have else wait
    if limit and (wait is None or limit.code in CONFIGURED_MAXIMUMS):
        attempt.note(Miss(limit), members[0].shape)
        wait = Wait(limit.code, limit.subject, limit.detail, limit.shortages, also=(*limit.also, *filter(None, [wait])))
    attempt.hold(wait or Wait(Code.TOPOLOGY), personal=False)
    attempt.shapes |= {key[0] for key in session.pending.batches(app)} if attempt.wants_room else set()
    return False


def _try_domain(session: Session, attempt: Attempt, domain: Ruling | None, packing: bool, needed: int) -> Wait | None:
    app, mark = attempt.app, session.mark()
    session.fit.confinement = domain
    packed = missing_members(session, app, smallest=True) if packing else ()
    placed, misses = assemble(session, app, lambda task: seat(session, task), packed)
    session.fit.confinement, session.fit.packing = None, False
    if placed and not unready(session, app):
        commit(session, app, placed)
        return None
    refusal = session.hooks.job_unready(app)
    session.undo(mark)
    for task, miss in misses:
        attempt.note(miss, task.shape)
    if not misses:
        attempt.personal = True
        return refusal or Wait(Code.GANG_INCOMPLETE, have=len(placed), need=app.minimum)
    task, miss = misses[0]
    if miss.wait.code is not Code.NO_NODE or (app.minimum <= 1 and not domain):
        return miss.wait
    code, subject = (Code.TOPOLOGY, domain.subject) if domain else (Code.GANG_NO_ROOM, task.pod.name)
    return _for_gang(app, code, subject, miss.wait, needed - len(placed))


def _too_few_slots(session: Session, attempt: Attempt, members: list[Task]) -> Wait | None:
    """Counting the room is far cheaper than placing most of a large gang and taking it back."""
    if len(members) <= _SMALL_GANG:
        return None
    room, tight = 0, None
    for (shape, _, _), batch in session.pending.batches(attempt.app).items():
        slots = int(session.fit.slots(shape).sum())
        room += min(slots, len(batch.tasks))
        if slots < len(batch.tasks) and tight is None:
            tight = batch.first(session.hooks.task_key)
        if room >= len(members):
            return None
    assert tight
    if miss := obstacle(session, tight):
        attempt.note(miss, tight.shape)
        return miss.wait
    wait = _for_gang(
        attempt.app, Code.GANG_NO_ROOM, tight.pod.name, session.fit.exhausted(tight.shape), len(members) - room
    )
    attempt.note(Miss(wait), tight.shape)
    return wait


def _for_gang(app: App, code: Code, subject: str, last: Wait, without_room: int) -> Wait:
    have = app.minimum - max(without_room, 1)
    return Wait(code, subject, "", last.shortages, last.nodes, last.causes, last.nearest, max(have, 0), app.minimum)
