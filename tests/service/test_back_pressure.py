"""One namespace's unsent bindings delay no cycle that another needs."""

import pytest
from msgspec.structs import replace

from pgsched.model.api import Batch
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.sandbox import objects as k
from pgsched.service import back_pressure
from pgsched.service.back_pressure import BackPressure
from store.rows import node, pod
from support import eventually

CASES = {
    "no news": (Changes(), 1),
    "another pod of the backlog": (Changes([pod("p")]), 1),
    "a pod has been bound": (Changes([replace(pod("p", node="n"), namespace="other")]), 1),
    "another namespace's pod waits": (Changes([replace(pod("p"), namespace="other")]), 0),
    "a pod has gone": (Changes(drops=[(Pod, "p")]), 0.06),
    "a node has come": (Changes([node("n")]), 0.06),
}


@pytest.mark.parametrize("name", CASES)
def test_a_backlog_delays_only_the_cycles_that_serve_it_alone(name, monkeypatch):
    monkeypatch.setattr(back_pressure.time, "monotonic", lambda: 0)
    (changes, pause_s), pressure = CASES[name], BackPressure(lambda: {"ns": 5000})
    pressure.notice(Batch(None, changes, "1"))
    assert pressure.pause_s() == pytest.approx(pause_s)
    pressure.cycle_began()
    assert pressure.pause_s() == 1


def test_a_pod_is_bound_while_another_namespaces_backlog_hangs_in_a_webhook(scheduler, cluster, webhook):
    cluster.create(*(k.node(f"n{index}", cpu=110) for index in range(3)), *k.pods("t", 300, namespace="tenant"))
    webhook.intercept("tenant", "pods/binding")
    scheduler()
    eventually(lambda: len(webhook.calls) >= 32, timeout_s=60)
    cluster.create(k.pod("bystander"), k.pod("too-big", cpu=1000))
    eventually(lambda: list(cluster.placements()), equals=["bystander"])
    eventually(lambda: cluster.condition("too-big").get("reason"), equals="Unschedulable")
    webhook.release()
    eventually(lambda: len(cluster.placements()), timeout_s=60, equals=301)
