"""The engine alone, without a database or an API server.

Times are processor seconds, from the rows' arrival until the engine has nothing left to do. `first_s` of them pass
before the first plan with a binding, and `rows` counts what the plans would have the database write.
`bare_per_s` is a peer that does nothing but pick the emptiest node with NumPy.
"""

import gc
import random
import resource
import statistics
import time
from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from pgsched.engine.cycle import Engine
from pgsched.integrations.plugins import registry
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config, Rules
from pgsched.model.constraints import Constraints, PodTerm, Requirement, Spread
from pgsched.model.decisions import Stamp
from pgsched.model.groups import Group, QueueObject
from pgsched.model.levels import Hierarchy
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.plan import Plan
from pgsched.model.pods import Member, Pod
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Changes, Record
from pgsched.model.workload import SubgroupPolicy, Topology
from pgsched.service import garbage

CONFIG = Config(ACTIVE, rules={"plain": Rules(), "volcano": Rules(placement="object")})
PLAIN, GROUPED = Member("plain"), Member("volcano", needs_group=True)
HOST, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
Figures = dict[str, float]


def fleet(count: int, cores: int = 32, gpus: int = 0) -> list[Node]:
    room = {"cpu": cores * 1000, "memory": 256 << 30, "pods": 110} | ({GPU: gpus} if gpus else {})
    return [Node(f"n{i}", dict(room), labels={HOST: f"n{i}", ZONE: f"z{i % 10}"}) for i in range(count)]


def pod(
    name: str, app: str, member: Member = PLAIN, cpu: int = 1000, memory: int = 1 << 30, gpus: int = 0, node: str = ""
) -> Pod:
    requests = {"cpu": cpu, "memory": memory, "pods": 1} | ({GPU: gpus} if gpus else {})
    return Pod(name, "default", name, 0, requests, app=f"default/{app}", member=member, node=node)


def group(name: str, min_member: int, queue: str, priority_class: str = "") -> Group:
    return Group(
        f"default/{name}", name, "default", name, 0, "volcano", queue, min_member, priority_class=priority_class
    )


def queue(name: str) -> QueueObject:
    return QueueObject(name, name, QueueSpec("", object_name=name))


class Rig:
    def __init__(self, records: Iterable[Record]) -> None:
        gc.collect()
        garbage.collect_seldom()
        self.model = Model()
        self.engine = Engine(self.model, registry())
        self.now = 1.0
        self.run(records)

    def cycle(self) -> Plan:
        plan = self.engine.cycle(self.now, Stamp(1, 1), CONFIG)
        if plan.failures:
            raise plan.failures[0][1]
        return plan

    def run(self, records: Iterable[Record]) -> Figures:
        changes, placed, evicted, rows, first_s = Changes.of(records), 0, 0, 0, 0.0
        gc.collect()
        started = time.process_time()
        self.model.apply(changes)
        while True:
            plan, seconds = self.cycle(), time.process_time() - started
            first_s = first_s if placed else seconds
            placed, evicted = placed + plan.placed, evicted + plan.evicted
            rows += len(plan.changes.puts) + len(plan.history) + len(plan.effects)
            if plan.due_at is None or plan.due_at > self.now:
                times = {"seconds": round(seconds, 2), "first_s": round(first_s, 2), "per_s": round(placed / seconds)}
                return {"placed": placed, "evicted": evicted, "rows": rows} | times

    def run_and_bind(self, pods: list[Pod]) -> Figures:
        """`bound_s` more go to seeing the pods bound."""
        figures, tasks = self.run(pods), self.model.tasks
        bound = [
            replace(each, node=found.node, requests=dict(each.requests))
            for each in pods
            if (found := tasks[each.key].allocation)
        ]
        after = self.run(bound)
        return figures | {"bound_s": after["seconds"], "rows": figures["rows"] + after["rows"]}


