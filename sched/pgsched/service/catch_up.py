"""Which collections a new leader still waits for before its first decision."""

from collections.abc import Collection, Sequence

import structlog

from pgsched.model.api import Watched

log = structlog.get_logger()

_PATIENCE_S = 5
"""Longer than an informer backs off, so a list that is given up has failed again since the others worked."""


class CatchUp:
    def __init__(self, watched: Sequence[Watched]) -> None:
        self.behind = list(watched)
        """Their first list, or the catch-up of their resumed watch, is still to come."""
        self._essential = {each.name for each in watched if each.is_needed is None}
        self._failing_since: dict[str, float] = {}

    def update(self, caught_up: Collection[str], troubled: Collection[str], now: float) -> None:
        """Gives up on a list that fails alone, as an operator's does while its conversion webhook is down."""
        self.behind = [each for each in self.behind if each.name not in caught_up]
        if not self._essential.isdisjoint((*troubled, *(each.name for each in self.behind))):
            self._failing_since.clear()  # The server as a whole may be at fault, and nothing can be decided yet.
            return
        for each in [each for each in self.behind if each.name in troubled]:
            if now - self._failing_since.setdefault(each.name, now) > _PATIENCE_S:
                log.warning("scheduling without a collection, until it can be listed", collection=each.name)
                self.behind.remove(each)
