"""The effects of one urgency that are ready to go. Namespaces take turns, so a slow one holds up only itself."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pgsched.kube.pace import Pace
from pgsched.model.effects import Effect


class LaneKey(NamedTuple):
    """Effects that an admission webhook is likely to treat alike."""

    namespace: str
    kind: type[Effect]
    is_retry: bool = False


@dataclass(slots=True, eq=False)
class Lane:
    key: LaneKey
    ready: OrderedDict[str, None] = field(default_factory=OrderedDict)
    """The effects' keys, oldest first."""
    in_flight: int = 0
    flowed_at: float = field(default_factory=time.monotonic)
    """When a call last succeeded promptly."""
    paused_until: float = 0
    is_paused: bool = False


class FairQueue:
    def __init__(self, widest: int, wake: Callable[[], None]) -> None:
        """`wake` is called when a lane's pause ends."""
        self.pace = Pace(widest)
        self.in_flight = 0
        self._wake = wake
        self._lanes: dict[LaneKey, Lane] = {}
        self._turns: OrderedDict[Lane, None] = OrderedDict()
        """The lanes that have something to send and are not paused."""

    def __bool__(self) -> bool:
        return bool(self._turns)

    def __iter__(self) -> Iterator[Lane]:
        return iter(self._lanes.values())

    def length(self, lane_key: LaneKey) -> int:
        lane = self._lanes.get(lane_key)
        return len(lane.ready) if lane else 0

    def add(self, lane_key: LaneKey, key: str) -> None:
        if not (lane := self._lanes.get(lane_key)):
            lane = self._lanes[lane_key] = Lane(lane_key)
        lane.ready[key] = None
        self._update(lane)

    def discard(self, lane_key: LaneKey, key: str) -> None:
        if lane := self._lanes.get(lane_key):
            lane.ready.pop(key, None)
            self._update(lane)

    def take(self) -> tuple[Lane, str] | None:
        """The next effect that may start, which counts as in flight until `finish`."""
        limit = self.pace.lane_limit(self.in_flight)
        if not limit or time.monotonic() < self.pace.paused_until:
            return None
        for lane in self._turns:
            if lane.in_flight < limit:
                key, _ = lane.ready.popitem(last=False)
                lane.in_flight += 1
                self.in_flight += 1
                self._turns.move_to_end(lane)
                self._update(lane)
                return lane, key
        return None

    def finish(self, lane: Lane) -> None:
        lane.in_flight -= 1
        self.in_flight -= 1
        self._update(lane)

    def pause(self, lane: Lane, until: float) -> None:
        """The lane must have a call in flight."""
        lane.paused_until = max(lane.paused_until, until)
        if not lane.is_paused:
            self._resume_when_due(lane)

    def _resume_when_due(self, lane: Lane) -> None:
        left_s = lane.paused_until - time.monotonic()
        lane.is_paused = left_s > 0
        self._update(lane)
        if lane.is_paused:
            asyncio.get_running_loop().call_later(left_s, self._resume_when_due, lane)
        else:
            self._wake()

    def _update(self, lane: Lane) -> None:
        if lane.ready and not lane.is_paused:
            self._turns.setdefault(lane)
            return
        self._turns.pop(lane, None)
        if not (lane.in_flight or lane.is_paused):
            del self._lanes[lane.key]
