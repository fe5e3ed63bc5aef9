"""Who may be evicted for a claim, and what it would cost to make room on each node. Nothing here changes the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from pgsched.engine.binding import LEAVING_SLACK_S
from pgsched.engine.hooks import NOMINATING
from pgsched.engine.plugin import Claim
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.effects import Bind
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Charge, Stand, Status, Task

if TYPE_CHECKING:
    from pgsched.engine.session import Session

Unit = tuple[Task, ...]
"""Victims that go together or not at all: one task, or a whole gang."""
Cost = tuple[float, ...]

STANDING = (Status.HELD, Status.PLACED)


class Offer(NamedTuple):
    cost: Cost
    units: list[Unit]


class Leaving(Index):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reasons: Counter[Task] = Counter()

    def stand_changed(self, task: Task, stand: Stand, sign: int) -> None:
        if stand.terminating:
            self._count(task, sign)

    def charge_changed(self, task: Task, charge: Charge, sign: int) -> None:
        if charge.status is Status.LEAVING:
            self._count(task, sign)

    def _count(self, task: Task, sign: int) -> None:
        self._reasons[task] += sign
        if not self._reasons[task]:
            del self._reasons[task]

    def tasks(self, now: float) -> list[Task]:
        """The pods of any scheduler whose room will soon be free."""
        return [task for task in self._reasons if task.stand and (task.pod.gone_by or inf) + LEAVING_SLACK_S > now]


class Owners(Index):
    """The pods that own others, as a Spark driver does."""

    kinds = (Pod,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.uids: Counter[str] = Counter()

    def record_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.owner_pods and not new.ended:
            self.uids.update(new.owner_pods)
        if old and old.owner_pods and not old.ended:
            for uid in old.owner_pods:
                self.uids[uid] -= 1
                if not self.uids[uid]:
                    del self.uids[uid]


def revocable(session: Session, task: Task) -> bool:
    """No binding can have been sent for it, so its room can be taken back without an eviction."""
    return not task.pod.node and (task.status is Status.HELD or session.emitted(f"{Bind.__name__}/{task.uid}"))


def evictable(task: Task) -> bool:
    """What no plugin can overrule."""
    group = task.app.group
    return not (task.member.preemptable is False or task.pod.daemon or (group and group.preemptable is False))


def may_shed(session: Session, task: Task, rule: str) -> bool:
    """Whether a task may be evicted though nobody gains: it is surplus, and no plugin spares it."""
    app, role, row = task.app, task.member.role, task.row
    if not (task.status is Status.PLACED and task.pod.node and row and evictable(task)):
        return False
    if (row.retry_at or 0) > session.now or task.uid in session.model.index(Owners).uids:
        return False
    if app.surplus() <= 0 or (role in app.minimum_by_role and app.surplus(role) <= 0):
        return False
    claim = Claim(rule, app, (task,), {})
    return not any(guard.spares(claim, task) for guard in session.hooks.guards("spares", rule))


def takes_whole_gangs(session: Session, rule: str, dialect: str) -> bool:
    """Without the gang plugin's vote Volcano would break a gang. pgsched takes it whole instead."""
    hook = NOMINATING.get(rule)
    guarded = hook is None or any(each.name == "gang" for tier in session.hooks.tiers[hook] for each in tier)
    return session.model.rules(dialect).whole_gangs or not guarded


