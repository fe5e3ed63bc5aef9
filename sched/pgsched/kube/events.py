"""Keeps a troubled object from flooding the cluster with events."""

from collections import OrderedDict
from dataclasses import dataclass, field

from pgsched.model.effects import Notice
from pgsched.model.records import Ref

BURST = 25
REFILL_S = 300
_REMEMBERED = 4096


@dataclass(slots=True)
class _Allowance:
    tokens: float
    counted_at: float
    said: dict[tuple[str, str], tuple[int, float]] = field(default_factory=dict)
    """By reason and action: the hash of the last note, and when it was let through."""


class EventLimiter:
    """Each object gets a burst, then one event in five minutes, and no repeat of the last one within that time."""

    def __init__(self) -> None:
        self._allowances: OrderedDict[Ref, _Allowance] = OrderedDict()

    def admits(self, notice: Notice, now: float) -> bool:
        allowance = self._allowances.pop(notice.target, None) or _Allowance(BURST, now)
        self._allowances[notice.target] = allowance
        if len(self._allowances) > _REMEMBERED:
            self._allowances.popitem(last=False)
        allowance.tokens = min(BURST, allowance.tokens + (now - allowance.counted_at) / REFILL_S)
        allowance.counted_at = now
        topic, note = (notice.reason, notice.action), hash(notice.note)
        last = allowance.said.get(topic)
        if allowance.tokens < 1 or (last and last[0] == note and now - last[1] < REFILL_S):
            return False
        allowance.tokens -= 1
        allowance.said[topic] = note, now
        return True
