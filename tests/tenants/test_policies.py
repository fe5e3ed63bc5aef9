"""The engine alone, on many more mixes of extreme objects than a real cluster has time for, under each policy."""

import os
import random

import pytest

from engine.volcano.builders import conf, declared
from engine.world import node, queue
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.volcano.groups import decode_group
from pgsched.model.pods import Pod
from pgsched.sandbox import objects as k
from pgsched.store.records import as_stored
from tenants.extremes import TENANT, WITHIN_LIMITS, odd_pod, other_objects
from yunikorn.builders import Site, configured, pod, queues_yaml, record

SEEDS = range(2 * int(os.environ.get("TENANT_SEEDS", "1")))
BY_USER = "placementrules: [{name: user, create: true}, {name: tag, value: namespace, create: true}]"
POLICIES = {
    "default": configured,
    "proportion": lambda: conf(["overcommit", "drf", "predicates", "proportion", "nodeorder", "binpack"]),
    "capacity": lambda: conf(["drf", "predicates", "capacity", "nodeorder", "resourcequota", "pdb", "cdp"]),
    "yunikorn": lambda: configured(queues_yaml("{name: other}", partition=BY_USER)),
}


def random_pod(rng, name):
    parts = [make(rng) for make in rng.sample(list(WITHIN_LIMITS.values()), rng.randint(1, 3))]
    spec = rng.choice([{}, {}, {"nodeName": "open"}, {"nodeName": "missing"}])
    scheduler_name = rng.choice(["pgsched", "pgsched", "volcano", "yunikorn", "default-scheduler"])
    priority = rng.choice([0, -(2**31), 10**9])
    return odd_pod(name, *parts, schedulerName=scheduler_name, priority=priority, **spec)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("policy", POLICIES)
def test_a_bystanders_pods_and_gangs_start(policy, seed):
    rng = random.Random(f"{policy} {seed}")
    groups = [decode_group(wire.encode(each))[1] for each in other_objects(rng) if each["kind"] == "PodGroup"]
    site = Site(node("open", 64, gpus=8), node("spare", 64), queue("default"), queue("bystanders"), *groups)
    site.config = POLICIES[policy]()
    for number in range(8):
        site.add(*filter(None, (record(random_pod(rng, f"odd-{number}-{n}"), at=site.now) for n in range(5))))
        site.add(*declared(f"bystander-{number}", 2, "bystanders"))
        site.add(pod(f"bystander-{number}-yunikorn", user="bystander", queue="root.other"))
        site.add(record(k.pod(f"bystander-{number}-plain"), at=site.now))
        assert len(site.wait_for(rng.choice([1, 1000])).placements(f"bystander-{number}")) == 4
        assert all(as_stored(row) == row and len(row.key.encode()) < 2600 for row in site.rows.values())
        site.remove(
            *[key for key, its in site.model.all(Pod).items() if its.namespace == TENANT and rng.random() < 0.3]
        )
        if rng.random() < 0.3:
            site.restart()
