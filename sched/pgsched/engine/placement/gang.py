"""Gives free room to all that a gang lacks at once, or to none of it."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache

from pgsched.engine.framework.attempts import Attempt, Miss
from pgsched.engine.framework.gangs import is_unready, missing_members
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.pending_tasks import BatchKey, batch_key
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.engine.placement.progress import Progress, Searches
from pgsched.engine.plugin import Confinement
from pgsched.model.apps import App
from pgsched.model.decisions import Choice
from pgsched.model.resources import dominant_share, total_of
from pgsched.model.shapes import FEW_SHAPES, Shape, merged
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import CONFIGURED_MAXIMUMS, Code, Wait

_SMALL_GANG = 4


def place_gang(session: Session, attempt: Attempt) -> bool:
    """Returns whether it was placed."""
    app = attempt.app
    if short := app.lacks(Status.PENDING, Status.HELD, *app.counting):
        attempt.hold(Wait(Code.GANG_INCOMPLETE, short[0], have=short[1], need=short[2]))
        return False
    members = missing_members(session, app)
    requests = total_of(task.shape.requests for task in members)
    limit = session.hooks.allocatable(app, requests)
    if limit and len({task.shape for task in app.pending.values()}) == 1:
        attempt.note(Miss(limit), members[0].shape, requests)
        attempt.hold(limit, personal=False)
        return False
    wait = _too_few_slots(session, attempt, members)
    if wait is None:
        searches = session.component(Searches)
        with searches.resume(attempt, "gang") as progress:
            packings = (False, True) if is_mixed(session, app) else (False,)
            for place, within in enumerate(session.hooks.gang_domains(app, members, ())):
                for pack in packings:
                    if (place, pack) not in progress.outcomes:
                        progress.outcomes[place, pack] = _try(session, progress, (place, pack), app, within, pack)
                    if (failure := progress.outcomes[place, pack]) is None:
                        searches.forget(app, "gang")
                        return True
                    its = _explain(attempt, within, len(members), *failure)
                    wait = its if wait is None or its.have > wait.have else wait
        if attempt.again:
            attempt.wants_room = False
            return False
    if limit and (wait is None or limit.code in CONFIGURED_MAXIMUMS):
        attempt.note(Miss(limit), members[0].shape, requests)
        wait = Wait(limit.code, limit.subject, limit.detail, limit.shortages, also=(*limit.also, *filter(None, [wait])))
    attempt.hold(wait or Wait(Code.TOPOLOGY), personal=False)
    if attempt.wants_room or wait is None:
        attempt.shapes.add(members[0].shape)
    return False


def is_mixed(session: Session, app: App) -> bool:
    """Whether the order and the nodes in which a gang's members are placed can decide if it fits."""
    return app.minimum > 1 and len({shape for shape, _, _ in session.pending.batches(app)}) > 1


def assemble(
    session: Session, app: App, place: Callable[[Task], Miss | None], first: Sequence[Task]
) -> list[tuple[Task, Miss]]:
    """Place tasks until the app is ready or none is left, and return those turned down.

    Those that are to go `first` do so with the hardest to place at their head.
    """
    having = Status.HELD, *app.counting
    waiting = sorted(app.pending.values(), key=session.hooks.task_key)
    if first:
        waiting = list(dict.fromkeys((*_hardest_first(session, first), *waiting)))
    misses: dict[Task | BatchKey, tuple[Task, Miss]] = {}

    def lacks(name: str) -> bool:
        return app.count(*having, role=name) < app.minimums[name]

    while True:
        before = len(app.pending)
        for for_sets in (True, False) if app.minimums else (False,):
            if not for_sets and any(map(lacks, app.minimums)):
                break
            for task in waiting:
                if task.uid not in app.pending or task in misses or (key := batch_key(task)) in misses:
                    continue
                if for_sets and not any(map(lacks, app.sets_of(task.member.role))):
                    continue
                if miss := place(task):
                    misses[task if miss.personal else key] = task, miss
                elif not is_unready(session, app):
                    return []
        # A member may have been turned down only for want of one that came after it, to be near to.
        if len(app.pending) == before or not any(miss.personal for _, miss in misses.values()):
            return list(misses.values())
        misses = {key: found for key, found in misses.items() if not found[1].personal}


