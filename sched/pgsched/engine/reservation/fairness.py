"""Whose share a reservation would take."""

from collections.abc import Iterable

from pgsched.engine.reservation.reserved_room import ReservedRoom
from pgsched.engine.shares.base import configured_share
from pgsched.engine.shares.guarantees import Guarantees
from pgsched.model.cluster import Model
from pgsched.model.queues import Queue
from pgsched.model.resources import PODS, Resources, less, total_of


def judge(model: Model, reserved: ReservedRoom, more: Resources, earned: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether a hold has earned its room against other queues, and the queues that it must yield to.

    Shares by weight move with every pod. To yield whenever they did would undo hours of draining in a moment.
    """
    queue, requests = reserved.need.app.queue, reserved.need.requests
    assert queue
    found, contested, fair = [], False, True
    for own in queue.lineage[:-1]:
        shares = Siblings(model, own)
        apart = total_of((less(own.allocated, reserved.own_in_way), more))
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
