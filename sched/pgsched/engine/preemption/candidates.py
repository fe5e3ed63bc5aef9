"""The victims that a preemptor may choose from: which go together, and what each costs. It changes no row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from math import inf

from pgsched.engine.framework.over_budget import runs_idle
from pgsched.engine.framework.replacements import stays_broken
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import (
    Leaving,
    Owners,
    divisible,
    implies_group,
    in_eviction_order,
    is_last_choice,
    takes_whole_gangs,
)
from pgsched.engine.plugin import PreemptionRequest
from pgsched.engine.preemption.backoff import Allowance, at_risk
from pgsched.engine.preemption.cost import EvictionCost, loss_of, total_cost
from pgsched.model.apps import App
from pgsched.model.tasks import HELD, PLACED, STANDING, Task

Unit = tuple[Task, ...]
"""Victims that go together or not at all: one task, a subgroup, or a whole gang."""


class Subgroup(Unit):
    """All that stands of one. The rest of its gang goes on."""


def is_gang(unit: Unit) -> bool:
    return len(unit) > 1 and not isinstance(unit, Subgroup)


def goes_with(unit: Unit, task: Task) -> bool:
    return task.app is unit[0].app if is_gang(unit) else task in unit


class _AppVictims:
    """What is known of one app's victims, until one of them is taken."""

    __slots__ = ("cost", "gang", "spare", "spent", "subgroups", "surplus")

    def __init__(self, surplus: float) -> None:
        self.surplus = surplus
        self.gang: Unit | None = None
        """Empty if it may not be taken whole."""
        self.cost: EvictionCost | None = None
        self.spent: Counter[Allowance] | None = None
        self.subgroups: dict[str, Unit] | None = None
        """Those that may be taken whole."""
        self.spare: dict[str, tuple[bool, bool]] = {}
        """By role: whether the gang could lose one such pod, and whether it could lose that pod's subgroup."""


