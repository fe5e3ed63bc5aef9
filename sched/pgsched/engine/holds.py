"""A reservation in force: who is in its way, whom it keeps out, and whose share it would take."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.draining import OVERRUN_S, Draining, Leaver, Room
from pgsched.engine.guarantees import Guarantees
from pgsched.engine.needs import Need
from pgsched.engine.run_times import declared_s
from pgsched.engine.shares import configured_share
from pgsched.model.nodes import Rows
from pgsched.model.queues import Queue
from pgsched.model.resources import PODS, Resources, add, less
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
        own: Resources = {}
        for each in self.blockers:
            if each.task.charge and each.task.charge.queue is need.app.queue:
                add(own, each.task.shape.requests)
        self.quota = less(need.requests, own)
        """How much more its queue will use once it has started."""
        self.has_nothing_else = not (need.app.queue and less(need.app.queue.allocated, own))

    def ends_in_time(self, task: Task) -> bool:
        return self.start_by is not None and self.session.now + (declared_s(task) or inf) <= self.start_by

    def delayed_on(self, requests: Resources) -> Rows:
        """The rows on which a pod that stayed would take some of the room."""
        used, over = self.session.model.nodes.used, np.zeros(len(self.rows), np.bool_)
        for name, amount in requests.items():
            if name in self.ceilings:
                over |= self.ceilings[name] - used[name][self.rows] < float(amount)
        return self.rows[over]

    def yields_to(self, more: Resources) -> tuple[str, ...]:
        """The queues that are short of their shares, where this and `more` would take its own queue beyond its."""
        queue, model = self.need.app.queue, self.session.model
        assert queue
        guarantees, found = model.index(Guarantees), []
        names = [name for name in self.need.requests if name != PODS]
        for level, own in enumerate(queue.lineage[:-1]):
            assert own.parent
            rivals = [each for each in own.parent.children.values() if each is not own]
            weights = own.spec.weight + sum(each.spec.weight for each in rivals if each.allocated or each.pending)
            after = {name: own.allocated.get(name, 0) + self.quota.get(name, 0) + more.get(name, 0) for name in names}
            whole = model.nodes.total if own.parent is model.root else own.parent.allocated
            # A gang cannot be cut to size, so a queue that has nothing else may take its turn whatever its share.
            excused = self.has_nothing_else and not more and (not level or own.allocated == queue.allocated)
            share = configured_share(own, guarantees)
            beyond = [
                name
                for name in names
                if after[name] > max(share.get(name, 0), whole.get(name, 0) * own.spec.weight / weights)
            ]
            for rival in rivals if beyond else ():
                owed = configured_share(rival, guarantees)
                fair = {name: whole.get(name, 0) * rival.spec.weight // weights for name in beyond}
                if _short_of(rival, owed, beyond) or (not excused and _short_of(rival, fair, beyond)):
                    found.append(rival.path)
        return tuple(sorted(found))


def _short_of(queue: Queue, share: Resources, names: list[str]) -> bool:
    return any(name in queue.pending and queue.allocated.get(name, 0) < share.get(name, 0) for name in names)