def bare(nodes: int, pods: int = 5000) -> Figures:
    free = np.full((2, nodes), 1e6)
    started = time.process_time()
    for _ in range(pods):
        free[:, np.where((free >= 1).all(axis=0), free.sum(axis=0), -1).argmax()] -= 1
    return {"bare_per_s": round(pods / (time.process_time() - started))}


def placements() -> Figures:
    """50,000 equal pods, in jobs of 50, on 5,000 nodes."""
    return Rig(fleet(5000)).run([pod(f"p{i}", f"job{i // 50}") for i in range(50_000)]) | bare(5000)


def singles() -> Figures:
    """The same pods, each an app of its own."""
    return Rig(fleet(5000)).run([pod(f"p{i}", f"p{i}") for i in range(50_000)]) | bare(5000)


def backlog() -> Figures:
    """10,000 pods, each an app of its own, on 2,000 nodes, until they are seen bound."""
    return Rig(fleet(2000)).run_and_bind([pod(f"p{i}", f"p{i}") for i in range(10_000)]) | bare(2000)


def constrained() -> Figures:
    """3,000 such pods on 1,000 nodes, in sets of 50 that keep to different hosts and spread over 10 zones."""

    def member(i: int) -> Pod:
        its = (Requirement("job", "In", (f"j{i // 50}",)),)
        needs = Constraints(apart=(PodTerm(HOST, its, ("default",)),), spreads=(Spread(ZONE, its, "default"),))
        return replace(pod(f"p{i}", f"p{i}"), labels={"job": f"j{i // 50}"}, constraints=needs)

    return Rig(fleet(1000)).run_and_bind([member(i) for i in range(3000)]) | bare(1000)


def _shapes(gpus: int) -> Figures:
    pods = [pod(f"p{i}", f"job{i // 50}", memory=(1 << 30) + i, gpus=gpus) for i in range(10_000)]
    return Rig(fleet(5000, gpus=8 * gpus)).run(pods) | bare(5000)


def shapes() -> Figures:
    """10,000 pods, each with requests of its own, on 5,000 nodes."""
    return _shapes(0)


def gpu_shapes() -> Figures:
    """The same, with a GPU for each pod and 8 on each node."""
    return _shapes(1)


def gangs() -> Figures:
    """200 gangs of 50 across 100 queues on 2,000 nodes."""
    rig = Rig([*fleet(2000), *(queue(f"q{i}") for i in range(100))])
    groups = [group(f"g{i}", 50, f"q{i % 100}") for i in range(200)]
    return rig.run([*groups, *(pod(f"p{i}", f"g{i // 50}", GROUPED) for i in range(10_000))]) | bare(2000)


def _victims(min_member: int) -> Figures:
    low = [pod(f"p{i}", f"g{i // 50}", GROUPED, node=f"n{i % 2000}") for i in range(20_000)]
    groups = [group(f"g{i}", min_member, "q") for i in range(400)]
    rig = Rig([*fleet(2000, cores=10), queue("q"), PriorityClass("high", 100), *groups, *low])
    return rig.run([group("new", 64, "q", "high"), *(pod(f"new{i}", "new", GROUPED, cpu=2000) for i in range(64))])


def victims() -> Figures:
    """Victims for a gang of 64 among 20,000 running pods, half of which are their gangs' surplus."""
    return _victims(25)


def whole_victims() -> Figures:
    """The same, where no gang has a surplus."""
    return _victims(50)


