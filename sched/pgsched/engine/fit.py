"""Which node a task goes to. All nodes are judged at once, and for each shape only the changed ones again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.plugin import Ruling
from pgsched.engine.waiting.attempts import Miss
from pgsched.model.decisions import Choice
from pgsched.model.nodes import Amounts, Mask, NodeView, Rows, Scores
from pgsched.model.resources import INT64_MAX, PODS
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import INSUFFICIENT, Cause, Code, Wait, shortages

if TYPE_CHECKING:
    from pgsched.engine.session import Session

_KEPT_SHAPES = 512
_TIE_BREAK = 1e-9
_WORST = -1e300
"""What a plugin's NaN or minus infinity becomes, so that no score can rule a node in or out."""
_LADDER_ROWS, _LADDER_RUNGS = 64, 8


class _Table:
    """What is known of one shape on every node."""

    def __init__(self, rulings: list[Ruling], allowed: Mask, version: int) -> None:
        self.rulings = rulings
        self.allowed = allowed
        """Passes the fixed rulings."""
        self.version = version
        self.scores: Scores = np.zeros(0)
        """Minus infinity where the shape is not allowed or has no room."""
        self.feasible: Mask = allowed
        self.count = 0
        self.log: list[int] | None = None
        self.seen = 0
        """How much of the nodes' `touched`, which is `log`, the scores reflect."""
        self.miss: Miss | None = None
        self.chosen: tuple[Task, int] | None = None
        self.streak = 0
        self.ladder: dict[int, list[float]] = {}
        """The scores that some rows will have as more of this shape land on them, last first."""


