"""A pod group beneath Kueue. The test lifts the gates and adds the selectors, as Kueue's controllers do."""

from pgsched.integrations.kueue.pod_groups import NAME, TOTAL_COUNT
from pgsched.sandbox import objects as k
from support import eventually


def test_a_group_binds_where_kueue_says_when_its_last_gate_is_lifted(cluster, scheduler, pgsched):
    asked = {TOTAL_COUNT: "2", "kueue.x-k8s.io/workload": "team", "kueue.x-k8s.io/podset-required-topology": "rack"}
    gated = k.pods(
        "p", 2, labels={NAME: "team"}, annotations=asked, schedulingGates=[{"name": "kueue.x-k8s.io/topology"}]
    )
    cluster.create(*(k.node(name, 4, labels={"rack": name}) for name in "ab"), *gated)
    scheduler()

    def lift(name, rack):
        cluster.patch(
            "Pod", name, {"spec": {"schedulingGates": None, "nodeSelector": {"rack": rack}}}, namespace="default"
        )

    lift("p-0", "b")
    eventually(lambda: "1 of the 2 pods" in pgsched("why", "default/team").stdout)
    assert not cluster.placements()
    lift("p-1", "a")
    eventually(cluster.placements, equals={"p-0": "b", "p-1": "a"})
