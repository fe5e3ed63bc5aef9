"""Which node a task goes to: the best in its shape's table that no ruling on the task itself excludes."""

from __future__ import annotations

from math import inf

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.budget import Budget
from pgsched.engine.framework.diagnosis import diagnose
from pgsched.engine.framework.hooks import Hooks
from pgsched.engine.framework.score_table import BY_SCORE, WORST, ScoreTable, tie_breaks
from pgsched.engine.plugin import Confinement, Ruling
from pgsched.model.decisions import Choice
from pgsched.model.nodes import Amounts, Mask, Nodes, Scores
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

_KEPT_SHAPES = 512
_MOST_SLOTS = 1 << 20


class Fit:
    def __init__(self, nodes: Nodes, hooks: Hooks, budget: Budget) -> None:
        self.nodes, self._hooks, self._budget = nodes, hooks, budget
        self._tables: dict[Shape, ScoreTable] = {}
        self._version = nodes.version

    def forget(self) -> None:
        """Drop all scores and fixed rulings."""
        self._tables.clear()

    def allowed(self, shape: Shape) -> Mask:
        """The usable nodes that pass the fixed rulings, with room or without."""
        return self._table(shape).allowed

    def scores(self, shape: Shape) -> Scores:
        """Those that follow from the shape alone. Do not modify or keep them."""
        table = self._table(shape)
        table.catch_up()
        return table.scores

    def rulings(self, task: Task, within: Confinement | None = None) -> list[Ruling]:
        rulings = self._hooks.predicate(task)
        return [*rulings, *within.rulings(task)] if within else rulings

    def fits(self, task: Task, row: int, within: Confinement | None = None) -> bool:
        """For a task that is on no node."""
        if not self._table(task.shape).has_room(np.array([row]))[0]:
            return False
        return not any(ruling.excluded[row] for ruling in self.rulings(task, within))

    def choose(self, task: Task, within: Confinement | None = None, pack: bool = False) -> tuple[int, Choice] | Miss:
        """With `pack`, the tightest node that holds it, whatever the scores."""
        table, hooks = self._table(task.shape), self._hooks
        expected, refusals = len(task.app.pending), task.row.refusals if task.row else 0
        self._budget.spent += 1
        if not (within or pack or refusals) and hooks.filter.leaves_to_scores(task) and (found := table.best(expected)):
            return found
        table.catch_up(expected)
        scores, feasible, count = table.scores, table.feasible, table.count
        if not count:
            table.miss = table.miss or diagnose(table)
            return table.miss
        if rulings := self.rulings(task, within):
            self._budget.spent += table.steps
            excluded = rulings[0].excluded
            for ruling in rulings[1:]:
                excluded = excluded | ruling.excluded
            feasible = feasible > excluded
            if not (count := int(np.count_nonzero(feasible))):
                return diagnose(table, rulings)
        more = hooks.batch_node_order(task, feasible) if count > 1 else []
        if within and (its := within.scores(task)) is not None:
            more.append(its)
        if more:
            scores = np.where(feasible, np.fmax(sum(more, scores), WORST), -inf)
        elif rulings:
            scores = np.where(feasible, scores, -inf)
        row, by = hooks.best_node(task, scores) or (int(scores.argmax()), BY_SCORE)
        if pack:
            row = int(np.where(feasible, self._room_for(task.shape), inf).argmin())
        elif refusals:  # The fault may lie with the node, so each try goes further down the list.
            row = int(np.argsort(-scores, kind="stable")[refusals % count])
        return row, Choice(by, round(scores.item(row), 3), count)

    def slots(self, shape: Shape) -> Amounts:
        """How many of a shape each node has room for, if only fixed rulings applied."""
        table = self._table(shape)
        self._budget.spent += table.steps
        slots = table.allowed * _MOST_SLOTS
        for allocator in self._hooks.counting:
            if (its := allocator.slots(shape, slice(None))) is not None:
                np.minimum(slots, its, out=slots)
        return slots

    def exhausted(self, shape: Shape) -> Wait:
        """Why one more would not fit once all the shape's slots were taken."""
        slots = self.slots(shape)
        return diagnose(self._table(shape), taken=slots if slots.any() else None).wait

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
            table = self._tables[shape] = ScoreTable(shape, self.nodes, self._hooks, self._budget)
        return table
