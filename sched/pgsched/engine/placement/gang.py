"""Gives free room to all that a gang lacks at once, or to none of it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable

from pgsched.engine.framework.attempts import Attempt, Miss
from pgsched.engine.framework.gangs import is_unready, missing_members, smallest_members
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.pending_tasks import BatchKey, batch_key
from pgsched.engine.framework.quotas import blocking_quota
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.engine.framework.subgroups import too_few_pods
from pgsched.engine.placement.domains import CAUSE, Domains
from pgsched.engine.placement.peers import depends_on_choices, peers_of, reads_labels
from pgsched.engine.placement.progress import Progress, Searches
from pgsched.engine.placement.search import GangSearch, backtracking_steps
from pgsched.engine.plugin import Confinement, Ruling
from pgsched.model.apps import App
from pgsched.model.decisions import Choice
from pgsched.model.resources import total_of
from pgsched.model.shapes import FEW_SHAPES, Shape, merged
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import CONFIGURED_MAXIMUMS, Code, Wait

_SMALL_GANG = 4


def place_gang(session: Session, attempt: Attempt) -> bool:
    """Returns whether it was placed."""
    app = attempt.app
    if short := app.lacks(Status.PENDING, Status.HELD, *app.counting):
        attempt.hold(blocking_quota(session, app) or too_few_pods(app, short))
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
            for place, within in enumerate(session.hooks.gang_domains(app, members, ())):
                if place not in progress.outcomes:
                    progress.outcomes[place] = _try(session, progress, place, app, within)
                if (failure := progress.outcomes[place]) is None or _search(session, progress, place, app, within):
                    searches.forget(app, "gang")
                    return True
                its = _explain(attempt, within, len(members), *failure)
                wait = its if wait is None or its.have > wait.have else wait
        attempt.personal |= any(reads_labels(session, task) for task in app.pending.values())
        if attempt.again:
            attempt.wants_room = False
            return False
    if limit and (wait is None or limit.code in CONFIGURED_MAXIMUMS or limit.code is Code.BUDGET_SPENT):
        attempt.note(Miss(limit), members[0].shape, requests)
        wait = Wait(limit.code, limit.subject, limit.detail, limit.shortages, also=(*limit.also, *filter(None, [wait])))
    attempt.hold(wait or Wait(Code.TOPOLOGY), personal=False)
    if attempt.wants_room or wait is None:
        attempt.shapes.add(members[0].shape)
    return False


def assemble(session: Session, app: App, place: Callable[[Task], Miss | None]) -> list[tuple[Task, Miss]]:
    """Place tasks in their order until the app is ready or none is left, and return those turned down."""
    having = Status.HELD, *app.counting
    waiting = sorted(app.placeable(), key=session.hooks.task_key)
    misses: dict[Task | BatchKey, tuple[Task, Miss]] = {}

    def lacks(name: str) -> bool:
        return app.count(*having, role=name) < app.minimums.get(name, 0)

    while True:
        before = len(app.pending)
        for sets in (*filter(None, (app.chosen, app.minimums)), None):
            if not sets and any(map(lacks, app.minimums)):
                break
            for task in waiting:
                if task.uid not in app.pending or task in misses or (key := batch_key(task)) in misses:
                    continue
                if sets and not any(name in sets and lacks(name) for name in app.sets_of(task.member.role)):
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
    """Follow a choice that a paused search, or the search for domains, has made, if it still holds."""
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


class _FreeRoomPlacer(Statement):
    """It repeats the choices of a try that was paused."""

    def __init__(self, session: Session, progress: Progress, key: Hashable, pack: bool) -> None:
        super().__init__(session)
        self._progress, self._pack = progress, pack
        self._choices, self._tries = progress.choices.setdefault((key, pack), {}), Counter[str]()

    def leaving(self) -> Collection[Task]:
        return ()

    def obstacles(self, task: Task, within: Confinement | None) -> Iterable[Ruling]:
        return self.session.fit.rulings(task, within)

    def place_within(self, task: Task, within: Confinement | None) -> Miss | None:
        row = within.planned.get(task) if isinstance(within, Domains) and not self._pack else None
        if row is not None and place_again(self, task, row, Choice(CAUSE), within):
            return None
        self._tries[task.uid] += 1
        chosen = self._choices.get(turn := (task.uid, self._tries[task.uid]))
        if isinstance(chosen, Miss) or (chosen and place_again(self, task, chosen[0], chosen[1], within)):
            return chosen if isinstance(chosen, Miss) else None
        with self._progress.new_work():
            miss = self.try_place(task, within, self._pack)
        usage, allocation = task.node_usage, task.allocation
        self._choices[turn] = (usage.row, allocation.choice) if usage and allocation else miss
        return miss


def _try(session: Session, progress: Progress, place: int, app: App, within: Confinement | None) -> _Failure | None:
    """Each member gets the node with the best score."""
    with _FreeRoomPlacer(session, progress, place, pack=False) as placer:
        misses = assemble(session, app, lambda task: placer.place_within(task, within))
        if placer.placed and not is_unready(session, app):
            placer.commit()
            return None
        return len(placer.placed), misses, session.hooks.job_unready(app)


def _search(session: Session, progress: Progress, place: int, app: App, within: Confinement | None) -> bool:
    """The smallest members that complete the gang go first, each to the tightest node."""
    if ("searched", place) in progress.outcomes or not app.lacks_room():
        return False
    if isinstance(within, Domains) and within.is_hopeless:
        return False
    everyone = peers_of(session, app.placeable(), smallest_members(session, app))
    if app.minimum > 1 and depends_on_choices(everyone):
        with _FreeRoomPlacer(session, progress, place, pack=True) as placer:
            if GangSearch(placer, everyone, within, backtracking_steps(place)).run():
                placer.commit()
                return True
    progress.outcomes["searched", place] = None
    return False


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
    return _for_gang(task, code, subject, miss.wait, needed - placed)


def _too_few_slots(session: Session, attempt: Attempt, members: list[Task]) -> Wait | None:
    """Counting the room is far cheaper than placing most of a large gang and taking it back."""
    if len(members) <= _SMALL_GANG:
        return None
    batches = session.pending.placeable(attempt.app)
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
    if attempt.app.chosen:  # The last subgroup is the one that is left without room.
        task = next((each for each in reversed(members) if least[each.shape] is tight), task)
    if miss := task_obstacle(session, task):
        attempt.note(miss, task.shape)
        return miss.wait
    wait = _for_gang(task, Code.GANG_NO_ROOM, task.pod.name, session.fit.exhausted(tight), len(members) - room)
    attempt.note(Miss(wait), task.shape)
    return wait


def _for_gang(task: Task, code: Code, subject: str, last: Wait, without_room: int) -> Wait:
    need, subgroup = task.app.minimum, task.app.sets.subgroup_of.get(task.member.role, "")
    have = max(need - max(without_room, 1), 0)
    return Wait(code, subject, "", last.shortages, last.nodes, last.causes, last.nearest, have, need, subgroup=subgroup)
