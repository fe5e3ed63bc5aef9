"""Which node a task goes to: the best in its shape's table that no ruling on the task itself excludes."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.diagnosis import diagnose
from pgsched.engine.framework.score_table import WORST, ScoreTable, tie_breaks
from pgsched.engine.plugin import Ruling
from pgsched.model.decisions import Choice
from pgsched.model.nodes import Amounts, Mask, Scores
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_KEPT_SHAPES = 512


class Fit:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.nodes = session.model.nodes
        self.confinement: Ruling | None = None
        """Applies to every task while a gang is tried in one domain."""
        self.packing = False
        """Set while a gang is tried with each member on the tightest node that holds it, whatever the scores."""
        self._tables: dict[Shape, ScoreTable] = {}
        self._version = self.nodes.version

    def forget(self) -> None:
        """Drop all scores and fixed rulings."""
        self._tables.clear()

    def allowed(self, shape: Shape) -> Mask:
        """The usable nodes that pass the fixed rulings, with room or without."""
        return self._table(shape).allowed

    def has_room(self, shape: Shape) -> bool:
        """Whether any node that passes the fixed rulings has."""
        return self._scored(shape).count > 0

    def is_all_reserved(self, task: Task) -> bool:
        """Whether reservations of nodes keep it from all the room that there is for it."""
        feasible = self._scored(task.shape).feasible
        for ruling in self.session.hooks.plugins["reservations"].predicate(task):
            if not ruling.topics:
                feasible = feasible & ~ruling.excluded
        return not feasible.any()

    def rulings(self, task: Task) -> list[Ruling]:
        rulings = self.session.hooks.predicate(task)
        return [*rulings, self.confinement] if self.confinement else rulings

    def fits(self, task: Task, row: int) -> bool:
        """For a task that stands nowhere."""
        if not (self.nodes.has_room(row, task.shape.requests) and self.allowed(task.shape)[row]):
            return False
        return not any(ruling.excluded[row] for ruling in self.rulings(task))

    def choose(self, task: Task) -> tuple[int, Choice] | Miss:
        table, hooks = self._table(task.shape), self.session.hooks
        table.catch_up(expected=len(task.app.pending))
        scores, feasible, count = table.scores, table.feasible, table.count
        if not count:
            table.miss = table.miss or diagnose(table)
            return table.miss
        if rulings := self.rulings(task):
            excluded = rulings[0].excluded
            for ruling in rulings[1:]:
                excluded = excluded | ruling.excluded
            feasible = feasible > excluded
            if not (count := int(np.count_nonzero(feasible))):
                return diagnose(table, rulings)
        if count > 1 and (more := hooks.batch_node_order(task, feasible)):
            scores = np.where(feasible, np.fmax(sum(more, scores), WORST), -inf)
        elif rulings:
            scores = np.where(feasible, scores, -inf)
        best = table.best() if scores is table.scores else int(scores.argmax())
        row, by = hooks.best_node(task, scores) or (best, "score")
        if self.packing:
            row = int(np.where(feasible, self._room_for(task.shape), inf).argmin())
        elif task.row and task.row.refusals:  # The fault may lie with the node, so each try goes further down the list.
            row = int(np.argsort(-scores, kind="stable")[task.row.refusals % count])
        return row, Choice(by, round(scores.item(row), 3), count)

    def slots(self, shape: Shape) -> Amounts:
        """How many of a shape each node has room for, if only fixed rulings applied."""
        table, nodes = self._scored(shape), self.nodes
        slots = np.where(table.feasible, 1 << 20, 0)
        if table.count:
            for resource, amount in shape.requests.items():
                free = np.maximum(nodes.allocatable[resource] - nodes.used[resource], 0)
                np.minimum(slots, free // amount, out=slots)
        return slots

    def exhausted(self, shape: Shape) -> Wait:
        """Why one more would not fit once all the shape's slots were taken."""
        return diagnose(self._table(shape), taken=self.slots(shape)).wait

    def _room_for(self, shape: Shape) -> Scores:
        """How many times each node's free room holds a shape, in fractions too."""
        nodes = self.nodes
        times = [(nodes.allocatable[name] - nodes.used[name]) / amount for name, amount in shape.requests.items()]
        room: Scores = np.min(times, axis=0) + tie_breaks(nodes)
        return room

    def _table(self, shape: Shape) -> ScoreTable:
        table = self._tables.get(shape)
        if table is None or table.version != self.nodes.version:
            if self._version != self.nodes.version:
                self._version = self.nodes.version
                self.forget()
            if len(self._tables) >= _KEPT_SHAPES:
                del self._tables[next(iter(self._tables))]
            table = self._tables[shape] = ScoreTable(shape, self.nodes, self.session.hooks)
        return table

    def _scored(self, shape: Shape) -> ScoreTable:
        table = self._table(shape)
        table.catch_up()
        return table
