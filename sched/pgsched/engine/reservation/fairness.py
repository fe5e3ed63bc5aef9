"""Whose share a reservation would take."""

from collections.abc import Iterable

from pgsched.engine.reservation.reserved_room import ReservedRoom
from pgsched.engine.shares.base import configured_share
from pgsched.engine.shares.guarantees import Guarantees
from pgsched.model.cluster import Model
from pgsched.model.queues import Queue
from pgsched.model.resources import PODS, Resources, less, total_of


def judge(model: Model, reserved: ReservedRoom, more: Resources, earned: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether a reservation has earned its room against other queues, and the queues that it must yield to.

    Shares by weight move with every pod. To yield whenever they did would undo hours of draining in a moment.
    """
    queue, requests = reserved.need.app.queue, reserved.need.requests
    assert queue
    found, contested, fair = [], False, True
    for own in queue.lineage[:-1]:
        assert own.parent
        shares = Siblings(model, own, busy_weights(own.parent))
        apart = total_of((less(own.allocated, reserved.own_in_way), more))
        after = total_of((apart, requests))
        beyond = shares.exceeded(after, requests)
        # A gang cannot be cut to size. As when it is placed, a queue that is below its share may have it whole.
        allowed = not apart or not (shares.reached(apart, beyond) or shares.exceeded(after, beyond, of_rest=0.5))
        contested, fair = contested or shares.contested, fair and allowed
        if beyond:
            found += shares.short_of(beyond, earned or allowed)
    return earned or (contested and fair), tuple(sorted(found))


def busy_weights(parent: Queue) -> int:
    """Of its children that use or want anything."""
    return sum(each.spec.weight for each in parent.children.values() if each.allocated or each.pending)


class Siblings:
    """The shares of a queue and of the others under its parent: by weight, or as configured if that is more."""

    def __init__(self, model: Model, own: Queue, weights: int) -> None:
        """`weights` are its parent's `busy_weights`."""
        assert own.parent
        self.own, self._guarantees = own, model.index(Guarantees)
        self._all = own.parent.children.values()
        self._weights = weights + (0 if own.allocated or own.pending else own.spec.weight)
        self.contested = self._weights > own.spec.weight
        self._whole = model.nodes.total if own.parent is model.root else own.parent.allocated

    def exceeded(self, use: Resources, names: Iterable[str], of_rest: float = 0) -> list[str]:
        """The resources of which this is more than its share, with this part of the others' shares added."""
        shares = {name: self._share(name) for name in names if name != PODS}
        return [n for n, share in shares.items() if use.get(n, 0) > share + of_rest * (self._whole.get(n, 0) - share)]

    def reached(self, use: Resources, names: Iterable[str]) -> bool:
        return any(name != PODS and use.get(name, 0) >= self._share(name) for name in names)

    def short_of(self, names: list[str], only_configured: bool) -> list[str]:
        """The paths of the others that want more of one of these, and have less than their share of it."""
        found = []
        for queue in self._all:
            if queue is self.own or not (pending := queue.pending):
                continue
            configured, allocated = configured_share(queue, self._guarantees), queue.allocated
            part = 0 if only_configured else queue.spec.weight / self._weights
            for name in names:
                if name in pending and allocated.get(name, 0) < max(
                    configured.get(name, 0), self._whole.get(name, 0) * part
                ):
                    found.append(queue.path)
                    break
        return found

    def _share(self, name: str) -> float:
        by_weight = self._whole.get(name, 0) * self.own.spec.weight / self._weights
        return max(configured_share(self.own, self._guarantees).get(name, 0), by_weight)
