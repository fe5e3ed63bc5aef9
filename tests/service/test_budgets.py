"""A budget from its setting to its raising, as the commands and pages show it."""

import json
from functools import partial

import pytest

from explain.commands import run_command
from pgsched.sandbox import objects as k
from support import eventually

SETTINGS = "queues: {team: {namespaces: [default]%s}}"
BUDGET = ", budget: {per: month, resources: {cpu: %s}}"


def test_a_budget_counts_earlier_use_and_agrees_with_usage(cluster, scheduler, sql, database_url):
    ask = partial(run_command, url=database_url)

    def configure(budget):
        cluster.patch("ConfigMap", "pgsched-config", {"data": {"pgsched.yaml": SETTINGS % budget}}, k.HOME_NAMESPACE)

    def used():
        return sum(row["resource_seconds"]["cpu"] for row in json.loads(ask("usage", "-o", "json")))

    def budget_used():
        return json.loads(ask("queues", "team", "-o", "json"))[0]["budget_used"].get("cpu")

    cluster.create(k.node("n", 64), k.config_map("pgsched-config", {"pgsched.yaml": SETTINGS % ""}))
    cluster.create(k.pod("gone", 20), k.pod("ending", 20), k.pod("staying", 1))
    leader = scheduler().wait_ready()
    eventually(lambda: used() > 20)
    cluster.delete("Pod", "gone", grace_s=0)
    eventually(lambda: sql("SELECT count(released_at) FROM audit.placements"), equals=[(1,)])
    configure(BUDGET % "20s")
    eventually(budget_used)
    [(spent_by,)] = sql("SELECT now()")
    cluster.delete("Pod", "ending", grace_s=0)
    cluster.create(k.pod("late", 1))
    eventually(lambda: sql("SELECT reason FROM audit.waits WHERE pod = 'late'"), equals=[("budget_spent",)])
    eventually(lambda: sql("SELECT count(released_at) FROM audit.placements"), equals=[(2,)])
    assert used() <= budget_used() <= used()

    why = " ".join(ask("why", "default/late").split())
    assert "The budget of queue root.team is spent" in why and "Wait until the budget renews" in why
    assert "raise the budget of root.team for cpu to 2 core-hours" in why
    assert "of 20 core-seconds" in ask("queues")
    assert "of 20 core-seconds" in leader.http_get("/queues").data.decode()
    metrics = leader.http_get("/metrics").data.decode()
    assert 'pgsched_queue_budget_seconds{queue="root.team",resource="cpu"} 20.0' in metrics

    assert "The budget of queue root.team is spent" in ask("simulate", "--since", spent_by.isoformat())

    configure(BUDGET % "1h")
    eventually(lambda: cluster.get("Pod", "late")["spec"].get("nodeName"))

    def team():
        return json.loads(ask("queues", "team", "-o", "json"))[0]

    assert team()["budget"] == {"cpu": pytest.approx(3600)}
    eventually(lambda: team()["budget_rate"]["cpu"] >= 2)
