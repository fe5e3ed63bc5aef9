"""One shape's score on every node. All are judged at once, and after that only those that changed.

Calls into NumPy cost more than their arithmetic. So during a run of equal pods the best rows are scored ahead, as they
will be with one, two and more of them, and each placement takes the next of those scores. If nothing but
scores decides, the nodes of the whole run are chosen from them in one go.
"""

from heapq import heapify, heapreplace
from math import inf

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.budget import Budget
from pgsched.engine.framework.hooks import Hooks
from pgsched.engine.plugin import Ruling
from pgsched.model.decisions import Choice
from pgsched.model.nodes import Amounts, Mask, Nodes, NodeView, Rows, Scores
from pgsched.model.shapes import Shape
from pgsched.model.whole_view import whole_view

WORST = -1e300
"""What a plugin's NaN or minus infinity becomes, so that no score can rule a node in or out."""
BY_SCORE = "score"
_TIE_BREAK = 1e-9
_SCORES_AHEAD, _MOST_DEPTH = 512, 16
_MOST_FOLLOWED = 32
"""Scoring more changed rows than this anew costs less than following each."""
_SHORTEST_RUN = 8


def tie_breaks(nodes: Nodes) -> Scores:
    """Less for an earlier name, and too little to outweigh anything else."""
    return nodes.cached("tie breaks", lambda: nodes.name_ranks().astype(np.float64) * _TIE_BREAK)


