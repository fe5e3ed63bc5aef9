"""The shortcuts taken for speed change no placement."""

import random

import pytest

from engine.world import World, config, gang, node, pods, queue
from pgsched.engine.framework.fit import Fit
from pgsched.engine.framework.hook_filter import HookFilter
from pgsched.engine.framework.pending_tasks import PendingTasks
from pgsched.model.config import DEFAULT_TIERS, PluginConfig
from pgsched.model.constraints import Constraints, PodTerm, Requirement, Spread
from pgsched.model.decisions import Allocation

HOST, ZONE = "kubernetes.io/hostname", "zone"
BINPACK = (*DEFAULT_TIERS, (PluginConfig("binpack", {"binpack.weight": 5}),))


def job(rng, name, gpus):
    namespace, selector = rng.choice("ab"), (Requirement("team", "In", (rng.choice("xy"),)),)
    term = PodTerm(HOST, selector, (namespace,))
    ruled = [
        Constraints(apart=(term,)), Constraints(near=(term,)), Constraints(preferred_pods=((5, term),)),
        Constraints(spreads=(Spread(ZONE, selector, namespace, hard=rng.random() < 0.7),)),
    ]  # fmt: skip
    fields = {"namespace": namespace, "labels": {"team": rng.choice("xyz")}, "memory": rng.choice([1, 1, 3])}
    fields |= {"constraints": rng.choice([Constraints()] * 6 + ruled), "gpus": rng.randint(0, gpus)}
    size, cpu = rng.choice([1, 8, 40]), rng.choice([1, 1, 2])
    if rng.random() < 0.2:
        return gang(name, size, cpu, min_member=rng.randint(1, size), **fields)
    return pods(f"{name}-", size, cpu, app=rng.choice([None, name]), **fields)


def allocations(seed):
    rng, gpus = random.Random(seed), seed % 2
    fleet = [
        node(f"n{i}", rng.choice([8, 16]), gpus=gpus * rng.choice([0, 4]), labels={ZONE: f"z{i % 3}"})
        for i in range(rng.choice([12, 60]))
    ]
    world, found = World(*fleet, queue("default"), config=config(tiers=BINPACK) if seed % 3 == 0 else None), {}
    for wave in "ab":
        world.put(*(record for i in range(6) for record in job(rng, f"{wave}{i}", gpus)))
        placed = sorted(world.settle().placements())
        found |= world.model.all(Allocation)
        world.remove(*rng.sample(placed, len(placed) // 4))
    return found


@pytest.mark.parametrize("seed", range(8))
def test_placements_equal_those_of_an_engine_that_keeps_nothing_and_asks_everyone(seed, monkeypatch):
    def choose_afresh(fit, task, *more):
        fit.forget()
        fit.nodes._cache.clear()
        return choose(fit, task, *more)

    fast, choose = allocations(seed), Fit.choose
    monkeypatch.setattr(Fit, "choose", choose_afresh)
    monkeypatch.setattr(HookFilter, "turn_to", lambda *_: None)
    monkeypatch.setattr(PendingTasks, "first_of_peers", lambda *_: None)
    assert len(fast) > 30
    assert fast == allocations(seed)
