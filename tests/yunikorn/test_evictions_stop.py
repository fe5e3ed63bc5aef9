"""Random trees of guarantees, from fixed seeds. Every evicted pod is made again, and evictions must still stop."""

import itertools
import json
import os
import random

import pytest
from msgspec.structs import replace

from engine.world import nodes
from pgsched.model.effects import Evict
from pgsched.model.pods import Pod
from yunikorn.builders import Site, pods

SEEDS = range(int(os.environ.get("PGSCHED_TEST_SEEDS", "40")))
TREE = {"east": {"a": {}, "b": {}, "deep": {"c": {}, "d": {}}}, "west": {"e": {}, "f": {}}, "g": {}}


def random_queues(rng, tree, most):
    """Children are guaranteed no more than their parent, as queues.yaml demands."""
    left, queues = dict(most), []
    for name, children in tree.items():
        named = rng.choice([(), (), ("vcore",), ("vcore",), ("memory",), ("vcore", "memory")])
        own = {resource: rng.randint(1, left[resource]) for resource in named if left[resource]}
        below = {resource: own.get(resource, left[resource] // 2 if children else 0) for resource in left}
        left = {resource: left[resource] - below[resource] for resource in left}
        guaranteed = {resource: f"{n}Gi" if resource == "memory" else n for resource, n in own.items()}
        properties = {"preemption.delay": "1s", "priority.offset": str(rng.choice([0, 0, 0, 1]))}
        queues.append(
            {
                "name": name,
                "resources": {"guaranteed": guaranteed},
                "properties": properties,
                "queues": random_queues(rng, children, below),
            }
        )
    return queues


def leaves(tree, above="root"):
    for name, children in tree.items():
        yield from leaves(children, f"{above}.{name}") if children else [f"{above}.{name}"]


class Controlled(Site):
    def __init__(self, rng):
        queues = json.dumps(random_queues(rng, TREE, {"vcore": 24, "memory": 24}))[1:-1]
        super().__init__(*nodes("n", rng.randint(1, 3), cpu=6, memory=rng.choice([6, 12])), queues=queues)
        self.handlers[Evict] = self._evict
        self._numbers = itertools.count()

    def _evict(self, effect):
        if found := self.get(Pod, effect.target.uid):
            name = f"{found.name.partition('.')[0]}.{next(self._numbers)}"
            self.put(replace(found, key=name, name=name, node="", phase="Pending", created_at=self.now))
            self._terminate(effect)


@pytest.mark.parametrize("seed", SEEDS)
def test_evictions_stop(seed):
    rng = random.Random(seed)
    site = Controlled(rng)
    for step in range(6):
        memory = f"{rng.randint(1, 3)}Gi"
        queue = rng.choice(list(leaves(TREE)))
        site.add(*pods(f"app{step}-", rng.randint(2, 7), rng.randint(1, 3), memory=memory, queue=queue, at=site.now))
        settled = len(site.wait_for(90).effects(Evict))
        assert len(site.wait_for(60).effects(Evict)) == settled, "evictions never end"
