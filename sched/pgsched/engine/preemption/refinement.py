"""Looks for cheaper victims than a first plan's, which chose them for one member at a time.

Any cheaper plan must spare one of a plan's victims. So each victim is spared in turn, while those before it are taken,
and the dry run is made again. The cheapest plans are varied first, until the steps run out. A dry run that failed after
it used up a disruption budget or a surplus is varied in the same way.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence

from pgsched.engine.preemption.candidates import VictimCandidates, is_gang
from pgsched.engine.preemption.offers import Offers
from pgsched.engine.preemption.plans import EvictionPlan, Premise
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

MOST_VICTIMS = 64
"""A larger plan is left as it is. Each dry run costs as much as its victims, and as the nodes that it looks at."""


def shortlist(all_offers: Offers, plans: Sequence[EvictionPlan], shape: Shape) -> list[Task]:
    """The victims that could be in a cheaper plan, on the plans' nodes and the cheapest others, with their gangs."""
    best, candidates, offers = min(plans), all_offers.candidates, all_offers.by_row(shape)
    cheapest = heapq.nsmallest(MOST_VICTIMS, offers, key=lambda row: (offers[row].shared(len(best.placed) or 1), row))
    chosen = {task: None for unit in best.units for task in unit if task in candidates.rank}
    for row in dict.fromkeys(
        (*(row for plan in sorted(plans) for row in plan.placed.values()), *cheapest, *candidates.rows)
    ):
        for task in candidates.rows.get(row, ())[:MOST_VICTIMS]:
            if len(chosen) >= MOST_VICTIMS:
                return list(chosen)
            for unit in candidates.units_with(task) if candidates.available(task) else ():
                if len(unit) <= MOST_VICTIMS and (best.has_failed or candidates.cost([unit]).beats(best.cost)):
                    chosen |= dict.fromkeys(unit)
    return list(chosen)


def refine(
    candidates: VictimCandidates,
    plans: Sequence[EvictionPlan],
    try_out: Callable[[Premise], EvictionPlan],
    most_spent: float,
) -> EvictionPlan:
    best, budget = min(plans), candidates.session.budget
    heap, tried = sorted(plans), {plan.premise for plan in plans}
    while heap and budget.spent < most_spent:
        for premise in _variations(candidates, heapq.heappop(heap)):
            if budget.spent >= most_spent or not (best.has_failed or candidates.cost(premise.taken).beats(best.cost)):
                break
            if premise not in tried:
                tried.add(premise)
                heapq.heappush(heap, other := try_out(premise))
                if not other.has_failed and (best.has_failed or other.cost.beats(best.cost)):
                    best = other
    return best


def _variations(candidates: VictimCandidates, plan: EvictionPlan) -> Iterator[Premise]:
    domain, taken, spared = plan.premise
    if any(task not in candidates.rank for unit in taken for task in unit):
        return  # It starts from a gang that was too dear for the shortlist.
    victims = {task for unit in plan.units for task in unit}
    for unit in plan.units:
        if unit not in taken and all(task in candidates.rank for task in unit):
            # A twin that the plan left alone would only take this victim's place.
            twins = candidates.twins(unit) - victims
            yield Premise(domain, taken, spared | twins | {unit[0].app if is_gang(unit) else unit[0]})
            taken = taken if plan.has_failed else (*taken, unit)
