"""How each node answers some claims. Only the rows that were outdated are worked out again."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pgsched.engine.allocators.devices.answers import Answer, Answers, Takings
from pgsched.engine.allocators.devices.causes import NO_MATCH, Refusal
from pgsched.engine.allocators.devices.column import Column
from pgsched.engine.allocators.devices.extent import Extent, extent_of, times_served
from pgsched.engine.allocators.devices.inventory import Inventory
from pgsched.engine.allocators.devices.layout import Usage
from pgsched.engine.allocators.devices.ledger import Ledger
from pgsched.engine.allocators.devices.pool_view import PoolView, Selection, members
from pgsched.engine.allocators.devices.problem import Hardware, Problem, Specs
from pgsched.engine.allocators.devices.selectors import Selectors
from pgsched.model.cluster import Model
from pgsched.model.device_requests import Alternative
from pgsched.model.devices import Attribute, DeviceClass
from pgsched.model.nodes import Mask, Scores


class NodeProblem(NamedTuple):
    problem: Problem
    views: list[PoolView]
    """Those of the problem's layouts."""


class NodeTable:
    def __init__(self, specs: Specs, model: Model, inventory: Inventory, selectors: Selectors, decided: Ledger) -> None:
        self._specs, self._nodes, self._classes = specs, model.nodes, model.all(DeviceClass)
        self._inventory, self._selectors, self._decided = inventory, selectors, decided
        self._alternatives = [
            (claim, request.name, each)
            for claim, spec in enumerate(specs)
            for request in spec.requests
            for each in request.alternatives
        ]
        self.answers = Answers(specs)
        self.never: Column[Refusal] = Column()
        self.not_now: Column[Refusal] = Column()
        self.takings: Column[Takings] = Column()
        self.scores: Scores = np.zeros(0)
        self.rows: dict[int, NodeProblem] = {}
        """Those that could serve the claims if nothing were taken."""
        self.chosen: dict[int, Answer] = {}
        self.usage_changed: set[int] = set()
        self.devices_changed: set[int] = set()
        self._errors: dict[int, str] = {}
        self._flaw = next(self._flaws(), None)
        self._extents: dict[int, Extent] = {}
        self._times: dict[Problem, int] = {}

    def obstacle(self, among: Mask | None) -> str:
        errors = (error for row, error in self._errors.items() if among is None or among[row])
        return self._flaw[1] if self._flaw else min(errors, default="")

    def extent(self, row: int) -> Extent | None:
        if row in self.rows and row not in self._extents:
            views = self._inventory.views(self._nodes.names[row])
            classes = {
                name: {
                    view.devices[index].id
                    for view in views
                    for index in members(view.select(self._selectors, each.selectors).devices)
                }
                for name, each in self._classes.items()
                if not each.unsupported
            }
            self._extents[row] = extent_of(*self.rows[row], classes)
        return self._extents.get(row)

    def times(self, row: int) -> int:
        if not (known := self.rows.get(row)):
            return 0
        if known.problem not in self._times:
            self._times[known.problem] = times_served(self.answers, *known, self._nodes.names[row])
        return self._times[known.problem]

    def refresh(self) -> None:
        if more := self._nodes.size - len(self.scores):
            self.devices_changed.update(range(len(self.scores), self._nodes.size))
            self.scores = np.pad(self.scores, (0, more))
            for column in (self.never, self.not_now, self.takings):
                column.grow(more)
        if self.devices_changed:
            for row in sorted(self.devices_changed):
                self._follow_devices(row)
            self._times.clear()
            self.usage_changed |= self.devices_changed
            self.devices_changed = set()
        if self.usage_changed:
            for row in sorted(self.usage_changed):
                self._follow_usage(row)
            self.usage_changed = set()

    def _flaws(self) -> Iterator[tuple[Refusal, str]]:
        for claim, request, alternative in self._alternatives:
            if flaw := self._flaw_of(alternative):
                yield Refusal(NO_MATCH, claim, request), flaw

    def _flaw_of(self, alternative: Alternative) -> str:
        name = alternative.device_class
        if not (device_class := self._classes.get(name)):
            return f"the DeviceClass {name} does not exist"
        if device_class.unsupported:
            return f"the DeviceClass {name} has {device_class.unsupported}, which pgsched cannot evaluate"
        owners = {
            f"the DeviceClass {name}": device_class.selectors,
            f"request {alternative.name}": alternative.selectors,
        }
        for owner, expressions in owners.items():
            for expression in expressions:
                if error := self._selectors.get(expression).error:
                    return f"pgsched cannot compile a CEL selector of {owner}: {error}"
        return ""

    def _follow_devices(self, row: int) -> None:
        self.rows.pop(row, None)
        self._errors.pop(row, None)
        self._extents.pop(row, None)
        node = self._nodes.facts[row]
        if node is None or self._flaw:
            self.never[row] = self._flaw[0] if node and self._flaw else None
            return
        views = self._inventory.views(node.key)
        selections = [[self._select(view, each) for _, _, each in self._alternatives] for view in views]
        for view, its_selections in zip(views, selections, strict=True):
            for (claim, request, alternative), selection in zip(self._alternatives, its_selections, strict=True):
                if selection.error and not view.pool.flaw:
                    if node.selected:
                        self._errors[row] = f"a CEL selector for request {alternative.name} {selection.error}"
                    self.never[row] = Refusal(NO_MATCH, claim, request)
                    return
        relevant = {view: each for view, each in zip(views, selections, strict=True) if any(s.devices for s in each)}
        problem = self.answers.problem(self._hardware(relevant, any(view.pool.flaw for view in views)))
        self.never[row] = self.answers.refusal_when_unused(problem)
        if not self.never[row]:
            self.rows[row] = NodeProblem(problem, list(relevant))

    def _select(self, view: PoolView, alternative: Alternative) -> Selection:
        return view.select(self._selectors, self._classes[alternative.device_class].selectors + alternative.selectors)

    def _hardware(self, selections: dict[PoolView, list[Selection]], has_flawed_pool: bool) -> Hardware:
        selected = []
        for index, (_, _, alternative) in enumerate(self._alternatives):
            passed = barred = first = 0
            for view, its_selections in selections.items():
                passed |= its_selections[index].devices << first
                barred |= view.barred(alternative.tolerations) << first
                first += len(view.devices)
            selected.append((passed, barred & passed))
        values = tuple(
            _numbered(value for view in selections for value in view.values(constraint.attribute))
            for spec in self._specs
            for constraint in spec.constraints
        )
        return Hardware(tuple(view.layout for view in selections), tuple(selected), values, has_flawed_pool)

    def _follow_usage(self, row: int) -> None:
        answer: Answer | Refusal | None = self.never[row]
        if known := self.rows.get(row):
            answer = self.answers.get(known.problem, tuple(map(self._usage, known.views)))
        if isinstance(answer, Answer):
            self.chosen[row] = answer
            self.not_now[row], self.takings[row], self.scores[row] = None, answer.takings, answer.score
        else:
            self.chosen.pop(row, None)
            self.not_now[row], self.takings[row], self.scores[row] = answer, None, 0

    def _usage(self, view: PoolView) -> Usage:
        if view.decided is None:
            view.decided = view.usage(self._decided)
        return view.decided


def _numbered(values: Iterable[Attribute | None]) -> tuple[int, ...]:
    numbers: dict[Attribute | None, int] = {None: 0}
    return tuple(numbers.setdefault(value, len(numbers)) for value in values)