def place_again(statement: Statement, task: Task, row: int, choice: Choice, within: Confinement | None) -> bool:
    """Repeat a choice that a paused search made, if it still holds."""
    session = statement.session
    session.hooks.filter.turn_to(task)
    session.budget.spent += 1
    if task_obstacle(session, task) or session.hooks.allocatable(task.app, task.shape.requests):
        return False
    if holds := session.fit.fits(task, row, within):
        statement.place(task, row, choice)
    return holds


_Failure = tuple[int, list[tuple[Task, Miss]], Wait | None]
"""How many members found room, those that did not, and a plugin's objection."""


def _try(
    session: Session, progress: Progress, key: Hashable, app: App, within: Confinement | None, pack: bool
) -> _Failure | None:
    choices = progress.choices.setdefault(key, {})
    tries = Counter[str]()

    def place(task: Task) -> Miss | None:
        tries[task.uid] += 1
        chosen = choices.get(turn := (task.uid, tries[task.uid]))
        if isinstance(chosen, Miss) or (chosen and place_again(statement, task, chosen[0], chosen[1], within)):
            return chosen if isinstance(chosen, Miss) else None
        with progress.new_work():
            miss = statement.try_place(task, within, pack)
        choices[turn] = (task.node_usage.row, task.allocation.choice) if task.node_usage and task.allocation else miss
        return miss

    with Statement(session) as statement:
        misses = assemble(session, app, place, missing_members(session, app, smallest=True) if pack else ())
        if statement.placed and not is_unready(session, app):
            statement.commit()
            return None
        return len(statement.placed), misses, session.hooks.job_unready(app)


def _explain(
    attempt: Attempt,
    within: Confinement | None,
    needed: int,
    placed: int,
    misses: list[tuple[Task, Miss]],
    refusal: Wait | None,
) -> Wait:
    app = attempt.app
    for task, miss in misses:
        attempt.note(miss, task.shape)
    if not misses:
        attempt.personal = True
        return refusal or Wait(Code.GANG_INCOMPLETE, have=placed, need=app.minimum)
    task, miss = misses[0]
    if miss.wait.code is not Code.NO_NODE or (app.minimum <= 1 and not within):
        return miss.wait
    code, subject = (Code.TOPOLOGY, within.subject) if within else (Code.GANG_NO_ROOM, task.pod.name)
    return _for_gang(app, code, subject, miss.wait, needed - placed)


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


def _too_few_slots(session: Session, attempt: Attempt, members: list[Task]) -> Wait | None:
    """Counting the room is far cheaper than placing most of a large gang and taking it back."""
    if len(members) <= _SMALL_GANG:
        return None
    batches = session.pending.batches(attempt.app).values()
    least, counts = merged({batch.key[0] for batch in batches}, min), Counter[Shape]()
    for batch in batches:
        counts[least[batch.key[0]]] += len(batch.tasks)
    if len(counts) > FEW_SHAPES:
        return None
    room, tight = 0, None
    for shape, count in counts.items():
        slots = int(session.fit.slots(shape).sum())
        room += min(slots, count)
        tight = tight or (shape if slots < count else None)
        if room >= len(members):
            return None
    assert tight
    order = session.hooks.task_key
    task = min((batch.first(order) for batch in batches if least[batch.key[0]] is tight), key=order)
    if miss := task_obstacle(session, task):
        attempt.note(miss, task.shape)
        return miss.wait
    wait = _for_gang(attempt.app, Code.GANG_NO_ROOM, task.pod.name, session.fit.exhausted(tight), len(members) - room)
    attempt.note(Miss(wait), task.shape)
    return wait


def _for_gang(app: App, code: Code, subject: str, last: Wait, without_room: int) -> Wait:
    have = app.minimum - max(without_room, 1)
    return Wait(code, subject, "", last.shortages, last.nodes, last.causes, last.nearest, max(have, 0), app.minimum)
