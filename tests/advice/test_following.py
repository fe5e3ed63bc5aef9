"""On random clusters, whoever follows any one piece of advice sees the whole gang start."""

import os

import pytest
from msgspec.structs import replace

from advice.following import advice, follow
from engine.world import GPU, START, World, gang, queue
from exhaustive.cases import FAMILIES, Dice
from pgsched.model.groups import Group
from pgsched.model.taints import Taint

SEEDS = range(int(os.environ.get("ADVICE_SEEDS", 5)))


def cluster(family, seed):
    """The gang may be over its queue's maximum, behind an older one, or both."""
    dice = Dice(f"{family} {seed}")
    nodes = dice.nodes()
    records = [*dice.residents(nodes, (3, 6)), *dice.gang(family)]
    closings = {}, {}, {}, {"cordoned": True}, {"taints": (Taint("infra", "NoSchedule"),)}
    nodes = [replace(each, **dice.choice(closings)) for each in nodes]
    rival = gang("rival", 2, gpus=dice.choice((4, 8)), created_at=START - 9) if dice.random() < 0.4 else []
    maximum = {GPU: dice.randint(8, 24)} if dice.random() < 0.4 else {}
    records = [replace(each, priority_class="") if isinstance(each, Group) else each for each in records]
    world = World(queue("default", maximum=maximum), *nodes, *records, *rival)
    return world.wait_for(dice.choice((1, 100)))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_piece_of_advice_starts_the_gang(family):
    followed = 0
    for seed in SEEDS:
        if (world := cluster(family, seed)).app("g").lacks_room():
            for sentence in advice(world):
                if not (sentence.startswith("None") or " more, on " in sentence):
                    follow(world := cluster(family, seed), sentence, gradually=seed % 2)
                    assert world.settle().app("g").lacks_room() is None, (seed, sentence)
                    followed += 1
    assert followed
