"""How many calls of one urgency may be in flight, and how many of them for one namespace."""

import time

from pgsched.kube.backoff import backoff_s

_NARROWEST, _FIRST_WIDTH = 2, 32
"""Each call in flight needs a connection, which costs a handshake."""
_LONGEST_PAUSE_S = 2


class Pace:
    """The window halves when the server as a whole objects, and grows back as it answers."""

    def __init__(self, widest: int) -> None:
        self._widest = widest
        self._window = float(min(_FIRST_WIDTH, widest))
        self._setbacks = 0
        self._set_back_until = 0.0
        self.paused_until = 0.0

    def lane_limit(self, in_flight: int) -> int:
        """How many calls a lane may have in flight, while all lanes together have `in_flight`.

        It is as many as are free of twice the window. So a lane alone gets the window, two get two thirds of it
        each, and however long their calls take, places are left for a newcomer.
        """
        if in_flight >= 2 * self._widest:
            return 0
        return max(2 * int(self._window) - in_flight, 1)

    def answered(self) -> None:
        self._setbacks = 0
        self._window = min(self._window + min(4 / self._window, 0.25), self._widest)

    def narrow(self) -> None:
        """The calls that were in flight together count once."""
        if (now := time.monotonic()) >= self._set_back_until:
            self._setbacks += 1
            self._window = max(self._window / 2, _NARROWEST)
            self._set_back_until = now + backoff_s(self._setbacks, _LONGEST_PAUSE_S)

    def pause(self) -> None:
        """For longer each time, until the server answers."""
        self.narrow()
        self.paused_until = self._set_back_until
