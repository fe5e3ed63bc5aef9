"""Which of a node's devices some claims bear on, whatever is taken, and whether amounts are enough to count them."""

from collections.abc import Mapping
from typing import NamedTuple

from pgsched.engine.allocators.devices.answers import Answer, Answers
from pgsched.engine.allocators.devices.ledger import Ledger
from pgsched.engine.allocators.devices.pool_view import PoolView
from pgsched.engine.allocators.devices.pools import DeviceId
from pgsched.engine.allocators.devices.problem import Option, Problem
from pgsched.engine.allocators.devices.solution import solutions

MOST_TIMES = 256


class Extent(NamedTuple):
    devices: frozenset[DeviceId]
    """Those that could serve the claims, and those that draw on the same counters."""
    contested: frozenset[DeviceId]
    """Of the requests for which a free amount does not mean a free device."""
    is_local: bool


def extent_of(problem: Problem, views: list[PoolView], classes: Mapping[str, set[DeviceId]]) -> Extent:
    """`classes` has the node's devices of each class."""
    entries = [entry for view in views for entry in view.devices]

    def is_counted(option: Option) -> bool:
        ask, own = option.alternative, {entries[each].id for each in option.candidates}
        if option.constraints or ask.count is None or len(option.request.alternatives) > 1:
            return False
        slots = ((problem.slots[each], entries[each]) for each in option.candidates)
        if any(slot.draws or slot.shareable or not entry.node for slot, entry in slots):
            return False
        return all(its == own if name == ask.device_class else its.isdisjoint(own) for name, its in classes.items())

    def devices(options: list[Option]) -> frozenset[DeviceId]:
        groups = {problem.slots[device].group for option in options for device in option.candidates}
        return frozenset(entries[device].id for group in groups for device in problem.groups[group])

    options = [
        each for ways in problem.requests for each in ways if not (each.refusal or each.alternative.admin_access)
    ]
    is_local = any(entries[device].node for option in options for device in option.candidates)
    return Extent(devices(options), devices([each for each in options if not is_counted(each)]), is_local)


def times_served(answers: Answers, problem: Problem, views: list[PoolView], node: str) -> int:
    """For how many pods in a row an unused node would serve the claims."""
    ledger = Ledger()
    for count in range(MOST_TIMES):
        answer = answers.get(problem, tuple(view.usage(ledger) for view in views))
        if not isinstance(answer, Answer):
            return count
        for solution in solutions(answer, views, node):
            ledger.add(solution.devices, 1)
    return MOST_TIMES
