from collections import Counter

import pytest

from engine.world import GIB, GPU, World, config, node, nodes, pod, pods
from pgsched.engine.placement.scores.images import Images
from pgsched.model.config import PluginConfig
from pgsched.model.nodes import Node
from pgsched.model.taints import Taint, Toleration
from placement.rules import HOST, ZONE, having, resident, ruled, spread, term, zoned

WEB = {"app": "web"}
SOFT = (Taint("k", "PreferNoSchedule"),)
BUSY_B = [node("a"), node("b", labels={"disk": "ssd"}), resident("r", "b", {"app": "db"}, cpu=2)]


def only(name, **arguments):
    return config(tiers=((PluginConfig(name, {key.replace("_", "."): value for key, value in arguments.items()}),),))


@pytest.mark.parametrize(
    ("records", "chosen"),
    [
        pytest.param([node("a"), node("b"), resident("r", "a"), pod("p")], "b", id="least allocated"),
        pytest.param(
            [node("a", 8, 8), node("b", 8, 8), pod("r", 2, foreign=True, node="a"),
             pod("s", 0, 2, foreign=True, node="b"), pod("p", 2)],
            "b", id="balance",
        ),
        pytest.param([*BUSY_B, ruled("p", preferred_nodes=((1, having(disk="ssd")),))], "b", id="preferred node"),
        pytest.param(
            [*BUSY_B, node("c", 0.5, labels={"disk": "nvme"}),
             ruled("p", preferred_nodes=((100, having(disk="nvme")), (1, having(disk="ssd"))))],
            "b", id="the second choice, when the first is full",
        ),
        pytest.param([*BUSY_B, node("a", taints=SOFT), pod("p")], "b", id="PreferNoSchedule"),
        pytest.param([*BUSY_B, node("a", taints=SOFT), ruled("p", tolerations=(Toleration(),))], "a", id="tolerated"),
        pytest.param([*BUSY_B, ruled("p", preferred_pods=((1, term(app="db")),))], "b", id="preferred pod"),
        pytest.param(
            [*BUSY_B, resident("w", "a", WEB, 0), ruled("p", preferred_pods=((-1, term(**WEB)),))],
            "b", id="disliked pod",
        ),
        pytest.param(
            [*BUSY_B, resident("w", "a", cpu=0, preferred_pods=((-1, term(**WEB)),)), ruled("p", WEB)],
            "b", id="disliked by a pod",
        ),
        pytest.param([*BUSY_B, resident("w", "b", cpu=0, near=(term(**WEB),)), ruled("p", WEB)], "b", id="wanted"),
        pytest.param(
            [*BUSY_B, resident("w", "a", WEB, 0), ruled("p", WEB, spreads=(spread(HOST, WEB, hard=False),))],
            "b", id="soft spread",
        ),
        pytest.param(
            [node("a"), node("b", images={"big:1": GIB}), ruled("p", images=("big:1",))], "b", id="image present"
        ),
        pytest.param(
            [node("a"), node("b", images={"tiny:1": 2**20}), ruled("p", images=("tiny:1",))], "a", id="image too small"
        ),
    ],
)  # fmt: skip
def test_the_default_scores_choose(records, chosen):
    assert World(*records).settle().placements("p") == {"p": chosen}


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        (only("nodeorder"), "idle"),
        (only("nodeorder", leastrequested_weight=0, mostrequested_weight=2, balancedresource_weight=0), "much-cpu"),
        (only("binpack"), "much-cpu"),
        (only("binpack", binpack_memory=5), "much-memory"),
        (only("binpack", binpack_resources=f"x/y, {GPU}", **{f"binpack.resources.{GPU}": 9}), "much-gpu"),
    ],
)
def test_weights(settings, chosen):
    loads = {"idle": (0, 0, 0), "much-cpu": (6, 0, 0), "much-memory": (0, 4, 0), "much-gpu": (1, 0, 4)}
    world = World(*[node(name, 8, 8, 8) for name in loads], pod("p", 1, 1, 1), config=settings)
    world.put(*[pod(f"on-{name}", *load, foreign=True, node=name) for name, load in loads.items()])
    assert world.settle().placements("p") == {"p": chosen}


def test_pods_without_requests_are_spread():
    placed = World(*nodes("n", 4), *pods("p", 200, cpu=0)).settle().placements()
    assert set(Counter(placed.values()).values()) == {50}


def test_soft_spread_evens_out_zones_but_gives_way():
    world = World(*zoned(), *[node(f"a{i}", labels={ZONE: "a"}) for i in range(2, 6)])
    for first, expected in ((0, {"a": 4, "b": 4}), (8, {"a": 20, "b": 8})):
        world.put(
            *[
                ruled(f"p{first + i}", WEB, spreads=(spread(ZONE, WEB, hard=False),))
                for i in range(sum(expected.values()) - first)
            ]
        )
        assert Counter(name[0] for name in world.settle().placements().values()) == expected


def test_an_image_counts_by_its_spread_as_nodes_come_and_go():
    image = {"model:1": 1000 * 2**20}
    world = World(node("a", images=image), node("b")).settle()
    index = world.model.index(Images)

    def score():
        return index.locality(("model:1",))[world.model.nodes.row_of["a"]]

    assert score() == pytest.approx(100 * (500 - 23) / 977)
    world.put(node("b", images=image))
    assert score() == 100
    world.put(node("c"), node("d"))
    world.drop(Node, "b")
    assert score() == pytest.approx(100 * (1000 / 3 - 23) / 977)
    world.put(node("a"))
    assert not index.holders
