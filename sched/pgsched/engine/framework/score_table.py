"""One shape's score on every node. All are judged at once, and after that only those that changed.

Calls into NumPy cost more than their arithmetic. So during a run of equal pods the best rows are scored ahead, as they
will be with one, two and more of them: a ladder, of which each placement takes one rung.
"""

from heapq import heapify, heapreplace
from math import inf

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.hooks import Hooks
from pgsched.engine.framework.whole_view import whole_view
from pgsched.engine.plugin import Ruling
from pgsched.model.nodes import Amounts, Mask, Nodes, NodeView, Rows, Scores
from pgsched.model.resources import Resources
from pgsched.model.shapes import Shape

WORST = -1e300
"""What a plugin's NaN or minus infinity becomes, so that no score can rule a node in or out."""
_TIE_BREAK = 1e-9
_LADDER_SIZE, _MOST_RUNGS = 512, 16
_MOST_CLIMBED = 32
"""Scoring more changed rows than this anew costs less than following each."""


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
        self._log: list[int] | None = None
        self._seen = 0
        """How much of the nodes' `touched`, which is `_log`, the scores reflect."""
        self._streak = 0
        """How many of the latest changes were landings of this shape's requests."""
        self._rungs = 2
        self._ladder: dict[int, list[float]] = {}
        """The scores that the best rows will have as more of this shape land on them, last first."""
        self._leaders: list[tuple[float, int]] = []
        """A heap of those rows by their negated scores, for as long as only its top is chosen."""
        self._best_of_rest = -inf

    def best(self) -> int:
        """The first row with the highest score."""
        if (leaders := self._leaders) and -leaders[0][0] > self._best_of_rest:
            return leaders[0][1]
        return int(self.scores.argmax())

    def catch_up(self, expected: int = 0) -> None:
        """`expected` more of this shape are known to be coming."""
        nodes, log, seen = self.nodes, self.nodes.touched, self._seen
        behind = len(log) - seen if log is self._log else inf
        if not behind:
            return
        self._log = None  # Should a plugin raise, the next call starts afresh.
        if behind > nodes.size // 8 + 1:
            self.scores, self.feasible = self._score_all()
            self.count = int(np.count_nonzero(self.feasible))
            self._ladder, self._leaders, self._streak = {}, [], 0
        elif behind > _MOST_CLIMBED:
            self._ladder, self._streak = {}, 0
            self._rescore(log[seen:])
        elif stale := self._climb(log[seen:], nodes.landed[seen:]):
            self._rescore(stale)
            # A run may go on for many times as long as it has lasted.
            if self._streak and self.count and (ahead := max(expected, 16 * (self._streak - 1))) > 1:
                self._score_ahead(ahead, deeper=stale[-1] in self._ladder)
        self._log, self._seen, self.miss = log, len(log), None

    def _climb(self, rows: list[int], landed: list[Resources | None]) -> list[int]:
        """Follow the changes that the ladder foresaw, and return the rows of the others."""
        stale = []
        for row, requests in zip(rows, landed, strict=True):
            if requests == self.shape.requests:
                self._streak += 1
            else:
                self._streak = 0
                self._ladder.pop(row, None)
            if not (rungs := self._ladder.get(row)):
                stale.append(row)
                continue
            self.scores[row] = score = rungs.pop()
            if score == -inf and self.feasible[row]:
                self.feasible[row] = False
                self.count -= 1
            if self._leaders and self._leaders[0][1] == row:
                heapreplace(self._leaders, (-score, row))
            else:
                self._leaders = []
        return stale

    def _rescore(self, stale: list[int]) -> None:
        rows = np.array(stale, np.intp)
        self.scores[rows], self.feasible[rows] = self._score(rows)
        self.count, self._leaders = int(np.count_nonzero(self.feasible)), []

    def _score_ahead(self, ahead: int, deeper: bool) -> None:
        """Scoring 500 rows costs little more than one. Pods that pack need a deep ladder, and others a wide one."""
        scores = self.scores
        self._rungs = min(2 * self._rungs, _MOST_RUNGS) if deeper else max(self._rungs // 2, 1)
        rungs = min(self._rungs, ahead)
        rest = len(scores) - min(_LADDER_SIZE // rungs, ahead, self.count, len(scores) - 1)
        order = np.argpartition(scores, rest - 1)
        self._best_of_rest, best = scores.item(order[rest - 1]), order[rest:]
        coming, _ = self._score(best.repeat(rungs), np.tile(np.arange(rungs, 0, -1), len(best)))
        self._ladder = dict(zip(best.tolist(), coming.reshape(-1, rungs).tolist(), strict=True))
        self._leaders = list(zip((-scores[best]).tolist(), self._ladder, strict=True))
        heapify(self._leaders)

    def _score_all(self) -> tuple[Scores, Mask]:
        view = whole_view(self.nodes)
        feasible = self.allowed.copy()
        for resource, amount in self.shape.requests.items():
            feasible &= view.exact_free(resource) >= amount
        return self._score_view(view, feasible), feasible

    def _score(self, rows: Rows, landed: Amounts | None = None) -> tuple[Scores, Mask]:
        """As the rows would be once so many more of the shape had `landed` on each."""
        nodes, requests = self.nodes, self.shape.requests
        feasible = self.allowed[rows]
        for resource, amount in requests.items():
            free = nodes.allocatable[resource][rows] - nodes.used[resource][rows]
            feasible &= free >= amount if landed is None else free // amount > landed
        more = {} if landed is None else {name: landed.astype(np.float64) * each for name, each in requests.items()}
        return self._score_view(NodeView(nodes, rows, len(rows), more), feasible), feasible

    def _score_view(self, view: NodeView, feasible: Mask) -> Scores:
        if not np.count_nonzero(feasible):
            return np.full(view.size, -inf)
        scores: Scores = np.fmax(self._hooks.node_order(self.shape, view), WORST, out=np.empty(view.size))
        scores -= tie_breaks(self.nodes)[view.rows]
        np.putmask(scores, ~feasible, -inf)
        return scores
