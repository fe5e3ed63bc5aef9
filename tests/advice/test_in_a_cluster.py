"""With real controllers: ask the command, do as it says, and see the pods start."""

import re

from pgsched.sandbox import objects as k
from support import eventually


def test_following_the_commands_advice_starts_a_deployment_and_a_gang(cluster, controllers, scheduler, pgsched, sql):
    budget = k.manifest("policy/v1", "PodDisruptionBudget", "keep-db", "default")
    budget["spec"] = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}
    cluster.create(
        k.node("n0", 4), k.priority_class("high", 100), budget, k.deployment(k.pod("db", 1, labels={"app": "db"}), 4)
    )
    scheduler()
    eventually(lambda: len(cluster.placements("db")), equals=4)
    cluster.create(k.deployment(k.pod("web", 1, priorityClassName="high"), 1))
    cluster.create(k.queue("team", capability={"cpu": "4"}), k.pod_group("train", 3, "team"))
    cluster.create(k.job(k.pod("train", 4, group="train"), 3))
    eventually(lambda: sql("SELECT count(*) FROM audit.waits WHERE ended_at IS NULL AND pod_uid <> ''"), equals=[(4,)])

    assert "The PodDisruptionBudget default/keep-db allows no disruption now" in pgsched("why", "default/web").stdout

    answer = pgsched("why", "default/train").stdout
    assert "The limit on cpu is set by the capability of the Queue team" in answer
    cpus, nodes = re.search(
        r"Raise the capability of the Queue team to (\d+) cpu, and add (\d+) nodes", answer
    ).groups()
    assert (cpus, nodes) == ("12", "4"), "the Deployment takes a part of the first node that comes"
    cluster.patch("Queue", "team", {"spec": {"capability": {"cpu": cpus}}})
    cluster.create(*(k.node(f"new{i}", 4) for i in range(int(nodes))))
    eventually(lambda: len(cluster.placements("train")), equals=3)
