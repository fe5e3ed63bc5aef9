"""Random trees of queues and random gangs, from fixed seeds. As under an operator, every evicted pod comes back."""

import os
import random

import pytest
from msgspec.structs import replace

from engine.volcano.builders import Cluster, conf
from engine.world import amounts, gang, group, members, node, queue
from pgsched.engine.shares.bookings import Bookings
from pgsched.model.effects import Evict
from pgsched.model.groups import Group
from pgsched.model.history import Preemption
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.resources import less, total_of

WIDER = """configurations:
- {name: preempt, arguments: {wholeGangs: true}}
- {name: enqueue, arguments: {beforeAdmission: true}}"""
NO_VOTES = "{name: gang, enablePreemptable: false, enableReclaimable: false}"
POLICIES = {
    "default": None,
    "proportion": conf(["overcommit", "drf", "proportion"]),
    "wider proportion": conf(["overcommit", "proportion"], more=WIDER),
    "capacity": conf(["overcommit", "capacity"]),
    "hdrf": conf(["{name: drf, enableHierarchy: true}"]),
    "gang actions": conf(["drf", "capacity"], actions="enqueue, allocate, gangpreempt, gangreclaim"),
    "no votes": conf(["drf", "proportion"], first=["priority", NO_VOTES, "conformance"]),
    "no shares or priorities": conf(["gang"], first=["conformance"]),
}
SEEDS = range(int(os.environ.get("PGSCHED_TEST_SEEDS", "6")))
PARENTS = {"east": "", "west": "", "a": "east", "b": "east", "c": "west", "d": ""}


def random_queue(rng, name):
    def some(chance, cpus):
        return amounts(rng.randint(1, cpus), gpus=rng.choice([0, 0, 2])) if rng.random() < chance else {}

    path = ("root", PARENTS[name] or "alone", name)
    return queue(
        name, PARENTS[name], weight=rng.randint(1, 3), priority=int(rng.random() < 0.1), reclaimable=rng.random() < 0.9,
        maximum=some(0.3, 20), deserved=some(0.6, 12), guaranteed=some(0.3, 12),
        hierarchy=tuple((level, len(level) % 3 + 1) for level in path),
    )  # fmt: skip


class Operated(Cluster):
    """Checks every plan, and replaces every evicted pod."""

    def __init__(self, rng, config):
        self.queues = {name: random_queue(rng, name) for name in PARENTS}
        cluster = [node(f"n{i}", rng.randint(4, 8), gpus=rng.choice([0, 2])) for i in range(4)]
        classes = [PriorityClass(f"c{value}", value) for value in range(2)]
        super().__init__(*cluster, *classes, *self.queues.values(), config=config)
        self.graceful = rng.random() < 0.5
        self.handlers[Evict] = self._evict

    def _evict(self, effect):
        if found := self.get(Pod, effect.target.uid):
            name = f"{found.name.partition('.')[0]}.{self.cycles}"
            self.put(
                replace(found, key=name, name=name, node="", phase="Pending", started_at=None, created_at=self.now)
            )
            self._terminate(effect)

    def cycle(self):
        plan = super().cycle()
        self.checked_victims(plan)
        return plan

    def deliver(self):
        super().deliver()
        bound = [each for each in self.model.all(Pod).values() if each.node and not each.ended]
        for name, found in self.queues.items():
            leaves = [leaf for leaf, parent in PARENTS.items() if name in (leaf, parent)]
            used = total_of(each.requests for each in bound if self.get(Group, each.app).queue in leaves)
            assert not less(used, used | found.spec.maximum), f"{name} is above its maximum"

    def come_to_rest(self):
        """Returns the evictions on the way."""
        start = len(self.history)
        for _ in range(12):
            before = len(self.effects(Evict))
            self.wait_for(16).reap()
            if len(self.settle().effects(Evict)) == before and not self.model.held:
                return [entry for entry in self.history[start:] if type(entry) is Preemption]
        raise AssertionError("evictions never end")


def change(world, rng, step):
    groups = sorted(world.model.all(Group))
    if groups and rng.random() < 0.25:
        key = rng.choice(groups)
        world.remove(*[each.key for each in world.model.all(Pod).values() if each.app == key])
        world.drop(Group, key)
        return
    size, cpu, gpus = rng.randint(1, 8), rng.randint(1, 3), int(rng.random() < 0.25)
    least = rng.choice([1, 1, rng.randint(1, size)])
    declared = group(
        f"g{step}", least, rng.choice("abcd"), priority_class=rng.choice(["c0", "c0", "c1"]), created_at=world.now,
        min_resources=amounts(cpu * least, gpus=gpus * least) if rng.random() < 0.6 else {},
    )  # fmt: skip
    world.put(declared, *members(f"g{step}", size, cpu, gpus=gpus, created_at=world.now))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("policy", POLICIES)
def test_gangs_maximums_and_shares_hold_and_no_two_queues_evict_each_other_in_turn(policy, seed):
    rng = random.Random(seed)
    world = Operated(rng, POLICIES[policy])
    for step in range(14):
        change(world, rng, step)
        reclaims = [each for each in world.come_to_rest() if each.rule == "reclaim"]
        gains = {(each.preemptor_queue, each.victim_queue) for each in reclaims}
        if "no shares" not in policy:  # There each queue may take the other's surplus.
            assert not any((loser, gainer) in gains for gainer, loser in gains), "two queues evict each other"

        kept = world.model.index(Bookings).at(world.now)
        kept = kept.booked.total(world.model.root), kept.unfilled.total(world.model.root), dict(kept.stuck)
        if step % 4 == 3:
            world.restart()
            fresh = world.model.index(Bookings).at(world.now)
            assert (fresh.booked.total(world.model.root), fresh.unfilled.total(world.model.root), fresh.stuck) == kept
            assert not world.cycle().placed, "a wake-up was lost"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("policy", ["default", "gang actions"])
def test_evictions_end_where_each_queue_has_borrowed_a_different_resource(policy, seed):
    rng = random.Random(seed)
    world = Operated(rng, POLICIES[policy])
    for name, found in world.queues.items():
        deserved = rng.choice([amounts(2, gpus=8), amounts(16, gpus=1)]) if name in "abcd" else {}
        world.queues[name] = queue(name, found.parent, deserved=deserved)
    world.put(*world.queues.values(), *(node(f"n{i}", 6, gpus=3) for i in range(4)))
    for step in range(8):
        size, fields = rng.randint(1, 3), {"gpus": rng.randint(1, 3), "created_at": world.now}
        world.put(*gang(f"g{step}", size, rng.randint(1, 5), queue=rng.choice("abcd"), **fields))
        world.come_to_rest()