class Pool:
    """The tasks that the plugins nominated. It serves every claim of one kind in a cycle."""

    def __init__(self, session: Session, claim: Claim, nominees: Iterable[Task]) -> None:
        self.session, self.rule, self.whole_gangs = session, claim.rule, claim.whole_gangs
        model = session.model
        self._owners = model.index(Owners).uids
        self._classes = model.all(PriorityClass)
        available = []
        for task in nominees:
            if task.row and task.row.retry_at is not None and task.row.retry_at > session.now:
                session.retry_at(task.row.retry_at)
            elif task.pod.node or revocable(session, task):
                available.append(task)
            else:  # Its binding is on its way.
                session.retry_at(session.now + 1)
        ordered = session.hooks.victims_in_order(available, lambda task: (bool(task.pod.node), self._last_choice(task)))
        self.rank = {task: rank for rank, task in enumerate(ordered)}
        self._by_row: dict[int, list[Task]] = {}
        for task in ordered:
            assert task.stand
            self._by_row.setdefault(task.stand.row, []).append(task)
        self.leaving: dict[Task, None] = {}
        self._leaving_by_row: dict[int, list[Task]] = {}
        self.barred: set[Task] = set()
        """Vetoed, given the victims chosen so far."""
        self._gangs: dict[App, Unit | None] = {}
        self._offers: dict[tuple[Shape, bool], tuple[dict[int, Offer], list[int], int]] = {}

    def begin(self) -> None:
        """Before each trial."""
        self.leaving = dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now))
        self._leaving_by_row = {}
        for task in self.leaving:
            assert task.stand
            self._leaving_by_row.setdefault(task.stand.row, []).append(task)
        self._gangs.clear()

    def forget(self) -> None:
        """After a trial was undone, which may have made any offer better."""
        self.barred.clear()
        self._offers.clear()

    def changed(self, app: App) -> None:
        self._gangs.pop(app, None)

    def available(self, task: Task) -> bool:
        return task.stand is not None and task not in self.barred and (task in self.leaving or task.status in STANDING)

    def on(self, row: int) -> list[Task]:
        """Cheapest first."""
        staying = [task for task in self._by_row.get(row, ()) if task not in self.leaving]
        return [task for task in (*self._leaving_by_row.get(row, ()), *staying) if self.available(task)]

    def offers(self, shape: Shape, whole: bool) -> dict[int, Offer]:
        """For each node that could be cleared. An offer may have got dearer since it was made."""
        touched = self.session.model.nodes.touched
        offers, log, seen = self._offers.get((shape, whole), ({}, None, 0))
        allowed = self.session.fit.allowed(shape)
        for row in set(touched[seen:]) if log is touched else self._by_row.keys() | self._leaving_by_row.keys():
            if allowed[row] and (offer := self.offer(shape, row, whole)):
                offers[row] = offer
            else:
                offers.pop(row, None)
        self._offers[shape, whole] = offers, touched, len(touched)
        return offers

    def offer(self, shape: Shape, row: int, whole: bool, forced: Sequence[Task] = ()) -> Offer | None:
        nodes = self.session.model.nodes
        node, used = nodes.facts[row], nodes.exact_used[row]
        assert node
        lack = {
            name: over
            for name, amount in shape.requests.items()
            if (over := used.get(name, 0) + amount - node.allocatable.get(name, 0)) > 0
        }
        here = self.on(row)

        def largest_first(task: Task) -> tuple[object, ...]:
            helps = sum(min(task.shape.requests.get(name, 0) / over, 1) for name, over in lack.items())
            if task in self.leaving:
                return (False,)
            return True, bool(task.pod.node), self._last_choice(task), task.priority, -helps

        for with_gangs in (False, True) if whole else (False,):
            if (units := self._cover(row, lack, forced, here, with_gangs)) is not None:
                best = Offer(self.cost(units), units)
                if len(units) > 1 and len({task.shape for task in here}) > 1:
                    other = self._cover(row, lack, forced, sorted(here, key=largest_first), with_gangs)
                    if other is not None and (cost := self.cost(other)) < best.cost:
                        best = Offer(cost, other)
                return best
        return None

    def unit(self, task: Task, whole: bool, taken: Collection[Unit] = ()) -> Unit | None:
        """What must go if this task does, given others that would."""
        if task in self.leaving:
            return (task,)
        app = task.app
        spare = task.uid not in self._owners
        if spare and (app.group or app.row.gang):
            role = task.member.role
            kin = [other for unit in taken for other in unit if other not in self.leaving and other.app is app]
            spare = app.surplus() > len(kin) and (
                role not in app.minimum_by_role or app.surplus(role) > sum(other.member.role == role for other in kin)
            )
        if spare:
            return (task,)
        if app not in self._gangs:
            self._gangs[app] = self.gang(app)
        gang = self._gangs[app]
        return gang if gang and (whole or len(gang) == 1 or not any(each.pod.node for each in gang)) else None

    def gang(self, app: App) -> Unit | None:
        """All that stands of an app, if all of it may be taken."""
        if not (self.whole_gangs and takes_whole_gangs(self.session, self.rule, app.row.dialect)):
            return None
        members = tuple(task for task in app.tasks.values() if task.status in STANDING)
        return members if all(task in self.rank and task not in self.barred for task in members) else None

    def cost(self, units: Iterable[Unit]) -> Cost:
        """Whole gangs, pods that asked to go last, the highest priority, the number, the priorities, the order."""
        gangs = last = count = priorities = ranks = 0
        highest = -inf
        for unit in units:
            if unit[0] in self.leaving:
                continue
            before = count
            for task in unit:
                ranks += self.rank[task] + 1
                if task.pod.node:
                    count += 1
                    last += self._last_choice(task)
                    priorities += task.priority
                    highest = max(highest, task.priority)
            gangs += count - before > 1
        return gangs, last, highest, count, priorities, ranks

    def _cover(
        self, row: int, lack: Resources, forced: Sequence[Task], order: Sequence[Task], whole: bool
    ) -> list[Unit] | None:
        """Take victims in order until the lack is covered, then give back those that turn out not to be needed."""
        left = dict(lack)
        freed: dict[Unit, list[int]] = {}

        def give_back(unit: Unit) -> None:
            for name, amount in zip(lack, freed.pop(unit), strict=True):
                left[name] += amount

        for task in (*forced, *order):
            if task not in forced:
                if max(left.values(), default=0) <= 0:
                    break
                requests = task.shape.requests
                if not any(over > 0 and name in requests for name, over in left.items()):
                    continue
            if any(task in unit for unit in freed):
                continue
            if (unit := self.unit(task, whole, freed)) is None:
                if task in forced:
                    return None
                continue
            if len(unit) > 1:
                for part in [part for part in freed if part[0] in unit]:
                    give_back(part)
            here = [each.shape.requests for each in unit if each.stand and each.stand.row == row]
            freed[unit] = [sum(requests.get(name, 0) for requests in here) for name in lack]
            for name, amount in zip(lack, freed[unit], strict=True):
                left[name] -= amount
        if max(left.values(), default=0) > 0:
            return None
        for unit in list(reversed(freed))[1:]:
            needless = all(left[name] + amount <= 0 for name, amount in zip(lack, freed[unit], strict=True))
            if needless and not any(task in forced for task in unit):
                give_back(unit)
        return list(freed)

    def _last_choice(self, task: Task) -> bool:
        member = task.member
        if member.last_choice is not None:
            return member.last_choice
        named = self._classes.get(member.priority_class)
        return named is not None and named.last_choice