class Fit:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.nodes = session.model.nodes
        self.confinement: Ruling | None = None
        """Applies to every task while a gang is tried in one domain."""
        self.packing = False
        """Set while a gang is tried with each member on the tightest node that holds it, whatever the scores."""
        self._tables: dict[Shape, _Table] = {}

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
        table, hooks = self._scored(task.shape), self.session.hooks
        if not table.count:
            if table.miss is None:
                table.miss = self._diagnose(task.shape, table, ())
            return table.miss
        scores, feasible, count = table.scores, table.feasible, table.count
        if rulings := self.rulings(task):
            for ruling in rulings:
                feasible = feasible & ~ruling.excluded
            if not (count := int(np.count_nonzero(feasible))):
                return self._diagnose(task.shape, table, rulings)
        more = hooks.batch_node_order(task, feasible) if hooks.scores_each_placement and count > 1 else ()
        if rulings or more:
            scores = np.where(feasible, np.fmax(sum(more, scores), _WORST) if more else scores, -np.inf)
        row, by = hooks.best_node(task, scores)
        if self.packing:
            row = int(np.where(feasible, self._room_for(task.shape), np.inf).argmin())
        elif task.row and task.row.refusals:  # The fault may lie with the node, so each try goes further down the list.
            row = int(np.argsort(-scores, kind="stable")[task.row.refusals % count])
        table.chosen = task, row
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
        return self._diagnose(shape, self._table(shape), (), self.slots(shape)).wait

    def _room_for(self, shape: Shape) -> Scores:
        """How many times each node's free room holds a shape, in fractions too."""
        nodes = self.nodes
        times = [(nodes.allocatable[name] - nodes.used[name]) / amount for name, amount in shape.requests.items()]
        room: Scores = np.min(times, axis=0) + nodes.name_ranks() * _TIE_BREAK
        return room

    def _table(self, shape: Shape) -> _Table:
        table = self._tables.get(shape)
        if table is None or table.version != self.nodes.version:
            rulings = [Ruling("not_selected", ~self.nodes.usable), *self.session.hooks.fixed_predicate(shape)]
            allowed = self.nodes.usable.copy()
            for ruling in rulings[1:]:
                allowed &= ~ruling.excluded
            if len(self._tables) >= _KEPT_SHAPES:
                del self._tables[next(iter(self._tables))]
            table = self._tables[shape] = _Table(rulings, allowed, self.nodes.version)
        return table

    def _scored(self, shape: Shape) -> _Table:
        table, log = self._table(shape), self.nodes.touched
        behind = len(log) - table.seen
        if table.log is not log or behind > self.nodes.size // 8 + 1:
            table.scores = self._score(shape, table, slice(None))
            table.feasible = table.scores > -np.inf
            table.count = int(np.count_nonzero(table.feasible))
            table.ladder, table.streak = {}, 0
        elif not behind:
            return table
        elif behind > 1 or not self._climb(shape, table, log[-1]):
            rows = np.array(log[table.seen :], np.intp)
            table.scores[rows] = scores = self._score(shape, table, rows)
            table.feasible[rows] = scores > -np.inf
            table.count = int(np.count_nonzero(table.feasible))
            table.ladder = {}
        table.log, table.seen, table.miss, table.chosen = log, len(log), None, None
        return table

    def _climb(self, shape: Shape, table: _Table, row: int) -> bool:
        """Follow a run of placements of one shape. Scoring 500 rows costs little more than one, so score ahead."""
        task, chosen_row = table.chosen or (None, -1)
        if not (task and task.stand and task.stand.row == row == chosen_row and task.stand.shape is shape):
            table.streak = 0
            return False
        table.streak += 1
        if not table.ladder.get(row):
            # The run may go on for as many as the app still has, or as long again as it has lasted.
            if (ahead := max(len(task.app.pending), table.streak - 1)) < 2:
                return False
            size, rungs = min(_LADDER_ROWS, ahead, self.nodes.size), min(_LADDER_RUNGS, ahead)
            best = np.argpartition(table.scores, -size)[-size:]
            best = np.append(best[(best != row) & table.feasible[best]], row)
            landed = rungs - np.arange(len(best) * rungs) % rungs
            landed[-rungs:] -= 1  # The chosen row already holds its first.
            scores = self._score(shape, table, best.repeat(rungs), landed)
            table.ladder = dict(zip(best.tolist(), scores.reshape(-1, rungs).tolist(), strict=True))
        table.scores[row] = score = table.ladder[row].pop()
        if score == -np.inf:
            table.feasible[row] = False
            table.count -= 1
        return True

    def _score(self, shape: Shape, table: _Table, rows: Rows | slice, landed: Amounts | None = None) -> Scores:
        nodes = self.nodes
        feasible = table.allowed[rows].copy()
        for resource, amount in shape.requests.items():
            if amount > INT64_MAX:
                feasible[:] = False
                break
            free = nodes.allocatable[resource][rows] - nodes.used[resource][rows]
            feasible &= free >= amount if landed is None else free // amount > landed
        if not feasible.any():
            return np.full(len(feasible), -np.inf)
        scores = self.session.hooks.node_order(shape, NodeView(nodes, rows, len(feasible), shape.requests, landed))
        np.fmax(scores, _WORST, out=scores)
        scores -= nodes.name_ranks()[rows] * _TIE_BREAK
        scores[~feasible] = -np.inf
        return scores

    def _diagnose(self, shape: Shape, table: _Table, rulings: Iterable[Ruling], taken: Amounts | None = None) -> Miss:
        """As in kube-scheduler, a node counts under the first filter that it fails, but under each short resource."""
        nodes = self.nodes
        left = nodes.present.copy()
        counts: dict[tuple[str, str], int] = {}
        decisive: list[Ruling] = []

        def count(code: str, subject: str, excluded: Mask) -> bool:
            if found := int(np.count_nonzero(left & excluded)):
                counts[code, subject] = counts.get((code, subject), 0) + found
            return found > 0

        for ruling in table.rulings:
            count(ruling.cause, ruling.subject, ruling.excluded)
            left &= ~ruling.excluded
        lacking = np.zeros(nodes.size, np.bool_)
        for resource, amount in shape.requests.items():
            short = nodes.short_of(resource, amount)
            if taken is not None and amount <= INT64_MAX:
                short = (nodes.allocatable[resource] - nodes.used[resource]) // amount <= taken
            count(INSUFFICIENT, resource, short)
            lacking |= short
        near = self._nearest(shape.requests, left & lacking) if taken is None else None
        left &= ~lacking
        for ruling in rulings:
            if count(ruling.cause, ruling.subject, ruling.excluded):
                decisive.append(ruling)
                left &= ~ruling.excluded
        missing = None
        if near is not None and (node := nodes.facts[near]):
            offered = {resource: node.allocatable.get(resource, 0) for resource in shape.requests}
            missing = shortages(shape.requests, nodes.exact_used[near], offered)
        wait = Wait(
            Code.NO_NODE,
            nodes=int(np.count_nonzero(nodes.present)),
            causes=tuple(Cause(code, subject, found) for (code, subject), found in sorted(counts.items())),
            nearest="" if near is None else nodes.names[near],
            shortages=missing or (),
        )
        topics = tuple(topic for ruling in decisive for topic in ruling.topics)
        return Miss(wait, topics, any(ruling.personal for ruling in decisive))

    def _nearest(self, requests: Mapping[str, int], among: Mask) -> int | None:
        """The node that lacks the smallest part of what is asked."""
        if not among.any():
            return None
        nodes = self.nodes
        gap = nodes.name_ranks() * _TIE_BREAK
        for resource, amount in requests.items():
            if resource != PODS:
                free = nodes.allocatable[resource] - nodes.used[resource]
                gap += (1 - free / float(amount)).clip(0, 1) + (nodes.allocatable[resource] < float(amount))
        return int(np.where(among, gap, np.inf).argmin())
