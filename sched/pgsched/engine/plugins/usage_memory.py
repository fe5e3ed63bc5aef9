"""The order of `fairshare`, in which what a queue has used in the past counts beside what it uses now.

It has no say in limits or eviction.
"""

from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugins.fairshare import FairShare
from pgsched.model.cluster import Index, Model
from pgsched.model.config import Config
from pgsched.model.past_usage import PastUsage
from pgsched.model.queues import Queue
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import HAS_ROOM, QueueUsage, Task

_GRAIN = 0.01
"""Of the cluster. Less than this neither decides the order nor is worth a write of its own."""
_WRITE_AFTER_S = 60
_SWEEP_S = 3600


class ChangedQueues(Index):
    statuses = HAS_ROOM

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.queues: dict[Queue, None] = {}

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.queue:
            self.queues[usage.queue] = None


class UsageMemory(FairShare):
    ARGUMENTS = {"halfLifeHours": float}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.half_life_s = _seconds(arguments)
        self.rows = self.model.all(PastUsage)
        self._changed = self.model.index(ChangedQueues).queues
        self._sweep_at = 0.0
        self._total = dict(self.model.nodes.total)

    def share(self, queue: Queue) -> float:
        row = self.rows.get(queue.path)
        past = row.average_at(self.session.now, self.half_life_s) // _GRAIN * _GRAIN if row else 0
        return super().share(queue) + past

    def close(self) -> None:
        model, now = self.model, self.session.now
        paths = {each.path for queue in self._changed for each in queue.lineage[:-1]}
        self._changed.clear()
        if self._sweep_at <= now or self._total != model.nodes.total:
            self._sweep_at, self._total = now + _SWEEP_S, dict(model.nodes.total)
            paths |= self.rows.keys() | {path for path, queue in model.queues.items() if queue.parent}
        for path in sorted(paths):
            self._record(path)

    def _record(self, path: str) -> None:
        session, queue, now = self.session, self.model.queues.get(path), self.session.now
        share = min(dominant_share(queue.allocated, self._total), 1) if queue else 0
        row = self.rows.get(path) or PastUsage(path, now - _WRITE_AFTER_S, 0, 0)
        average = row.average_at(now, self.half_life_s)
        moved = abs(share - row.share)
        if moved >= _GRAIN or (moved and (not share or row.at + _WRITE_AFTER_S <= now)):
            session.put(PastUsage(path, now, average, share))
        elif not share and average < _GRAIN / 100 and path in self.rows:
            session.drop(PastUsage, path)


def half_life_s(config: Config) -> float:
    return _seconds(next((each.arguments for tier in config.tiers for each in tier if each.name == "usage-memory"), {}))


def _seconds(arguments: Mapping[str, Any]) -> float:
    return max(float(arguments.get("halfLifeHours", 7 * 24)) * 3600, 1)


PLUGIN = UsageMemory
