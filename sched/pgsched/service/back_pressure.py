"""Spaces cycles out while many bindings are unsent.

Another binding in the same namespace would wait anyway, and deciding it later lets a more urgent pod go first.
"""

import time
from collections.abc import Callable

from pgsched.model.api import Batch
from pgsched.model.pods import Pod

_FLOOD_BINDINGS = 200
_PAUSE_PER_BINDING_S, _LONGEST_PAUSE_S = 0.0003, 1


class BackPressure:
    def __init__(self, backlogs: Callable[[], dict[str, int]]) -> None:
        """`backlogs` gives the unsent bindings by namespace."""
        self._backlogs = backlogs
        self._cycle_began_at = self._cycle_ended_at = 0.0
        self.cycle_s = 0.0
        """How long the last one took."""
        self._arrivals: set[str] = set()
        """The namespaces with news of a waiting pod."""
        self._may_have_room = False

    def notice(self, batch: Batch) -> None:
        self._may_have_room |= bool(batch.changes.drops)
        for record in batch.changes.puts:
            if not isinstance(record, Pod) or record.ended:
                self._may_have_room = True
            elif not record.node:
                self._arrivals.add(record.namespace)

    def pause_s(self) -> float:
        """How much longer the next cycle should wait. News that may help another namespace cuts that short."""
        backlogs = self._backlogs()
        unsent = sum(backlogs.values())
        if unsent < _FLOOD_BINDINGS or not self._arrivals.issubset(backlogs):
            return 0
        gap_s = _PAUSE_PER_BINDING_S * (_FLOOD_BINDINGS if self._may_have_room else unsent)
        return self._cycle_ended_at + min(gap_s, _LONGEST_PAUSE_S) - time.monotonic()

    def cycle_began(self) -> None:
        self._cycle_began_at, self._arrivals, self._may_have_room = time.monotonic(), set(), False

    def cycle_ended(self) -> None:
        self._cycle_ended_at = time.monotonic()
        self.cycle_s = self._cycle_ended_at - self._cycle_began_at
