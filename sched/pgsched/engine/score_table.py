"""One shape's score on every node. All are judged at once, and after that only those that changed."""

from heapq import heapify, heapreplace
from math import inf

import numpy as np

from pgsched.engine.hooks import Hooks
from pgsched.engine.plugin import Ruling
from pgsched.engine.waiting.attempts import Miss
from pgsched.model.nodes import Amounts, Mask, Nodes, NodeView, Rows, Scores
from pgsched.model.resources import INT64_MAX
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

WORST = -1e300
"""What a plugin's NaN or minus infinity becomes, so that no score can rule a node in or out."""
_TIE_BREAK = 1e-9
_LADDER_SIZE, _MOST_RUNGS = 512, 16


def tie_breaks(nodes: Nodes) -> Scores:
    """Less for an earlier name, and too little to outweigh anything else."""
    return nodes.cached("tie breaks", lambda: nodes.name_ranks().astype(np.float64) * _TIE_BREAK)


class ScoreTable:
    """It is of use until a `Node` row changes."""

    def __init__(self, shape: Shape, nodes: Nodes, hooks: Hooks) -> None:
        self.shape, self.nodes, self._hooks = shape, nodes, hooks
        self.version = nodes.version
        self.rulings: list[Ruling] = hooks.fixed_predicate(shape)
        self.allowed: Mask = nodes.usable
        """Passes the fixed rulings. Do not modify it."""
        for ruling in self.rulings:
            self.allowed = self.allowed & ~ruling.excluded
        self.scores: Scores = np.zeros(0)
        """Minus infinity where the shape is not allowed or has no room."""
        self.feasible = self.allowed
        self.count = 0
        """Of the feasible rows."""
        self.miss: Miss | None = None
        self.chosen: Task | None = None
        """The last task that it chose a node for."""
        self._log: list[int] | None = None
        self._seen = 0
        """How much of the nodes' `touched`, which is `_log`, the scores reflect."""
        self._streak, self._rungs = 0, 2
        self._ladder: dict[int, list[float]] = {}
        """The scores that the best rows will have as more of this shape land on them, last first."""
        self._leaders: list[tuple[float, int]] = []
        """A heap of those rows by their negated scores, for as long as only its top is chosen."""
        self._best_of_rest = -inf

    def best(self) -> int:
        if (leaders := self._leaders) and -leaders[0][0] > self._best_of_rest:
            return leaders[0][1]
        return int(self.scores.argmax())

    def catch_up(self) -> None:
        log = self.nodes.touched
        behind = len(log) - self._seen
        if self._log is log and not behind:
            return
        if self._log is not log or behind > self.nodes.size // 8 + 1:
            self.scores, self.feasible = self._score(slice(None))
            self._recount()
        elif behind > 1 or not self._climb(log[-1]):
            rows = np.array(log[self._seen :], np.intp)
            self.scores[rows], self.feasible[rows] = self._score(rows)
            self._recount()
        self._log, self._seen, self.miss, self.chosen = log, len(log), None, None

    def _recount(self) -> None:
        self.count, self._ladder, self._leaders = int(np.count_nonzero(self.feasible)), {}, []

    def _climb(self, row: int) -> bool:
        """Follow a run of placements of this shape, if the one change is the next of those."""
        task = self.chosen
        if not (task and (stand := task.stand) and stand.row == row and stand.shape is self.shape):
            self._streak = 0
            return False
        self._streak += 1
        if not (rungs := self._ladder.get(row)):
            # The run may go on for as many as the app still has, or for a few times as long as it has lasted.
            if (ahead := max(len(task.app.pending), 8 * (self._streak - 2))) < 2:
                return False
            rungs = self._score_ahead(row, ahead)
        self.scores[row] = score = rungs.pop()
        if score == -inf:
            self.feasible[row] = False
            self.count -= 1
        if self._leaders and self._leaders[0][1] == row:
            heapreplace(self._leaders, (-score, row))
        else:
            self._leaders = []
        return True

    def _score_ahead(self, row: int, ahead: int) -> list[float]:
        """Scoring 500 rows costs little more than one. Returns the rungs of `row`, which already holds its first."""
        scores = self.scores
        # Pods that pack use up one row's rungs, and pods that spread use up the rows.
        self._rungs = min(2 * self._rungs, _MOST_RUNGS) if row in self._ladder else max(self._rungs // 2, 1)
        rungs = min(self._rungs, ahead)
        rest = len(scores) - min(_LADDER_SIZE // rungs, ahead, len(scores) - 1)
        order = np.argpartition(scores, rest - 1)
        self._best_of_rest, best = scores.item(order[rest - 1]), order[rest:]
        best = np.append(best[(best != row) & self.feasible[best]], row)
        landed = np.tile(np.arange(rungs, 0, -1), len(best))
        landed[-rungs:] -= 1
        coming, _ = self._score(best.repeat(rungs), landed)
        self._ladder = dict(zip(best.tolist(), coming.reshape(-1, rungs).tolist(), strict=True))
        self._leaders = list(zip((-scores[best]).tolist(), self._ladder, strict=True))
        heapify(self._leaders)
        return self._ladder[row]

    def _score(self, rows: Rows | slice, landed: Amounts | None = None) -> tuple[Scores, Mask]:
        nodes, shape = self.nodes, self.shape
        feasible = self.allowed[rows].copy()
        for resource, amount in shape.requests.items():
            if amount > INT64_MAX:
                feasible[:] = False
                break
            free = nodes.allocatable[resource][rows] - nodes.used[resource][rows]
            feasible &= free >= amount if landed is None else free // amount > landed
        if not (count := np.count_nonzero(feasible)):
            return np.full(len(feasible), -inf), feasible
        scores = self._hooks.node_order(shape, NodeView(nodes, rows, len(feasible), shape.requests, landed))
        np.fmax(scores, WORST, out=scores)
        scores -= tie_breaks(nodes)[rows]
        if count < len(feasible):
            np.putmask(scores, ~feasible, -inf)
        return scores, feasible
