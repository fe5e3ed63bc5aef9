"""Volcano's subgroups and Kueue's slices, from manifests to racks."""

from pgsched.sandbox import objects as k
from support import eventually

SLICES = {"kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/podset-slice-size": "2"}


def racks_of(cluster, prefix):
    return [node[0] for name, node in sorted(cluster.placements().items()) if name.startswith(prefix)]


def test_subgroups_start_whole_and_slices_keep_their_racks(cluster, scheduler):
    policy = {"name": "w", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 1}
    cluster.create(*(k.node(name, 1, labels={"rack": name[0]}) for name in ("a0", "a1", "a2", "b0", "b1")))
    cluster.create(k.pod_group("s", 4), *k.pods("s", 4, group="s", annotations=SLICES))
    scheduler()
    eventually(lambda: racks_of(cluster, "s") in (list("aabb"), list("bbaa")))

    cluster.create(k.pod_group("v", 1, subGroupPolicy=[policy]), k.pod("v-0", group="v", labels={"part": "0"}))
    eventually(lambda: "Subgroup w/0 has 1 of the 2 pods that it needs" in str(cluster.list("Pod", "default")))
    cluster.create(k.pod("v-1", group="v", labels={"part": "0"}))
    eventually(lambda: "The gang lacks room for subgroup w/0" in str(cluster.list("Pod", "default")))
    cluster.create(k.node("c0", 1))
    eventually(lambda: sorted(racks_of(cluster, "v")), equals=["a", "c"])
