"""The tests by which plugins admit a group: against its queues' maximums, and against the cluster's size."""

from __future__ import annotations

from collections.abc import Iterable

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.engine.shares.bookings import Bookings, Standing
from pgsched.engine.shares.guarantees import Guarantees
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, less, total_of
from pgsched.model.stranded import Stranded
from pgsched.model.waits import Code, Wait, shortages


class Entitling(Plugin):
    """A plugin that gives queues shares which they may take back."""

    def entitled(self, queue: Queue, requests: Resources) -> Queue | None:
        """The queue, or its nearest ancestor, whose share has room for this much more."""
        raise NotImplementedError


def covers(share: Resources, used: Resources, requests: Resources, more: int = 0) -> bool:
    """Whether a share names some of these resources, and `used`, with `more` times the requests, is within it."""
    named = [name for name in requests if name in share]
    return bool(named) and all(used.get(name, 0) + more * requests[name] <= share[name] for name in named)


class Admission:
    def __init__(self, session: Session, app: App) -> None:
        assert app.queue
        self.session, self.app, self.queue = session, app, app.queue
        self.asked = app.group.min_resources if app.group else {}
        self.bookings = session.model.index(Bookings).at(session.now)
        self.rules = session.model.rules(app.row.dialect)
        self._outranks = self.rules.before_admission and self.rules.preempt
        session.retry_on(Bookings)

    def over_maximum(self) -> Wait | None:
        if self._could_start():
            return None
        booked, lineage = self.bookings.booked, self.queue.lineage
        lower = booked.total(self.queue, below=self.app.row.priority) if self._outranks else {}
        for queue in lineage:
            if not queue.spec.maximum:
                continue
            short = shortages(self.asked, less(booked.total(queue), lower), queue.spec.maximum)
            possible = all(shortage.asked <= shortage.limit for shortage in short)
            if short and not (possible and any(owed in lineage[: lineage.index(queue)] for owed in self._owed())):
                return Wait(Code.QUEUE_MAXIMUM, queue.path, shortages=short)
        return None

    def over_cluster(self, used: Resources, factor: float = 1) -> Wait | None:
        """A group that could really have room is admitted, whatever `used` says."""
        total = self.session.model.nodes.total
        short = shortages(self.asked, used, {name: int(total.get(name, 0) * factor) for name in self.asked})
        if not short or self._could_start() or self._has_room() or any(self._owed()):
            return None
        return Wait(Code.CLUSTER_FULL, shortages=short)

    def taken(self) -> Resources:
        """What stands on the cluster's nodes, and what is booked beyond that."""
        model = self.session.model
        return total_of((model.nodes.total_used, self.bookings.unfilled.total(model.root)))

    def _could_start(self) -> bool:
        """Whether its pods are all there, and so is the room. Under pgsched's rules no booking keeps that room idle."""
        app, nodes = self.app, self.session.model.nodes
        return (
            self.rules.before_admission
            and len(app.pending) >= app.minimum
            and not less(self.asked, less(nodes.total, nodes.total_used))
            and not less(self.asked, total_of(task.shape.requests for task in app.pending.values()))
            and self.session.hooks.allocatable(app, self.asked) is None
        )

    def _has_room(self) -> bool:
        model, taken, priority = self.session.model, self.taken(), self.app.row.priority
        if self._outranks:
            taken = less(taken, self.bookings.unfilled.total(self.queue, below=priority))
            if min(self.queue.priorities, default=priority) < priority:
                taken = less(taken, model.index(Standing).used.total(self.queue, below=priority))
        return not less(self.asked, less(model.nodes.total, taken))

    def _owed(self) -> Iterable[Queue | None]:
        """The queues on the strength of whose shares the group could reclaim."""
        if self.rules.reclaim != "shares":
            return
        wanted = total_of((self.asked, self.bookings.unfilled.total(self.queue)))
        # Even where admission comes first, a guarantee that was lent must be able to come back.
        model = self.session.model
        if covers(model.index(Guarantees).of(self.queue), model.index(Stranded).use_of(self.queue), wanted, 1):
            yield self.queue
        if self.rules.before_admission:
            for plugin in self.session.hooks.plugins.values():
                if isinstance(plugin, Entitling):
                    yield plugin.entitled(self.queue, wanted)
