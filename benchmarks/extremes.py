"""The engine alone, on what could make one cycle long or its history large."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks.engine import GROUPED, Rig, fleet, group, pod, queue
from pgsched.model.effects import Bind, Evict
from pgsched.model.objects import PriorityClass
from pgsched.model.plan import Plan
from pgsched.model.pods import Pod
from pgsched.model.records import Changes

_ARRIVAL_GAP_S = 0.05
_AFTERMATH_S = 2
"""Small pods go on coming once the gang is bound, so that those held up by its last cycle are counted."""
_VICTIMS_PER_NODE = 4
_HOUR_S = 3600


def longest_cycle(members: int, patience_s: float) -> Iterator[dict]:
    """The longest cycle while a gang whose members all differ preempts on as many nodes, and small pods keep coming.

    The clock moves by the processor time of each cycle, so a slow one delays pods and lets its evictions expire.
    """
    low = [
        pod(f"low{i}", f"low{i // _VICTIMS_PER_NODE}", GROUPED, cpu=4000, gpus=2, node=f"n{i // _VICTIMS_PER_NODE}")
        for i in range(members * _VICTIMS_PER_NODE)
    ]
    groups = [group(f"low{i}", _VICTIMS_PER_NODE, "q") for i in range(members)]
    rig = Rig([*fleet(members, gpus=8), queue("q"), PriorityClass("high", 100), *groups, *low])
    gang = [
        pod(f"member{i}", "gang", GROUPED, cpu=16_000, memory=(64 << 30) + (i << 20), gpus=8) for i in range(members)
    ]
    changes, began = Changes.of([group("gang", members, "q", "high"), *gang]), rig.now
    arrived_at: dict[str, float] = {}
    bound_at: dict[str, float] = {}
    cycles_s, unbound, waited_until = [], {each.key for each in gang}, began
    while rig.now < (began + patience_s if unbound else waited_until + _AFTERMATH_S):
        while (due_at := began + len(arrived_at) * _ARRIVAL_GAP_S) <= rig.now:
            name = f"small{len(arrived_at)}"
            arrived_at[name] = due_at
            changes.puts.append(pod(name, name, cpu=10, memory=1 << 20))
        started = time.process_time()
        rig.model.apply(changes)
        plan = rig.cycle()
        cycles_s.append(time.process_time() - started)
        rig.now += cycles_s[-1]
        changes = _carried_out(rig, plan)
        bound_at |= {each.key: rig.now for each in changes.puts}
        if unbound:
            waited_until = rig.now
            unbound -= bound_at.keys()
        if not changes and (plan.due_at is None or plan.due_at > rig.now):
            rig.now = max(rig.now, due_at)
    yield {
        "longest_cycle_s": max(cycles_s),
        "target_s": 1,
        "members_bound": members - len(unbound),
        "target_members": members,
        "gang_wait_s": waited_until - began,
        "small_pods": len(arrived_at),
        "small_pods_bound": len(arrived_at.keys() & bound_at.keys()),
        "longest_small_wait_s": max(bound_at.get(name, rig.now) - at for name, at in arrived_at.items()),
    }


def _carried_out(rig: Rig, plan: Plan) -> Changes:
    """What a cluster would report, whose evicted pods stop at once."""
    changes, pods = Changes(), rig.model.all(Pod)
    for effect in plan.effects:
        if isinstance(effect, Bind):
            changes.puts.append(replace(pods[effect.target.uid], node=effect.node))
        elif isinstance(effect, Evict) and rig.now <= effect.expires_at:
            changes.drops.append((Pod, effect.target.uid))
    return changes


def many_queues(queues: int, nodes: int) -> Iterator[dict]:
    """The processor time to place one pod in each of many namespaces, each a queue, and in a tenth as many."""

    def seconds(count: int) -> float:
        pods = [replace(pod(f"p{i}", "", cpu=100), namespace=f"team{i}", app=f"team{i}/job") for i in range(count)]
        figures = Rig(fleet(nodes)).run(pods)
        if figures["placed"] < count:
            raise SystemExit(f"error: only {figures['placed']} of {count} pods were placed")
        return count / figures["per_s"]  # Its `seconds` are rounded too much for a ratio.

    seconds(queues // 10)  # The first run pays for imports, which would flatter the ratio.
    tenth_s, whole_s = seconds(queues // 10), seconds(queues)
    yield {"tenth_s": tenth_s, "whole_s": whole_s, "ratio": whole_s / tenth_s, "target_ratio": 12}


def cordon(nodes: int, waiting: int) -> Iterator[dict]:
    """The rows of history in the hour after one node of a full cluster is cordoned, and in the hour before."""
    machines = fleet(nodes, gpus=8)
    running = [pod(f"old{i}", f"old{i}", gpus=8, node=f"n{i}") for i in range(nodes)]
    rig = Rig([*machines, *running, *(pod(f"p{i}", f"p{i}", gpus=2 ** (i % 4)) for i in range(waiting))])
    _history_rows(rig, _HOUR_S)  # The first reasons are still being written.
    before = _history_rows(rig, _HOUR_S)
    rig.model.apply(Changes.of([replace(machines[0], cordoned=True)]))
    yield {"rows": _history_rows(rig, _HOUR_S), "target_under_rows": waiting, "rows_before": before}


def _history_rows(rig: Rig, seconds: float) -> int:
    rows, end = 0, rig.now + seconds
    while rig.now < end:
        plan = rig.cycle()
        rows += len(plan.history)
        rig.now = end if plan.due_at is None else min(max(plan.due_at, rig.now), end)
    return rows
