"""HyperNodes and Kueue's Topologies, on their real CRDs, which come while the scheduler runs."""

from pathlib import Path

import pytest
import yaml

from pgsched.sandbox import objects as k
from support import eventually

CRDS = [yaml.safe_load(path.read_text()) for path in (Path(__file__).parents[1] / "data/network").glob("*.yaml")]
KINDS = {"HyperNode", "Topology"}


@pytest.fixture
def install_crds(cluster):
    def install():
        cluster.create(*CRDS)
        eventually(lambda: cluster.discover().keys() >= KINDS)

    yield install
    for crd in CRDS:
        cluster.delete("CustomResourceDefinition", crd["metadata"]["name"])
    eventually(lambda: KINDS.isdisjoint(cluster.discover()))


def hyper_node(name, tier, kind, *selectors, **spec):
    spec |= {"tier": tier, "members": [{"type": kind, "selector": each} for each in selectors]}
    return k.manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def test_a_gang_waits_for_its_tier_and_starts_under_one_switch(cluster, scheduler, install_crds, sql):
    cluster.create(*(k.node(name, 1, labels={"rack": name[0]}) for name in ("a0", "b0", "c0", "d0")))
    cluster.create(k.pod_group("g", 3, networkTopology={"highestTierName": "spine"}), *k.pods("g", 3, group="g"))
    scheduler()
    eventually(lambda: str(cluster.list("Pod", "default")).count("pgsched sees no HyperNodes"), equals=3)
    install_crds()
    cluster.create(
        k.manifest("kueue.x-k8s.io/v1beta2", "Topology", "default", spec={"levels": [{"nodeLabel": "rack"}]}),
        hyper_node("b", 1, "Node", {"exactMatch": {"name": "b0"}}),
        hyper_node("cd", 1, "Node", {"regexMatch": {"pattern": "^c"}}, {"labelMatch": {"matchLabels": {"rack": "d"}}}),
        hyper_node("bcd", 2, "HyperNode", *({"exactMatch": {"name": each}} for each in ("b", "cd")), tierName="spine"),
    )
    eventually(lambda: sorted(cluster.placements().values()), equals=["b0", "c0", "d0"])
    eventually(lambda: sql("SELECT body -> 'levels' FROM sched.objects WHERE kind = 'Hierarchy'"), equals=[(["rack"],)])

    tier = {"mode": "hard", "highestTierAllowed": 1}
    policy = {"name": "w", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 2, "networkTopology": tier}
    cluster.create(
        *(k.node(name, 1) for name in ("e0", "e1", "e2", "f0", "f1", "f2")),
        *(hyper_node(each, 1, "Node", {"regexMatch": {"pattern": f"^{each}"}}) for each in "ef"),
        hyper_node("ef", 2, "HyperNode", *({"exactMatch": {"name": each}} for each in "ef")),
        *(k.pod(f"v-{i}", group="v", labels={"part": str(i // 2)}) for i in range(6)),
    )
    # Otherwise the two subgroups whose pods happen to be seen first would start.
    eventually(lambda: all(cluster.condition(f"v-{i}") for i in range(6)))
    cluster.create(k.pod_group("v", 4, networkTopology={"highestTierAllowed": 2}, subGroupPolicy=[policy]))
    eventually(lambda: str(cluster.list("Pod", "default")).count("Subgroup w/2"), equals=2)
    switches = ["e", "e", "f", "f"]
    eventually(lambda: [cluster.placements().get(f"v-{i}", "-")[0] for i in range(4)] in (switches, switches[::-1]))
