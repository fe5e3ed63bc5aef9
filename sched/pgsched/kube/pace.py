"""How many requests may be in flight, and of which urgency."""

import time

from pgsched.kube.backoff import backoff_s
from pgsched.model.api import Response
from pgsched.model.effects import Urgency

_FIRST_WIDTH, _WIDEST = 32, 96
"""The more writes reach etcd together, the less each costs it. But each needs a connection, which costs a handshake."""
_BACKGROUND_WIDTH = 24
_RUSH_S = 0.5
_BACKGROUND_GAP_IN_A_RUSH_S = 0.2
_LONGEST_PAUSE_S = 2


class Pace:
    """The window halves when the server objects and grows back as it answers. Status and events yield to bindings."""

    def __init__(self) -> None:
        self._window = float(_FIRST_WIDTH)
        self._setbacks = 0
        self._rush_until = 0.0
        self._background_at = 0.0
        self._background_paused_until = 0.0
        self.paused_until = 0.0

    def admits(self, urgency: Urgency, in_flight: int) -> bool:
        """Whether to start such a call now. If so, the caller must."""
        now = time.monotonic()
        if urgency <= Urgency.ACTION:
            is_full = in_flight >= int(self._window)
            # Only a backlog is a rush. Bursts come all day, and events would fall ever further behind them.
            if is_full and urgency is Urgency.BINDING:
                self._rush_until = now + _RUSH_S
            return not is_full
        if in_flight >= min(int(self._window), _BACKGROUND_WIDTH) or now < self._background_paused_until:
            return False
        # An event costs the server as much as a binding, so it must not slip in between two batches of a backlog.
        if now < self._rush_until and now - self._background_at < _BACKGROUND_GAP_IN_A_RUSH_S:
            return False
        self._background_at = now
        return True

    def answered(self) -> None:
        self._setbacks = 0
        self._window = min(self._window + min(4 / self._window, 0.25), _WIDEST)

    def pause_background(self, response: Response) -> None:
        """Clusters often limit events alone, so that says nothing about bindings."""
        self._background_paused_until = time.monotonic() + (response.retry_after_s or 1)

    def set_back(self, response: Response) -> bool:
        """Pause. False if that was already so: the requests that were in flight together count once."""
        now = time.monotonic()
        if now < self.paused_until:
            return False
        self._setbacks += 1
        self._window = max(self._window / 2, 2)
        self.paused_until = now + (response.retry_after_s or backoff_s(self._setbacks, _LONGEST_PAUSE_S))
        return True
