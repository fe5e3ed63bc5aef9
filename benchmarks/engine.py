"""The engine alone, without a database or an API server. Prints a JSON line for each workload.

Times are processor seconds. `bare_per_s` is a peer that does nothing but pick the emptiest node with NumPy.
"""

import argparse
import gc
import json
import resource
import time
from collections.abc import Callable, Iterable

import numpy as np

from pgsched.engine.cycle import Engine
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config, Rules
from pgsched.model.decisions import Stamp
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Member, Pod
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Changes, Record

CONFIG = Config(ACTIVE, rules={"plain": Rules(), "volcano": Rules(placement="object")})
PLAIN, GROUPED = Member("plain"), Member("volcano", needs_group=True)
Figures = dict[str, float]


def fleet(count: int, cores: int = 32) -> list[Record]:
    return [
        Node(
            f"n{i}", {"cpu": cores * 1000, "memory": 256 << 30, "pods": 110}, labels={"kubernetes.io/hostname": f"n{i}"}
        )
        for i in range(count)
    ]


def pod(name: str, app: str, member: Member = PLAIN, cpu: int = 1000, memory: int = 1 << 30, node: str = "") -> Pod:
    requests = {"cpu": cpu, "memory": memory, "pods": 1}
    return Pod(name, "default", name, 0, requests, app=f"default/{app}", member=member, node=node)


def group(name: str, min_member: int, queue: str, priority_class: str = "") -> Group:
    return Group(
        f"default/{name}", name, "default", name, 0, "volcano", queue, min_member, priority_class=priority_class
    )


def queue(name: str) -> QueueObject:
    return QueueObject(name, name, QueueSpec("", object_name=name))


class Rig:
    def __init__(self, records: Iterable[Record]) -> None:
        self.model = Model()
        self.engine = Engine(self.model)
        self.run(records)

    def run(self, records: Iterable[Record]) -> Figures:
        """From rows arriving until the engine has nothing left to do, with the collector set as the service sets it."""
        changes, placed, evicted = Changes.of(records), 0, 0
        gc.collect()
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        started = time.process_time()
        self.model.apply(changes)
        while True:
            plan = self.engine.cycle(1, Stamp(1, 1), CONFIG)
            if plan.failures:
                raise plan.failures[0][1]
            placed, evicted = placed + plan.placed, evicted + plan.evicted
            if plan.due_at is None or plan.due_at > 1:
                seconds = time.process_time() - started
                return {
                    "placed": placed,
                    "evicted": evicted,
                    "seconds": round(seconds, 2),
                    "per_s": round(placed / seconds),
                }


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


def shapes() -> Figures:
    """10,000 pods, each with requests of its own, on 5,000 nodes."""
    return Rig(fleet(5000)).run([pod(f"p{i}", f"job{i // 50}", memory=(1 << 30) + i) for i in range(10_000)]) | bare(
        5000
    )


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
    each.__name__: each for each in (small, placements, singles, shapes, gangs, victims, whole_victims, large)
}

if __name__ == "__main__":
    listing = "\n".join(f"  {name}: {each.__doc__}" for name, each in WORKLOADS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=[*WORKLOADS, []], metavar="WORKLOAD")
    for name in parser.parse_args().workloads or WORKLOADS:
        print(json.dumps({"workload": name, **WORKLOADS[name]()}), flush=True)
