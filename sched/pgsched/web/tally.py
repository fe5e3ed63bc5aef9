"""Counts what the replica does from its start. It imports nothing heavy: the metrics library waits for a scrape."""

from bisect import bisect_left
from collections import Counter

from pgsched.model.api import Done, Refused
from pgsched.model.decisions import TaskRow
from pgsched.model.effects import Bind, Effect
from pgsched.model.history import Preemption
from pgsched.model.plan import Plan
from pgsched.model.vitals import Timing, Vitals

_CYCLE_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_WAIT_BOUNDS_S = (1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 86400)


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Tally:
    """Only the event loop writes it."""

    def __init__(self, vitals: Vitals) -> None:
        self.cycles = Histogram(_CYCLE_BOUNDS_S)
        self.steps_s = dict.fromkeys(Timing._fields, 0.0)
        self.waits = Histogram(_WAIT_BOUNDS_S)
        self.placed = 0
        self.evicted = Counter({"preempt": 0, "reclaim": 0})
        self.plugin_failures: Counter[str] = Counter()
        self.effects = Counter({(Bind.__name__, "done"): 0, (Bind.__name__, "refused"): 0})
        vitals.on_cycle.append(self._count_cycle)
        vitals.on_settled.append(self._count_effect)

    def _count_cycle(self, plan: Plan, timing: Timing) -> None:
        self.cycles.observe(sum(timing))
        for step, seconds in zip(Timing._fields, timing, strict=True):
            self.steps_s[step] += seconds
        self.placed += plan.placed
        self.plugin_failures.update(plugin for plugin, _ in plan.failures)
        if plan.evicted:
            self.evicted.update(entry.rule for entry in plan.history if type(entry) is Preemption)
        if binding := {effect.target.uid for effect in plan.effects if type(effect) is Bind}:
            for row in plan.changes.puts:
                if type(row) is TaskRow and row.key in binding:
                    self.waits.observe(max(0, plan.now - row.created_at))

    def _count_effect(self, effect: Effect, outcome: Done | Refused) -> None:
        self.effects[type(effect).__name__, "done" if isinstance(outcome, Done) else "refused"] += 1
