"""What is kept of a tenant's text goes with its pods, but for caches of a fixed size."""

import gc
import random
import sys

import numpy as np
import pytest

from engine.world import node, nodes
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.sandbox import objects as k
from tenants import extremes
from tenants.extremes import odd_pod, word
from yunikorn.builders import Site, record, task_group


def values(rng):
    return [{"key": "a", "operator": "NotIn", "values": [word(rng, 60) for _ in range(1000)]}]


LARGE = {
    "resource names": lambda rng: extremes.asking({extremes.long_key(rng): "1" for _ in range(30)}),
    "node affinity": lambda rng: extremes.node_affinity(values(rng)),
    "anti-affinity": lambda rng: {
        "affinity": {
            "podAntiAffinity": {
                extremes.REQUIRED: [{"topologyKey": k.HOST, "labelSelector": {"matchExpressions": values(rng)}}]
            }
        }
    },
    "images": lambda rng: {"containers": [k.container(cpu="10m", image=word(rng, 100_000))]},
    "users": lambda rng: extremes.user_info(word(rng, 100_000)),
    "task groups": lambda rng: extremes.gang(task_group("w", 10_000, annotations={"a": word(rng, 100_000)})),
}


def bytes_held():
    gc.collect()
    return sum(
        sys.getsizeof(each) if isinstance(each, str | bytes) else each.nbytes
        for each in {id(each): each for each in _reachable()}.values()
    )


def _reachable():
    """Strings and arrays, also those in containers that the collector does not track."""
    seen, stack = set(), gc.get_objects()
    while stack:
        for each in gc.get_referents(stack.pop()):
            if id(each) not in seen:
                seen.add(id(each))
                if isinstance(each, str | bytes | np.ndarray):
                    yield each
                elif not gc.is_tracked(each):
                    stack.append(each)


@pytest.mark.parametrize("what", LARGE)
def test_pods_that_have_gone_leave_little_behind(what):
    rng, site = random.Random(0), Site(*nodes("n", 500)).settle()
    before = bytes_held()
    for number in range(150):
        site.add(record(odd_pod(f"p{number}", LARGE[what](rng))))
        site.remove(f"p{number}")
        site.wait_for(60).history.clear()
        site.sent.clear()
    assert bytes_held() - before < 5 * 2**20


def test_only_what_a_node_offers_has_arrays():
    running = record(odd_pod("p", extremes.asking({k.GPU: "3", "a.io/unknown": "1"}), nodeName="n"))
    site = Site(node("n"), running).settle()
    arrays = site.model.nodes
    assert arrays.used.keys() == arrays.allocatable.keys() == {"cpu", "memory", "pods"}
    site.put(node("n", gpus=4))
    assert arrays.used[k.GPU][arrays.row_of["n"]] == 3
    site.drop(Node, "n")
    site.drop(Pod, "p")
    assert not (arrays.used or arrays.allocatable)