class VictimCandidates:
    """The tasks that the plugins nominated."""

    def __init__(self, session: Session, preemptor: PreemptionRequest, nominees: Iterable[Task]) -> None:
        self.session, self.rule, self.whole_gangs = session, preemptor.rule, preemptor.whole_gangs
        model = session.model
        self._owners = model.index(Owners).uids
        ordered = in_eviction_order(session, nominees)
        self.rank = {task: rank for rank, task in enumerate(ordered)}
        self.rows: dict[int, list[Task]] = {}
        for task in ordered:
            assert task.node_usage
            self.rows.setdefault(task.node_usage.row, []).append(task)
        apps = {task.app for task in ordered}
        self._broken = {app for app in apps if stays_broken(session, app)}
        self.idle = {task for task in ordered if runs_idle(model, task)}
        self._at_risk = at_risk(model, ordered)
        self._costs: dict[Task, EvictionCost] = {}
        self._by_cost: list[tuple[EvictionCost, Task]] | None = None
        self.leaving: dict[Task, None] = {}
        self.leaving_by_row: dict[int, list[Task]] = {}
        self.vetoed: set[Task | App] = set()
        """Vetoed, given the victims chosen so far. An app here may not be taken whole."""
        self._spared: frozenset[Task | App] = frozenset()
        self._by_app: dict[App, _AppVictims] = {}
        self._changed: set[App] = set()
        self.reopened: list[int] = []
        """The rows on which victims have become cheaper or available again, in order."""
        self.are_unequal = self.differ(self.rank) or (len(apps) > 1 and any(app.floor > 1 for app in apps))

    def everyone(self) -> list[Task]:
        """With those that are leaving anyway."""
        return list(self.rank | dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now)))

    def begin(self, spared: frozenset[Task | App]) -> None:
        """Before each dry run."""
        self.leaving = dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now))
        self.leaving_by_row = {}
        for task in self.leaving:
            assert task.node_usage
            self.leaving_by_row.setdefault(task.node_usage.row, []).append(task)
        self._by_app.clear()
        self._changed.clear()
        if spared != self._spared:
            self._changed |= {each if isinstance(each, App) else each.app for each in spared ^ self._spared}
            self._spared = spared
            self.forget()

    def forget(self) -> None:
        """After victims were given back, which may make others cheaper on any node of their apps."""
        self._changed |= {each if isinstance(each, App) else each.app for each in self.vetoed - self._spared}
        self.vetoed = set(self._spared)
        rows = {task.node_usage.row for app in self._changed for task in app.tasks.values() if task.node_usage}
        self.reopened += rows
        self._changed.clear()
        self._by_app.clear()

    def changed(self, app: App) -> None:
        self._by_app.pop(app, None)
        self._changed.add(app)

    def available(self, task: Task) -> bool:
        return (
            task.node_usage is not None
            and task not in self.vetoed
            and (task in self.leaving or task.status in STANDING)
        )

    def on(self, row: int) -> list[Task]:
        """Cheapest first."""
        staying = [task for task in self.rows.get(row, ()) if task not in self.leaving]
        return [task for task in (*self.leaving_by_row.get(row, ()), *staying) if self.available(task)]

    def cheapest_first(self) -> Iterator[Task]:
        """On all nodes. A gang's members come up as its surplus, and again where their subgroup or all of it would."""
        yield from self.leaving
        if self._by_cost is None:
            self.session.budget.spent += len(self.rank) / 8
            self._by_cost = sorted(
                ((self._cost(unit), task) for task in self.rank for unit in self.units_with(task)),
                key=lambda each: each[0],
            )
        yield from (task for cost, task in self._by_cost if not cost.beats(self.cost([self.unit(task) or (task,)])))
        yield from (task for _, task in self._by_cost if task in self._at_risk)  # Passed over if it fails its Job.

    def differ(self, tasks: Collection[Task]) -> bool:
        """Whether these victims free different amounts, or some are of a broken gang, in idle room or at risk."""
        if self._at_risk and len({self._at_risk.get(task) for task in tasks}) > 1:
            return True
        apps = (task.app for task in tasks if task.queue_usage)  # Another scheduler's leaving pod has none.
        if len({task.shape for task in tasks}) > 1 or not self._broken.isdisjoint(apps):
            return True
        return bool(self.idle) and 0 < len(self.idle.intersection(tasks)) < len(tasks)

    def twins(self, unit: Unit) -> set[Task]:
        """The victims on its node that free as much, for the same cost."""
        (task, *others), usage = unit, unit[0].node_usage
        if others or not usage:
            return set()

        def traits(task: Task) -> object:
            app, subgroup = task.app, task.app.sets.subgroup_of.get(task.member.role)
            cost = self._cost((task,))[:-1], self._at_risk.get(task)
            return task.shape, cost, task.pod.labels, app.queue, app.floor > 1 and app, subgroup

        return {other for other in self.rows[usage.row] if traits(other) == traits(task)}

    def unit(self, task: Task, taken: Collection[Unit] = ()) -> Unit | None:
        """What must go if this task does, given others that would."""
        if task in self.leaving:
            return (task,)
        app = task.app
        victims = self._of_app(app)
        if app.sets.subgroups and victims.surplus < inf:
            return self._spare_part(task, taken) or self.gang(app) or None
        if victims.surplus > 0 and (task.uid not in self._owners or divisible(self.session.model, app)):
            if victims.surplus == inf:
                return (task,)
            role = task.member.role
            roles = [unit[0].member.role for unit in taken if unit[0] not in self.leaving and unit[0].app is app]
            if victims.surplus > len(roles) and all(
                app.surplus(name) > sum(name in app.sets_of(other) for other in roles) for name in app.sets_of(role)
            ):
                return (task,)
        return self.gang(app) or None

    def units_with(self, task: Task) -> list[Unit]:
        """All in which it might go, whatever its gang can spare."""
        return [unit for unit in ((task,), self._subgroup(task), self.gang(task.app)) if unit]

    def _spare_part(self, task: Task, taken: Collection[Unit]) -> Unit:
        """The task, or its subgroup if that would be left in part. Empty if the gang cannot do without it."""
        app, role = task.app, task.member.role
        victims = self._of_app(app)
        if gone := [each for unit in taken if unit[0] not in self.leaving and unit[0].app is app for each in unit]:
            alone, whole = self._could_lose(task, gone)
        else:
            alone, whole = victims.spare.get(role) or victims.spare.setdefault(role, self._could_lose(task, ()))
        unit = (task,) if alone else self._subgroup(task) if whole else ()
        return unit if not any(each.uid in self._owners for each in unit) else ()

    def _could_lose(self, task: Task, gone: Collection[Task]) -> tuple[bool, bool]:
        """Beside these: the task alone, and its subgroup."""
        app, surplus = task.app, self._of_app(task.app).surplus

        def leaves_enough(unit: Unit) -> bool:
            roles = Counter(each.member.role for each in {*gone, *unit})
            left = app.by_role(HELD, *app.counting) - roles
            is_left_in_part = not isinstance(unit, Subgroup) and app.sets.subgroup_of.get(
                task.member.role
            ) in app.sets.partial(left)
            return roles.total() <= surplus and not is_left_in_part and not app.sets.lacks(left)

        return leaves_enough((task,)), bool(subgroup := self._subgroup(task)) and leaves_enough(subgroup)

    def _subgroup(self, task: Task) -> Unit:
        """All that stands of its subgroup, if all of that may be taken."""
        subgroup_of = task.app.sets.subgroup_of
        if task.member.role not in subgroup_of:
            return ()
        victims = self._of_app(task.app)
        if victims.subgroups is None:
            members: dict[str, list[Task]] = {}
            for each in task.app.tasks.values():
                if each.status in STANDING and (name := subgroup_of.get(each.member.role)):
                    members.setdefault(name, []).append(each)
            victims.subgroups = {name: Subgroup(its) for name, its in members.items() if self._are_offered(its)}
        return victims.subgroups.get(subgroup_of[task.member.role], ())

    def _are_offered(self, tasks: Iterable[Task]) -> bool:
        return all(task in self.rank and task not in self.vetoed for task in tasks)

    def is_exhausted(self, app: App) -> bool:
        """Whether it has more members, and may lose none of them."""
        return self._of_app(app).surplus <= 0 < app.counts[PLACED] and not self._may_go_whole(app)

    def _may_go_whole(self, app: App) -> bool:
        return (
            self.whole_gangs and app not in self.vetoed and takes_whole_gangs(self.session, self.rule, app.row.dialect)
        )

    def gang(self, app: App) -> Unit:
        """All that stands of an app, if all of it may be taken."""
        victims = self._of_app(app)
        if victims.gang is None:
            victims.gang = ()
            if self._may_go_whole(app):
                members = tuple(task for task in app.tasks.values() if task.status in STANDING)
                if self._are_offered(members):
                    victims.gang = members
        return victims.gang

    def cost(self, units: Iterable[Unit]) -> EvictionCost:
        staying = [unit for unit in units if unit[0] not in self.leaving]
        cost = total_cost([self._cost(unit) for unit in staying])
        parts = (task for unit in staying if not is_gang(unit) for task in unit)  # A whole gang's cost has its own.
        if self._at_risk and (failed := self._failed_jobs(parts)):
            return cost._replace(failed_jobs=cost.failed_jobs + failed)
        return cost

    def _failed_jobs(self, tasks: Iterable[Task]) -> int:
        """How many these would fail, on top of the victims that have been taken."""
        by_allowance: dict[Allowance, list[Task]] = {}
        for task in tasks:
            if allowance := self._at_risk.get(task):
                by_allowance.setdefault(allowance, []).append(task)
        failed = set()
        for allowance, its in by_allowance.items():
            before = self._spent(its[0].app)[allowance] - sum(task.assumed_gone for task in its)
            if before <= allowance.pods < before + len(its):
                failed.add(allowance.owner)
        return len(failed)

    def _spent(self, app: App) -> Counter[Allowance]:
        victims = self._of_app(app)
        if victims.spent is None:
            taken = (task for task in app.tasks.values() if task.assumed_gone and task in self._at_risk)
            victims.spent = Counter(self._at_risk[task] for task in taken)
        return victims.spent

    def _cost(self, unit: Unit) -> EvictionCost:
        if len(unit) == 1:
            return self._costs.get(unit[0]) or self._costs.setdefault(unit[0], self._cost_of_pod(unit[0]))
        if not is_gang(unit):
            return total_cost([self._cost((task,)) for task in unit])
        app = unit[0].app
        victims = self._of_app(app)
        if unit is victims.gang and victims.cost:
            return victims.cost
        # Its surplus may have been taken already, but would not have to be if another gang went instead.
        members = {*unit, *(task for task in app.tasks.values() if task.assumed_gone and task in self.rank)}
        cost = self.cost((task,) for task in members)
        cost = cost._replace(jobs=min(cost.pods, 1))
        if unit is victims.gang:
            victims.cost = cost
        return cost

    def _cost_of_pod(self, task: Task) -> EvictionCost:
        """A pod that is not bound costs nothing. One in idle room or of a broken gang is below every priority."""
        model, rank = self.session.model, self.rank[task] + 1
        if not task.pod.node:
            return EvictionCost(ranks=rank)
        is_idle = task in self.idle
        reluctance = 2 * (is_last_choice(model, task) and not is_idle) + (task.uid in self._owners)
        loss = loss_of(task.shape, -inf if is_idle or task.app in self._broken else task.priority, model.nodes.total)
        return EvictionCost(0, reluctance, (loss,), int(task.app.live == 1), 1, rank)

    def _of_app(self, app: App) -> _AppVictims:
        victims = self._by_app.get(app)
        if victims is None:
            implied = implies_group(self.session.model, app)
            whole = (app.floor or implied or app.sets.subgroups) and not divisible(self.session.model, app)
            victims = self._by_app[app] = _AppVictims(app.surplus() - implied if whole else inf)
        return victims
