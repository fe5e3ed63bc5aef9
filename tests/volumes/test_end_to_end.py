"""Volumes and NUMA with a real API server and database, and Kubernetes' own volume controller."""

from support import eventually
from volumes.manifests import (
    BOUND_BY_CONTROLLER,
    NO_PROVISIONER,
    SELECTED_NODE,
    claim,
    mounting,
    numatopology,
    pinning,
    storage_class,
    volume,
    zoned_nodes,
)


def test_local_volumes_are_bound_across_a_crash_between_the_two_steps(cluster, scheduler, sql, controllers):
    def phases(kind):
        return [each["status"]["phase"] for each in cluster.list(kind)]

    def claimed():
        specs = {each["metadata"]["name"]: each["spec"] for each in cluster.list("PersistentVolume")}
        return {spec["claimRef"]["name"]: name for name, spec in specs.items() if "claimRef" in spec}

    hosts = {"v0": "n0", "v1": "n1", "v2": "n1"}
    cluster.create(*zoned_nodes("x", "y", "z"), storage_class(provisioner=NO_PROVISIONER))
    cluster.create(*(volume(name, node=node) for name, node in hosts.items()), *map(claim, "abcd"))
    controllers.wait_until(lambda: phases("PersistentVolume") == ["Available"] * 3, "the volumes are available")
    controllers.freeze()

    cluster.create(*(mounting(name, name) for name in "abc"))
    first = scheduler()
    eventually(lambda: len(claimed()), equals=3)
    chosen = claimed()
    assert cluster.get("PersistentVolume", "v0")["metadata"]["annotations"] == {BOUND_BY_CONTROLLER: "yes"}
    first.kill()
    controllers.thaw()
    eventually(lambda: phases("PersistentVolumeClaim"), equals=["Bound", "Bound", "Bound", "Pending"])
    assert cluster.placements() == {}

    cluster.create(mounting("d", "d"))
    scheduler()
    eventually(cluster.placements, equals={pod: hosts[name] for pod, name in chosen.items()})
    assert sql("SELECT epoch, released_at FROM audit.placements") == [(1, None)] * 3
    eventually(lambda: "didn't find available persistent volumes" in cluster.condition("d").get("message", ""))
    cluster.create(volume("v3", node="n2"))
    eventually(lambda: cluster.placements("d"), equals={"d": "n2"})
    assert claimed() == chosen | {"d": "v3"}


def test_a_provisioners_refusal_and_promised_cpus_outlast_a_crash(cluster, scheduler):
    def selected():
        return cluster.get("PersistentVolumeClaim", "a")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    def told(pod):
        return cluster.condition(pod).get("message", "")

    cluster.create(*zoned_nodes("x", "y", cpu=16), numatopology("n0"), numatopology("n1", free="0-x"))
    cluster.create(claim("a"), mounting("p", "a"), *(pinning(f"pin-{i}", 3) for i in range(2)))
    first = scheduler()
    eventually(cluster.placements, equals={"pin-0": "n0", "pin-1": "n0"})
    eventually(lambda: '"disk" not found' in told("p"))
    eventually(lambda: any("'0-x' is not a set of CPUs" in each["message"] for each in cluster.list("Event")))
    cluster.create(storage_class())
    refused = eventually(selected)
    first.kill()

    cluster.patch("PersistentVolumeClaim", "a", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cluster.create(pinning("pin-2", 3))
    scheduler()
    accepted = eventually(selected)
    assert accepted != refused
    cluster.create(volume("v", claim="a"))
    cluster.patch("PersistentVolumeClaim", "a", claim("a", volume="v"))
    eventually(lambda: cluster.placements().get("p"), equals=accepted)
    eventually(lambda: "NUMA policy" in told("pin-2"))
    cluster.delete("Node", "n1")
    eventually(lambda: [each["metadata"]["name"] for each in cluster.list("Numatopology")], equals=["n0"])