def network() -> Figures:
    """A gang of 1,024 pods of 8 GPUs, in 64 subgroups, on 5,000 nodes in three levels, 70% of which are taken.

    Each subgroup requires a rack, and the gang prefers a block. `racks`, `blocks` and `zones` count what it spans.
    """
    dice, levels = random.Random(1), ("zone", "block", "rack")
    places = {
        f"n{i}": dict(zip(levels, (f"z{i // 1000}", f"b{i // 200}", f"r{i // 40}"), strict=True)) for i in range(5000)
    }
    nodes = [replace(each, labels=each.labels | places[each.key]) for each in fleet(5000, gpus=8)]
    # Most racks are nearly full or nearly empty, as jobs that keep to racks leave them.
    fullness = [dice.betavariate(0.35, 0.15) for _ in range(125)]
    taken = sorted(range(5000), key=lambda i: dice.random() - fullness[i // 40])[:3500]
    running = [pod(f"old{i}", f"old{i}", gpus=8, node=f"n{i}") for i in taken]
    rig = Rig([*nodes, queue("q"), Hierarchy("network", levels), *running])
    policy = SubgroupPolicy("part", keys=("part",), size=16, min_subgroups=64, topology=Topology("rack", True))
    declared = replace(group("g", 1024, "q"), topology=Topology("block", False), subgroup_policies=(policy,))
    members = [
        replace(pod(f"p{i}", "g", replace(GROUPED, rank=i), gpus=8), labels={"part": str(i // 16)}) for i in range(1024)
    ]
    figures = rig.run([declared, *members])
    hosts = [places[found.node] for each in members if (found := rig.model.tasks[each.key].allocation)]
    if len(hosts) < 1024 or any(hosts[i]["rack"] != hosts[i - i % 16]["rack"] for i in range(1024)):
        raise SystemExit("error: the gang did not start with each subgroup in one rack")
    return figures | {f"{level}s": len({each[level] for each in hosts}) for level in levels}


def _running() -> list[Record]:
    return [*fleet(2000), *(pod(f"old{i}", f"old{i}", node=f"n{i % 2000}") for i in range(10_000))]


def _trickle(waiting: int) -> Figures:
    rig = Rig([*_running(), *(pod(f"big{i}", f"big{i}", cpu=64_000) for i in range(waiting))])
    spent_ms = []
    for i in range(4000):
        rig.now += 0.05
        started = time.process_time()
        rig.model.apply(Changes.of([pod(f"p{i}", f"p{i}", cpu=100)]))
        rig.cycle()
        spent_ms.append(1000 * (time.process_time() - started))
    started, end = time.process_time(), rig.now + 600
    while (due_at := rig.cycle().due_at) is not None and due_at < end:
        rig.now = due_at
    idle_s, cuts = time.process_time() - started, statistics.quantiles(spent_ms, n=100)
    figures = {
        "p50_ms": cuts[49],
        "p99_ms": cuts[98],
        "most_ms": max(spent_ms),
        "idle_s": idle_s,
    }
    return {name: round(figure, 2) for name, figure in figures.items()}


def trickle() -> Figures:
    """The cycles of 20 new pods a second beside 10,000 that run on 2,000 nodes, and then of ten idle minutes."""
    return _trickle(0)


def crowded_trickle() -> Figures:
    """The same, while 20,000 pods wait that cannot fit."""
    return _trickle(20_000)


def takeover() -> Figures:
    """A new leader's first cycles, with 10,000 pods running on 2,000 nodes."""
    rig = Rig(_running())
    rig.engine = Engine(rig.model, registry())
    return {"seconds": rig.run([])["seconds"]}


def _scaled(nodes: int) -> Figures:
    figures = Rig(fleet(nodes)).run([pod(f"p{i}", f"job{i // 50}") for i in range(30 * nodes)])
    return figures | {"peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


def small() -> Figures:
    """15,000 pods on 500 nodes. Run it alone for its memory."""
    return _scaled(500)


def large() -> Figures:
    """150,000 pods on 5,000 nodes. Run it alone for its memory."""
    return _scaled(5000)


WORKLOADS: dict[str, Callable[[], Figures]] = {
    each.__name__: each
    for each in (
        small, placements, singles, backlog, constrained, shapes, gpu_shapes, gangs, victims, whole_victims, network,
        trickle, crowded_trickle, takeover, large,
    )
}  # fmt: skip
