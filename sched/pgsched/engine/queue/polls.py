"""Tries that may well find nothing new. They share a fixed rate, so their cost does not grow with the queue."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import cycle

from pgsched.engine.queue.equivalence import EquivalenceClass

STEPS_PER_S = 200
_BURST_STEPS = 5000
_STEPS_PER_CYCLE = 200
"""Nor is a single try charged more, so that a vast gang's does not hold up the others'."""
_CHECKS_PER_CYCLE = 500
_OVERHEAD_STEPS = 8
"""Of waking a class and putting it back to sleep."""
_WRITES_STEPS = 40
"""Of writing new figures to the database and the API server."""


class Reason(IntEnum):
    """They take turns, so that none can crowd out another."""

    NEW_VICTIMS = 0
    """Its own queue has gained a lower priority."""
    TOPIC = 1
    """A hook's topic was signalled. It is tried only if the hook's condition holds."""
    SEARCH = 2
    """Time has passed, or room was freed, since it found too few victims."""
    REFRESH = 3
    """The figures that its pods show may be out of date."""


class Polls:
    def __init__(self) -> None:
        self._due: list[dict[EquivalenceClass, None]] = [{} for _ in Reason]
        self._steps: float = _BURST_STEPS
        self._counted_at = 0.0
        self._turns = cycle(Reason)

    def add(self, reason: Reason, classes: Iterable[EquivalenceClass]) -> None:
        self._due[reason].update(dict.fromkeys(classes))

    def remove(self, sleepers: EquivalenceClass) -> None:
        for due in self._due:
            due.pop(sleepers, None)

    def next_time(self) -> float | None:
        return self._counted_at + (0 if self._steps > 0 else _STEPS_PER_CYCLE / STEPS_PER_S) if any(self._due) else None

    def affordable(self, now: float) -> Iterator[EquivalenceClass]:
        """Those to try in this cycle."""
        if self._steps > 0 or now >= self._counted_at + _STEPS_PER_CYCLE / STEPS_PER_S:
            self._steps = min(self._steps + max(now - self._counted_at, 0) * STEPS_PER_S, _BURST_STEPS)
            self._counted_at = now
        floor = max(self._steps - _STEPS_PER_CYCLE, 0)
        checks = _CHECKS_PER_CYCLE
        while self._steps > floor and checks and any(self._due):
            reason = next(self._turns)
            due = self._due[reason]
            while due and checks:
                del due[sleepers := next(iter(due))]
                if reason is not Reason.TOPIC or any(holds() for holds in sleepers.conditions):
                    steps = sleepers.steps + _OVERHEAD_STEPS + (_WRITES_STEPS if reason is Reason.REFRESH else 0)
                    self._steps -= min(steps, _STEPS_PER_CYCLE)
                    self.remove(sleepers)
                    yield sleepers
                    break
                checks -= 1
