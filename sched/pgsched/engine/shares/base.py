"""What the plugins that give each queue a share have in common. A share orders queues and bounds reclaim.

A queue reclaims only while it stays within its share, and only from queues that are over theirs. So the claimant can
never be the next victim, and no two queues evict each other in turn.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any, ClassVar

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import Running
from pgsched.engine.plugin import RECLAIM, PreemptionRequest, Vote
from pgsched.engine.shares.admission import Admission, Entitling, covers
from pgsched.engine.shares.bookings import Intake
from pgsched.engine.shares.guarantees import Guarantees
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, less
from pgsched.model.shapes import Shape
from pgsched.model.stranded import Stranded
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Shortage, Wait

STRICT = "strictGuarantees"


def configured_share(queue: Queue, guarantees: Guarantees) -> Resources:
    """The larger of what it deserves and what it is guaranteed."""
    deserved = queue.spec.deserved
    if not queue.spec.guaranteed:
        return deserved
    return deserved | {name: max(amount, deserved.get(name, 0)) for name, amount in guarantees.of(queue).items()}


def fullness(used: Resources, share: Resources) -> float:
    """The largest fraction of a share that is used."""
    return max((used.get(name, 0) / amount for name, amount in share.items() if amount), default=0)


class Shares(Entitling):
    ARGUMENTS: ClassVar[Mapping[str, type]] = {STRICT: bool}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.strict: bool = arguments.get(STRICT, False)
        self.levels = 0
        """How many of a queue's ancestors lend it their shares, to reclaim with and as a shield."""
        self.bounded = True
        """Whether a queue admits no more than the cluster holds."""
        self.guarantees = self.model.index(Guarantees)
        self.intake = self.model.index(Intake)
        self.use_of = self.model.index(Stranded).use_of
        self._last: tuple[PreemptionRequest, Queue | None] | None = None

    def share(self, queue: Queue) -> Resources:
        raise NotImplementedError

    def entitled(self, queue: Queue, requests: Resources) -> Queue | None:
        for each in queue.lineage[:-1][: self.levels + 1]:
            if (share := self.share(each)) and covers(share, self.use_of(each), requests, 1):
                return each
        return None

    def claims(self, preemptor: PreemptionRequest) -> list[Resources]:
        """It may reclaim if a share has room for any one of these."""
        return [preemptor.requests]

    def await_share(self, queue: Queue, requests: Resources) -> None:
        """Have the app at hand tried again when a share may have room for this much."""
        for each in queue.lineage[:-1][: self.levels + 1]:
            if covers(self.share(each), {}, requests, 1):
                self.session.poll_on((QUOTA, each.path), lambda: self.entitled(queue, requests) is not None)

    def job_enqueueable(self, app: App) -> Vote | Wait:
        admission = Admission(self.session, app)
        booked = admission.bookings.booked.total(app.queue)
        return admission.over_maximum() or (self.bounded and admission.over_cluster(booked)) or Vote.PERMIT

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        """Strict guarantees are lent only to pods that reclaim could take them back from."""
        queue = app.queue
        if not (self.strict and queue) or self._gives_back(app, queue):
            return None
        idle = self.guarantees.idle_elsewhere(queue)
        if not idle or covers(self.guarantees.of(queue), queue.staying, requests, 1):
            return None
        nodes = self.model.nodes
        free = less(nodes.total, nodes.total_used)
        short = tuple(
            Shortage(name, amount, nodes.total_used.get(name, 0), nodes.total[name] - idle[name])
            for name, amount in requests.items()
            if name in idle and free.get(name, 0) - idle[name] < amount <= free.get(name, 0)
        )
        return Wait(Code.GUARANTEED_ELSEWHERE, queue.path, shortages=short) if short else None

    def preemptive(self, preemptor: PreemptionRequest) -> bool:
        if not self._judges(preemptor) or self._owed(preemptor):
            return True
        assert preemptor.app.queue
        for requests in self.claims(preemptor):
            self.await_share(preemptor.app.queue, requests)
        return False

    def gives_way(self, preemptor: PreemptionRequest, queue: Queue) -> Vote:
        if not self._judges(preemptor):
            return Vote.ABSTAIN
        owed = self._owed(preemptor)
        if owed is None or owed in queue.lineage:
            return Vote.REJECT
        for each in _apart_from(queue, preemptor)[: self.levels + 1]:
            used, share = self.use_of(each), self.share(each)
            if all(used.get(name, 0) <= amount for name, amount in share.items()):
                running = self.model.index(Running).by_queue[queue]
                if not any(share.keys().isdisjoint(task.shape.requests) for task in running):
                    return Vote.REJECT
        return Vote.PERMIT

    def reclaimable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task] | None:
        if not self._judges(preemptor):
            return None

        @cache
        def takes(queue: Queue, shape: Shape) -> bool:
            return not self._protects(preemptor, queue, shape.requests)

        return [task for task in candidates if task.app.queue and takes(task.app.queue, task.shape)]

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        if not self._judges(preemptor):
            return False
        app = victim.app
        assert app.queue
        if self.model.rules(app.row.dialect).reclaim != "shares":
            return True
        # Once a gang is below its minimum the rest of it is useless, and only a guarantee can still save it.
        broken = app.surplus() < 0 and any(other.app is app for other in preemptor.victims.values())
        # This victim takes the rest along, and may itself use none of the share, as a launcher has no GPU.
        is_last = not broken and app.floor > 1 and app.surplus() <= 0
        if is_last and self._is_within_share(preemptor, app.queue, app.allocated):
            return True
        return self._protects(preemptor, app.queue, victim.shape.requests, broken)

    def _judges(self, preemptor: PreemptionRequest) -> bool:
        return preemptor.rule == RECLAIM and self.model.rules(preemptor.app.row.dialect).reclaim == "shares"

    def _owed(self, preemptor: PreemptionRequest) -> Queue | None:
        """Worked out once, before the claim's own tasks begin to count."""
        if self._last is None or self._last[0] is not preemptor:
            assert preemptor.app.queue
            owed = (self.entitled(preemptor.app.queue, requests) for requests in self.claims(preemptor))
            self._last = preemptor, next(filter(None, owed), None)
        return self._last[1]

    def _protects(self, preemptor: PreemptionRequest, queue: Queue, requests: Resources, broken: bool = False) -> bool:
        owed = self._owed(preemptor)
        if owed is None or owed in queue.lineage:
            return True
        if not broken and self._is_within_share(preemptor, queue, requests):
            return True
        for each in _apart_from(queue, preemptor):
            used, guaranteed = self.use_of(each), self.guarantees.of(each)
            names = guaranteed.keys() & requests.keys() if self.strict else preemptor.at_stake(guaranteed, requests)
            kept = [used.get(name, 0) - requests[name] >= guaranteed[name] for name in names]
            if kept and not (all(kept) if self.strict else any(kept)):
                return True
        return False

    def _is_within_share(self, preemptor: PreemptionRequest, queue: Queue, losing: Resources) -> bool:
        for each in _apart_from(queue, preemptor)[: self.levels + 1]:
            used, share = self.use_of(each), self.share(each)
            if (names := preemptor.at_stake(share, losing)) and all(used.get(name, 0) <= share[name] for name in names):
                return True
        return False

    def _gives_back(self, app: App, queue: Queue) -> bool:
        rules = self.model.rules(app.row.dialect)
        if rules.reclaim != "shares":
            return rules.reclaims_by_pod
        if not all(each.spec.reclaimable for each in queue.lineage) or (app.group and app.group.preemptable is False):
            return False
        return rules.whole_gangs or app.lacks_room() is None


def _apart_from(queue: Queue, preemptor: PreemptionRequest) -> list[Queue]:
    """A queue and those of its ancestors that the claimant is not under."""
    assert preemptor.app.queue
    theirs = preemptor.app.queue.lineage
    return list(takewhile(lambda each: each not in theirs, queue.lineage))
