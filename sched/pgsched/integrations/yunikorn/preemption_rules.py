"""YuniKorn's laws of preemption: who may take from whom to reach a guarantee."""

from collections.abc import Iterable, Iterator

from pgsched.engine.framework.victims import evictable
from pgsched.engine.plugin import PreemptionRequest
from pgsched.model.cluster import Model
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources
from pgsched.model.stranded import Stranded
from pgsched.model.tasks import STANDING, Task
from pgsched.model.waits import shortages

GUARANTEE = "guarantee"
"""The name of the rule that evicts under these laws."""


def governs(model: Model, dialect: str) -> bool:
    rules = model.rules(dialect)
    return rules.reclaim == "laws" and not rules.on_hold


def subject(model: Model, task: Task) -> bool:
    """Whether a task is of a kind that these laws can evict."""
    return task.status in STANDING and governs(model, task.app.row.dialect) and evictable(task)


def guarantors(queue: Queue, requests: Resources) -> dict[str, Queue]:
    """For each resource, the nearest queue from this one up that is guaranteed some."""
    return {name: each for each in reversed(queue.lineage) for name in requests if name in each.spec.guaranteed}


def within_guarantee(model: Model, queue: Queue, requests: Resources) -> bool:
    """Whether it is guaranteed this much more."""
    use_of, holders = model.index(Stranded).use_of, guarantors(queue, requests)
    return bool(holders) and all(
        use_of(holder).get(name, 0) + requests[name] <= holder.spec.guaranteed[name] for name, holder in holders.items()
    )


def fence(queue: Queue, requests: Resources) -> Queue:
    """The subtree in which victims may be sought. Room from outside a queue that is at its maximum would not help."""
    for each in queue.lineage:
        if each.spec.preemption == "fence" or shortages(requests, each.staying, each.spec.maximum):
            return each
    return queue.lineage[-1]


def givers(top: Queue) -> Iterator[Queue]:
    """The queues of a subtree whose own apps have room and may lose it."""
    if top.allocated and top.spec.reclaimable:
        if top.priorities and top.spec.preemption != "disabled":
            yield top
        for child in top.children.values():
            yield from givers(child)


def apart(queue: Queue, other: Queue) -> list[Queue]:
    """The queue and its ancestors, up to but without those that it shares with the other."""
    return [each for each in queue.lineage if each not in other.lineage]


def priority_beyond(queues: Iterable[Queue], priority: int) -> int:
    """A priority as it looks from above these queues, given from the lowest up."""
    for queue in queues:
        priority = queue.spec.shown_priority(priority)
    return priority


def can_spare(model: Model, queues: Iterable[Queue], taken: Resources, preemptor: PreemptionRequest) -> bool:
    """Whether each would still have its whole guarantee of at least one of the resources at stake.

    Pods seldom have the proportions of a guarantee, so a queue far above it in one resource is often below in another.
    """
    use_of = model.index(Stranded).use_of
    return all(
        any(
            name in taken and use_of(queue).get(name, 0) - taken[name] >= guaranteed[name]
            for name in preemptor.at_stake(guaranteed, preemptor.requests)
        )
        for queue in queues
        if (guaranteed := queue.spec.guaranteed)
    )
