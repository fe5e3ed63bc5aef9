"""A reservation in force: who is in its way, whom it keeps out, and whose share it would take."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.queueing.guarantees import Guarantees
from pgsched.engine.queueing.shares import configured_share
from pgsched.engine.reserving.draining import OVERRUN_S, Draining, Leaver, Room
from pgsched.engine.reserving.needs import Need
from pgsched.engine.reserving.run_times import declared_s
from pgsched.model.cluster import Model
from pgsched.model.nodes import Rows
from pgsched.model.queues import Queue
from pgsched.model.resources import PODS, Resources, add, less, total_of
from pgsched.model.tasks import Task

if TYPE_CHECKING:
    pass


class Hold:
    """It is true until a pod leaves one of its nodes."""

    def __init__(self, draining: Draining, need: Need, room: Room) -> None:
        self.session, self.need, self.room = draining.session, need, room
        nodes, now = draining.nodes, draining.session.now
        self.rows = np.array(list(room), np.intp)
        self.blockers: list[Leaver] = []
        self.worst_s = 0.0
        short: Resources = {}
        in_way = {}
        for row, kept in room.items():
            in_s, in_way[row] = next(draining.steps(row, {}, kept))
            self.worst_s = max(self.worst_s, in_s)
            self.blockers += in_way[row]
            node = nodes.facts[row]
            assert node
            add(short, less(kept, less(node.allocatable, nodes.exact_used[row])))
        self.lacking = round(max((amount / need.requests[name] for name, amount in short.items()), default=0), 6)
        ends = [each.declared_end for each in self.blockers if each.declared_end is not None]
        self.start_by = max(ends, default=None)
        self.overrun_at = min(ends, default=inf) + OVERRUN_S
        self.expected_by = now + max((each.in_s for each in self.blockers if not each.guessed), default=-inf)
        self.ceilings = {name: nodes.allocatable[name][self.rows] for name in need.requests}
        """What each node's use may rise to, by pods that will still be there when the room is needed."""
        for at, (row, kept) in enumerate(room.items()):
            leaving = {each.task for each in in_way[row]}
            if self.start_by is not None:
                leaving |= {each.task for each in draining.leavers(row) if (each.declared_end or inf) <= self.start_by}
            for name, ceiling in self.ceilings.items():
                ceiling[at] += sum(task.shape.requests.get(name, 0) for task in leaving) - kept.get(name, 0)
        charges = (each.task.charge for each in self.blockers)
        self.own_in_way = total_of(each.shape.requests for each in charges if each and each.queue is need.app.queue)
        self.quota = less(need.requests, self.own_in_way)
        """How much more its queue will use once it has started."""

    def ends_in_time(self, task: Task) -> bool:
        return self.start_by is not None and self.session.now + (declared_s(task) or inf) <= self.start_by

    def delayed_on(self, requests: Resources) -> Rows:
        """The rows on which a pod that stayed would take some of the room."""
        used, over = self.session.model.nodes.used, np.zeros(len(self.rows), np.bool_)
        for name, amount in requests.items():
            if name in self.ceilings:
                over |= self.ceilings[name] - used[name][self.rows] < float(amount)
        return self.rows[over]

    def judge(self, more: Resources, earned: bool) -> tuple[bool, tuple[str, ...]]:
        """Whether it has earned its room against other queues, and the queues that it must yield to.

        Shares by weight move with every pod. To yield whenever they did would undo hours of draining in a moment.
        """
        queue, requests = self.need.app.queue, self.need.requests
        assert queue
        found, contested, fair = [], False, True
        for own in queue.lineage[:-1]:
            shares = Siblings(self.session.model, own)
            apart = total_of((less(own.allocated, self.own_in_way), more))
            after = total_of((apart, requests))
            beyond = shares.exceeded(after, requests)
            # A gang cannot be cut to size. As when it is placed, a queue that is below its share may have it whole.
            allowed = not apart or not (shares.reached(apart, beyond) or shares.exceeded(after, beyond, of_rest=0.5))
            contested, fair = contested or shares.contested, fair and allowed
            if beyond:
                found += [each.path for each in shares.others if shares.is_short(each, beyond, earned or allowed)]
        return earned or (contested and fair), tuple(sorted(found))


class Siblings:
    """The shares of a queue and of the others under its parent: by weight, or as configured if that is more."""

    def __init__(self, model: Model, own: Queue) -> None:
        assert own.parent
        self.own, self._guarantees = own, model.index(Guarantees)
        self.others = [each for each in own.parent.children.values() if each is not own]
        self._weights = own.spec.weight + sum(e.spec.weight for e in self.others if e.allocated or e.pending)
        self.contested = self._weights > own.spec.weight
        self._whole = model.nodes.total if own.parent is model.root else own.parent.allocated

    def exceeded(self, use: Resources, names: Iterable[str], of_rest: float = 0) -> list[str]:
        """The resources of which this is more than its share, with this part of the others' shares added."""
        shares = {name: self._share(self.own, name) for name in names if name != PODS}
        return [n for n, share in shares.items() if use.get(n, 0) > share + of_rest * (self._whole.get(n, 0) - share)]

    def reached(self, use: Resources, names: Iterable[str]) -> bool:
        return any(name != PODS and use.get(name, 0) >= self._share(self.own, name) for name in names)

    def is_short(self, queue: Queue, names: list[str], only_configured: bool) -> bool:
        """It wants more, and has less than its share."""
        wanted = (name for name in names if name in queue.pending)
        return any(queue.allocated.get(name, 0) < self._share(queue, name, only_configured) for name in wanted)

    def _share(self, queue: Queue, name: str, only_configured: bool = False) -> float:
        by_weight = 0 if only_configured else self._whole.get(name, 0) * queue.spec.weight / self._weights
        return max(configured_share(queue, self._guarantees).get(name, 0), by_weight)
