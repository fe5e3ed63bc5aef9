"""Whatever one tenant makes, another's pods keep binding, under one leader."""

import itertools
import os
import random

import pytest

from pgsched.sandbox import objects as k
from pgsched.sandbox.client import ignoring
from support import eventually
from tenants.extremes import PAST_A_LIMIT, TENANT, WITHIN_LIMITS, odd_pod, other_objects

SEEDS = range(int(os.environ.get("TENANT_SEEDS", "1")))
ROUNDS = 3


def odd_pods(rng):
    """Each extreme once alone, and once with others. Some are another scheduler's, and some name their node."""
    makers = [*(make for _, make in PAST_A_LIMIT.values()), *WITHIN_LIMITS.values()]
    pods = [odd_pod(f"alone-{n}", make(rng)) for n, make in enumerate(makers)]
    for n, make in enumerate(makers):
        parts = [each(rng) for each in (make, *rng.sample(list(WITHIN_LIMITS.values()), 2))]
        spec = rng.choice([{}, {"nodeName": "open"}])
        name = rng.choice(["pgsched", "pgsched", "default-scheduler"])
        pods.append(odd_pod(f"mixed-{n}", *parts, schedulerName=name, **spec))
    rng.shuffle(pods)
    return pods


@pytest.mark.parametrize("seed", SEEDS)
def test_extreme_objects_cost_only_their_tenant(seed, cluster, scheduler, sql, pgsched):
    rng, numbers = random.Random(seed), itertools.count()

    def bystander_binds():
        name = f"bystander-{next(numbers)}"
        cluster.create(k.pod(name, "10m", nodeSelector={k.HOST: "spare"}))
        eventually(lambda: cluster.get("Pod", name)["spec"].get("nodeName"), "the bystander is bound")

    def unexplained():
        return sql("""SELECT p.body ->> 'name' AS name FROM sched.pods p LEFT JOIN sched.tasks t USING (key)
                      WHERE p.body ? 'member' AND NOT p.body ?| '{node,phase}' AND t.body -> 'wait' IS NULL""")

    cluster.create(k.node("open", 64, gpus=8, pods=500), k.node("spare", 64, pods=500), k.namespace(TENANT))
    cluster.create(*other_objects(rng))
    leader = scheduler().wait_ready()
    pods = odd_pods(rng)
    for number in range(ROUNDS):
        cluster.create(*pods[number::ROUNDS])
        bystander_binds()
        eventually(unexplained, "each pod is bound or says why not", equals=[])
    assert all(leader.http_get(path).status == 200 for path in ("/metrics", "/", "/queues", "/nodes"))
    assert "the limit is 512" in " ".join(pgsched("why", f"{TENANT}/alone-0").stdout.split())

    assert leader.stop() == 0
    successor = scheduler().wait_ready()
    bystander_binds()
    pgsched("check", f"--kubeconfig={cluster.kubeconfig}")
    for (name,) in sql("SELECT body ->> 'name' FROM sched.pods WHERE body ->> 'namespace' = %s", [TENANT]):
        with ignoring(404):
            cluster.delete("Pod", name, TENANT)
    bystander_binds()
    assert sql("SELECT count(*) FROM audit.leaders") == [(2,)]
    assert sql("TABLE audit.repairs") == [], "PostgreSQL had nothing to refuse"
    assert [
        line for each in (leader, successor) for line in each.log.splitlines() if '"level": "info"' not in line
    ] == []
