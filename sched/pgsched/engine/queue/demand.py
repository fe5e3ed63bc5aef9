"""The room that sleeping apps lack. It is counted once for all that lack the same, whatever their queues."""

from collections.abc import Collection, Hashable, Sequence
from math import inf
from typing import NamedTuple, Protocol

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import Session
from pgsched.model.nodes import Rows
from pgsched.model.shapes import FEW_SHAPES, Shape, merged
from pgsched.model.tasks import HELD


class Reserved(Protocol):
    """Room that is kept from the pods that will not have ended by `start_by`."""

    @property
    def start_by(self) -> float | None: ...

    def delayed_on(self, shape: Shape) -> Rows: ...


class Demand(NamedTuple):
    """Room for `need` of these pods. Having it does not prove that they can be placed."""

    pods: frozenset[tuple[Shape, int]]
    need: int


class Verdict(NamedTuple):
    max_run_s: float
    """The longest declared run time with which it fits. Minus infinity if it does not."""
    have: int
    """For how many pods there is room, reserved or not."""


def demand_of(session: Session, attempt: Attempt) -> Demand | None:
    app = attempt.app
    if not attempt.shapes:
        return None
    if not app.lacks_room():
        return Demand(frozenset((shape, 1) for shape in attempt.shapes), 1)
    batches = session.pending.batches(app)
    least, counts = merged({shape for shape, _, _ in batches}, min), dict[Shape, int]()
    for (shape, _, _), batch in batches.items():
        counts[least[shape]] = counts.get(least[shape], 0) + len(batch.tasks)
    return Demand(frozenset(counts.items()), max(app.minimum - app.count(HELD, *app.counting), 1))


class FreedRoom:
    """What has come free for one demand since its apps were tried."""

    __slots__ = ("_moment", "_rows", "_verdicts", "demand", "last_had")

    def __init__(self, demand: Demand) -> None:
        self.demand = demand
        self.last_had = 0
        """For how many of its pods there was room when some was last freed."""
        self._rows: set[int] = set()
        self._moment: Hashable = None
        self._verdicts: dict[Sequence[Reserved], Verdict] = {}

    def add(self, session: Session, rows: Collection[int]) -> bool:
        """Returns whether any of these has room for one of its pods."""
        useful = self._with_room(session, rows)
        self._rows.update(useful)
        self._moment = None
        return bool(useful)

    def remains(self, session: Session) -> bool:
        nodes = session.model.nodes
        if self._moment != (moment := (session.stamp.cycle_id, nodes.version, len(nodes.touched))):
            self._moment, self._verdicts = moment, {}
            self._rows = set(self._with_room(session, self._rows))
        return bool(self._rows)

    def verdict(self, session: Session, reserved: Sequence[Reserved]) -> Verdict:
        if not self.remains(session):
            return Verdict(-inf, 0)
        if reserved not in self._verdicts:
            self._verdicts[reserved] = self._count(session, reserved)
        return self._verdicts[reserved]

    def _with_room(self, session: Session, rows: Collection[int]) -> list[int]:
        has_room = session.model.nodes.has_room
        return [row for shape, _ in self.demand.pods for row in rows if has_room(row, shape.requests)]

    def _count(self, session: Session, reserved: Sequence[Reserved]) -> Verdict:
        pods, need = self.demand
        if len(pods) > FEW_SHAPES:
            return Verdict(inf, need)
        slots = [(session.fit.slots(shape), shape, count) for shape, count in pods]
        for its, shape, _ in slots:
            if (occupied := session.hooks.occupied(shape)) is not None:
                its[occupied] = 0

        def have() -> int:
            return sum(min(int(each.sum()), count) for each, _, count in slots)

        if (in_all := have()) < need:
            return Verdict(-inf, in_all)
        # The longer it runs, the more reservations it would delay.
        for each in sorted(reserved, key=lambda each: each.start_by or -inf):
            for its, shape, _ in slots:
                its[each.delayed_on(shape)] = 0
            if have() < need:
                return Verdict((each.start_by or -inf) - session.now, need)
        return Verdict(inf, need)
