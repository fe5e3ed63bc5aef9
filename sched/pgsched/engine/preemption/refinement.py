"""Looks for cheaper victims than a first plan's, which chose them for one member at a time.

Any cheaper plan must spare one of a plan's victims. So each victim is spared in turn, while those before it are taken,
and the dry run is made again. The cheapest plans are varied first, until the steps run out.
"""

import heapq
from collections.abc import Callable, Sequence
from itertools import count

from pgsched.engine.preemption.candidates import VictimCandidates
from pgsched.engine.preemption.dry_run import EvictionPlan, Premise
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

MOST_VICTIMS = 64
"""A larger plan is left as it is. Each dry run costs as much as its victims, and as the nodes that it looks at."""


def shortlist(candidates: VictimCandidates, plans: Sequence[EvictionPlan], shape: Shape) -> list[Task]:
    """The victims that could be in a cheaper plan, on the plans' nodes and the cheapest others, with their gangs."""
    best, offers = min(plans), candidates.offers(shape)
    cheapest = heapq.nsmallest(MOST_VICTIMS, offers, key=lambda row: (offers[row].shared(len(best.rows)), row))
    chosen = {task: None for unit in best.units for task in unit if task in candidates.rank}
    for row in dict.fromkeys((*(row for plan in sorted(plans) for row in plan.rows), *cheapest, *candidates.rows)):
        for task in candidates.rows.get(row, ())[:MOST_VICTIMS]:
            if len(chosen) >= MOST_VICTIMS:
                return list(chosen)
            for unit in ((task,), candidates.gang(task.app)) if candidates.available(task) else ():
                if 0 < len(unit) <= MOST_VICTIMS and candidates.cost([unit]).beats(best.cost):
                    chosen |= dict.fromkeys(unit)
    return list(chosen)


def refine(
    candidates: VictimCandidates,
    plans: Sequence[EvictionPlan],
    try_out: Callable[[Premise], EvictionPlan | None],
    most_spent: float,
) -> EvictionPlan:
    best, serial, budget = min(plans), count(), candidates.session.budget
    heap = sorted((plan.cost, next(serial), plan) for plan in plans)
    while heap and budget.spent < most_spent:
        plan = heapq.heappop(heap)[2]
        taken = plan.premise.taken
        for unit in plan.units:
            if unit in taken or not all(task in candidates.rank for task in unit):
                continue
            if budget.spent >= most_spent or not candidates.cost(taken).beats(best.cost):
                break
            # A twin that the plan left alone would only take this victim's place.
            twins = candidates.twins(unit) - {task for each in plan.units for task in each}
            spared = plan.premise.spared | twins | {unit[0].app if len(unit) > 1 else unit[0]}
            if other := try_out(Premise(plan.premise.domain, taken, spared)):
                heapq.heappush(heap, (other.cost, next(serial), other))
                best = other if other.cost.beats(best.cost) else best
            taken = (*taken, unit)
    return best