class ScoreTable:
    """It is of use until a `Node` row changes."""

    def __init__(self, shape: Shape, nodes: Nodes, hooks: Hooks, budget: Budget) -> None:
        self.shape, self.nodes, self.hooks, self.budget = shape, nodes, hooks, budget
        self.steps = 1 + nodes.size / 1000
        """What one pass over all nodes costs."""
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
        self._depth = 2
        self._ahead: dict[int, list[float]] = {}
        """The scores that the best rows will have as more of this shape land on them, last first."""
        self._chosen: list[tuple[int, Choice]] = []
        """The nodes for the rest of a run, last first."""
        self._run_log: list[int] | None = None
        self._run_start = self._run_end = -1
        """The part of the nodes' `touched`, which is `_run_log`, that is the run's once its latest pod has landed."""
        self._run_row = -1
        """Where that pod is to land."""
        self._ran_dry = False
        """The last nodes to be chosen were few because one node took all the pods that it was scored for."""

    def best(self, expected: int) -> tuple[int, Choice] | None:
        """The first row with the highest score, for a pod that will land there. None if no row has room."""
        nodes, log = self.nodes, self.nodes.touched
        goes_on = log is self._run_log and len(log) == self._run_end and log[-1] == self._run_row
        if not (goes_on and nodes.landed[-1] is self.shape.requests):
            self._chosen, self._run_log, self._run_start = [], log, len(log)
        if not self._chosen:
            self._chosen = self._choose_ahead(len(log) - self._run_start, expected)
            if not self._chosen:
                return None
        found = self._chosen.pop()
        self._run_end, self._run_row = len(log) + 1, found[0]
        return found

    def _choose_ahead(self, lasted: int, expected: int) -> list[tuple[int, Choice]]:
        """For a run that has lasted for so many pods. It ends where a row that was not scored ahead could be best."""
        self.catch_up(expected)
        chosen: list[tuple[int, Choice]] = []
        count, most = self.count, min(4 * lasted, _SCORES_AHEAD)
        if count and lasted >= _SHORTEST_RUN:
            rows, best_of_rest = self._score_ahead(most, deeper=self._ran_dry)
            coming = {row: reversed(scores) for row, scores in self._ahead.items()}
            heapify(heap := list(zip((-self.scores[rows]).tolist(), coming, strict=True)))
            self._ran_dry = False
            while len(chosen) < most and (best := -heap[0][0]) > best_of_rest:
                row = heap[0][1]
                chosen.append((row, Choice(BY_SCORE, round(best, 3), count)))
                if (score := next(coming[row], None)) is None:
                    self._ran_dry = True
                    break
                count -= score == -inf
                heapreplace(heap, (-score, row))
        if count and not chosen:
            row = int(self.scores.argmax())
            return [(row, Choice(BY_SCORE, round(self.scores.item(row), 3), count))]
        return chosen[::-1]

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
            self._ahead, self._streak = {}, 0
        elif behind > _MOST_FOLLOWED:
            self._ahead, self._streak = {}, 0
            self._rescore(log[seen:])
        elif stale := self._follow(seen):
            self._rescore(stale)
            # A run may go on for many times as long as it has lasted.
            if self._streak and self.count and (ahead := max(expected, 16 * (self._streak - 1))) > 1:
                self._score_ahead(ahead, deeper=stale[-1] in self._ahead)
        self._log, self._seen, self.miss = log, len(log), None

    def _follow(self, since: int) -> list[int]:
        """Follow the changes that were scored ahead, and return the rows of the others."""
        stale, log, landed, requests = [], self.nodes.touched, self.nodes.landed, self.shape.requests
        for at in range(since, len(log)):
            row = log[at]
            if landed[at] is requests or landed[at] == requests:
                self._streak += 1
            else:
                self._streak = 0
                self._ahead.pop(row, None)
            if not (coming := self._ahead.get(row)):
                stale.append(row)
                continue
            self.scores[row] = score = coming.pop()
            if score == -inf and self.feasible[row]:
                self.feasible[row] = False
                self.count -= 1
        return stale

    def _rescore(self, stale: list[int]) -> None:
        rows = np.array(stale, np.intp)
        self.scores[rows], self.feasible[rows] = self._score(rows)
        self.count = int(np.count_nonzero(self.feasible))

    def _score_ahead(self, ahead: int, deeper: bool) -> tuple[Rows, float]:
        """Returns the rows, and the best score of the others.

        Scoring 500 rows costs little more than one. Pods that pack need few rows far ahead, and others many.
        """
        scores = self.scores
        self._depth = min(2 * self._depth, _MOST_DEPTH) if deeper else max(self._depth // 2, 1)
        depth = min(self._depth, ahead)
        rest = len(scores) - min(_SCORES_AHEAD // depth, ahead, self.count, len(scores) - 1)
        order = np.argpartition(scores, rest - 1)
        best = order[rest:]
        coming, _ = self._score(best.repeat(depth), np.tile(np.arange(depth, 0, -1), len(best)))
        self._ahead = dict(zip(best.tolist(), coming.reshape(-1, depth).tolist(), strict=True))
        return best, scores.item(order[rest - 1])

    def has_room(self, rows: Rows | slice, landed: Amounts | None = None) -> Mask:
        """Whether each is allowed and has room, once so many more of the shape have `landed` on it."""
        feasible = self.allowed[rows].copy()
        for allocator in self.hooks.counting:
            if landed is None:
                if (room := allocator.has_room(self.shape, rows)) is not None:
                    feasible &= room
            elif (slots := allocator.slots(self.shape, rows)) is not None:
                feasible &= slots > landed
        return feasible

    def _score_all(self) -> tuple[Scores, Mask]:
        self.budget.spent += 3 * self.steps
        feasible = self.has_room(slice(None))
        return self._score_view(whole_view(self.nodes), feasible), feasible

    def _score(self, rows: Rows, landed: Amounts | None = None) -> tuple[Scores, Mask]:
        self.budget.spent += 2
        feasible, requests = self.has_room(rows, landed), self.shape.requests
        more = {} if landed is None else {name: landed.astype(np.float64) * each for name, each in requests.items()}
        return self._score_view(NodeView(self.nodes, rows, len(rows), more), feasible), feasible

    def _score_view(self, view: NodeView, feasible: Mask) -> Scores:
        if not np.count_nonzero(feasible):
            return np.full(view.size, -inf)
        scores: Scores = np.fmax(self.hooks.node_order(self.shape, view), WORST, out=np.empty(view.size))
        scores -= tie_breaks(self.nodes)[view.rows]
        np.putmask(scores, ~feasible, -inf)
        return scores
