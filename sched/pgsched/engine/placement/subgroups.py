"""Gives free room to whole subgroups: any that make up a gang's minimum, and then the others one by one."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.pending_tasks import Cursor
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.subgroups import Startable, choices, startable
from pgsched.engine.placement.gang import place_gang
from pgsched.model.tasks import HELD, PENDING
from pgsched.model.waits import Code, Wait

_SETS_PER_STEP = 4
"""To start one subgroup, all of the gang's are counted."""


def place_minimum(session: Session, attempt: Attempt) -> bool:
    """Returns whether it was placed. If not, the gang waits for what its first choice lacked."""
    app, first = attempt.app, None
    for subgroups in choices(session, app, lambda: attempt.wait.subgroup if attempt.wait else ""):
        attempt.wait = None
        with app.starting(subgroups):
            if (placed := place_gang(session, attempt)) or attempt.again:
                return placed
        first = first or attempt.wait
    attempt.wait = first
    return False


def place_surplus(session: Session, attempt: Attempt) -> bool:
    """Start one more subgroup of a gang that has its minimum, and return whether there was one that fits."""
    attempt.subgroups = attempt.subgroups or _start_each(session, attempt)
    return next(attempt.subgroups, False)


def _start_each(session: Session, attempt: Attempt) -> Iterator[bool]:
    app = attempt.app
    failed: dict[Hashable, Wait] = {}
    waits: dict[str, Wait] = {}
    for each in startable(session, app):
        if each.kind not in failed:
            session.budget.spent += len(app.sets.subgroups) / _SETS_PER_STEP
            with app.starting([each.name]):
                placed = place_gang(session, attempt)
            if placed:
                yield True
                continue
            if attempt.wait is None:  # The search has paused.
                return
            failed[each.kind], attempt.wait = attempt.wait, None
        waits[each.name] = _as_its_own(failed[each.kind], each, app.sets.subgroups[each.name])
    _tell(session, attempt, waits)


def _as_its_own(wait: Wait, subgroup: Startable, size: int) -> Wait:
    """With the subgroup's figures in place of the whole gang's."""
    if not wait.subgroup:
        return wait
    if wait.code is Code.GANG_NO_ROOM and wait.subgroup != subgroup.name:
        wait = replace(wait, subject=subgroup.tasks[0].pod.name)
    return replace(wait, subgroup=subgroup.name, have=max(size - (wait.need - wait.have), 0), need=size)


def _tell(session: Session, attempt: Attempt, waits: dict[str, Wait]) -> None:
    """The subgroups that were not tried lack pods."""
    app, cursor = attempt.app, Cursor((), session.hooks.task_key)
    attempt.cursors += (cursor,)
    for key in session.pending.batches(app) if app.pending else ():
        if not app.may_place(role := key[1]):
            name = app.sets.subgroup_of[role]
            have, need = app.count(PENDING, HELD, *app.counting, role=name), app.sets.subgroups[name]
            cursor.batch_waits[key] = waits.get(name) or Wait(Code.GANG_INCOMPLETE, have=have, need=need, subgroup=name)
