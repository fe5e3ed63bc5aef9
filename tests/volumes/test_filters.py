"""Where a pod's volumes let it go, what it is told otherwise, and what wakes it."""

import random

import pytest

from engine.world import config
from pgsched.model.volumes import Attachment, VolumeClaim
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from volumes.manifests import (
    DRIVER,
    NO_PROVISIONER,
    RWO,
    RWOP,
    RWX,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    mounting,
    storage_class,
    volume,
    with_metadata,
    zoned_nodes,
)
from volumes.storage_world import StorageWorld

NODES = zoned_nodes("x", "y", None)
DYNAMIC, STATIC = storage_class(), storage_class(provisioner=NO_PROVISIONER)
GOING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS = "ebs.csi.aws.com"
AFFINITY, ZONE, NONE, FULL = "volume_node_affinity", "volume_zone", "no_volume", "storage_capacity"
LIMIT, DISK, IN_USE = "attach_limit", "disk_conflict", "claim_in_use"


def on(node, *claims, name=None, **fields):
    return mounting(name or f"old-{node}", *claims, nodeName=node, schedulerName="other", **fields)


def gce(read_only=False, name="d"):
    return [{"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}]


def rbd(*monitors):
    return [{"rbd": {"monitors": monitors, "pool": "p", "image": "i"}}]


def ebs(volume_id="v"):
    return {"awsElasticBlockStore": {"volumeID": volume_id, "readOnly": True}}


# What there is, the pod's claims or inline volumes, and why n0, n1 and n2 are ruled out.
FILTERS = {
    "a volume without affinity": (bound("a"), "a", ["", "", ""]),
    "node affinity": (bound("a", zones=["y"]), "a", [AFFINITY, "", AFFINITY]),
    "every volume must be in reach": (
        [*bound("a", zones=["x", "y"]), *bound("b", node="n0")],
        "ab",
        ["", AFFINITY, AFFINITY],
    ),
    "a zone label spares nodes without one": (bound("a", labels={k.ZONE: "y"}), "a", [ZONE, "", ""]),
    "several zones in one label": (bound("a", labels={k.ZONE: "x__z"}), "a", ["", ZONE, ""]),
    "a beta label matches today's": (bound("a", labels={BETA_ZONE: "x"}), "a", ["", ZONE, ""]),
    "a region that no node names": (bound("a", labels={"topology.kubernetes.io/region": "r"}), "a", [ZONE, ZONE, ""]),
    "a malformed zone label is ignored": (bound("a", labels={k.ZONE: "x____y"}), "a", ["", "", ""]),
    "provisioning anywhere": ([DYNAMIC, claim("a")], "a", ["", "", ""]),
    "allowed topologies": ([storage_class(zones=["y"]), claim("a")], "a", [NONE, "", NONE]),
    "an existing volume needs no allowed topology": (
        [storage_class(zones=["y"]), claim("a"), volume("v", node="n2")],
        "a",
        [NONE, "", ""],
    ),
    "a selected node pins the claim": ([DYNAMIC, claim("a", node="n1"), volume("v")], "a", [NONE, "", NONE]),
    "size": ([STATIC, claim("a", 2), volume("s", 1, node="n0"), volume("l", 3, node="n1")], "a", [NONE, "", NONE]),
    "class": ([STATIC, claim("a"), volume("v", of="other")], "a", [NONE] * 3),
    "access modes": (
        [STATIC, claim("a", modes=[RWX]), volume("v", node="n0"), volume("w", node="n1", modes=[RWO, RWX])],
        "a",
        [NONE, "", NONE],
    ),
    "volume mode": ([STATIC, claim("a"), volume("v", volumeMode="Block")], "a", [NONE] * 3),
    "attributes class": ([STATIC, claim("a", volumeAttributesClassName="gold"), volume("v")], "a", [NONE] * 3),
    "selector": (
        [
            STATIC,
            claim("a", selector={"matchLabels": {"t": "1"}}),
            volume("v", node="n0"),
            volume("w", node="n2", labels={"t": "1"}),
        ],
        "a",
        [NONE, NONE, ""],
    ),
    "only available volumes": (
        [
            STATIC,
            claim("a"),
            volume("v") | {"status": {"phase": "Released"}},
            with_metadata(volume("w"), **GOING),
            volume("x", claim="b"),
        ],
        "a",
        [NONE] * 3,
    ),
    "a volume set aside excludes the others": (
        [STATIC, claim("a"), volume("v", node="n0"), volume("w", node="n1", claim="a")],
        "a",
        [NONE, "", NONE],
    ),
    "two claims need two volumes": (
        [STATIC, claim("a"), claim("b", 2), volume("v", 2), volume("w", node="n1")],
        "ab",
        [NONE, "", NONE],
    ),
    "capacity": (
        [DYNAMIC, csi_driver(), claim("a", 5), capacity("x", 4, "x"), capacity("y", 5, "y")],
        "a",
        [FULL, "", FULL],
    ),
    "the largest volume counts first": (
        [DYNAMIC, csi_driver(), claim("a", 5), capacity("x", 9, "x", maximumVolumeSize="4Gi")],
        "a",
        [FULL] * 3,
    ),
    "capacity without a topology is nowhere": ([DYNAMIC, csi_driver(), claim("a"), capacity("c", 9)], "a", [FULL] * 3),
    "claims are not summed": (
        [DYNAMIC, csi_driver(), claim("a", 5), claim("b", 5), capacity("c", 5, nodeTopology={})],
        "ab",
        ["", "", ""],
    ),
    "a driver that tracks no capacity": ([DYNAMIC, csi_driver(tracks_capacity=False), claim("a")], "a", ["", "", ""]),
    "ReadWriteOnce is no filter": ([*bound("a"), on("n0", "a")], "a", ["", "", ""]),
    "ReadWriteOncePod": ([*bound("a", modes=[RWOP]), on("n0", "a")], "a", [IN_USE] * 3),
    "a disk that is written": ([on("n0", sources=gce()), on("n1", sources=gce(name="e"))], gce(True), [DISK, "", ""]),
    "readers share a disk": ([on("n0", sources=gce(True))], gce(True), ["", "", ""]),
    "a writer shares with no reader": ([on("n0", sources=gce(True))], gce(), [DISK, "", ""]),
    "EBS is never shared": ([on("n1", sources=[ebs()])], [ebs()], ["", DISK, ""]),
    "RBD by any monitor": ([on("n0", sources=rbd("a", "b")), on("n1", sources=rbd("c"))], rbd("b"), [DISK, "", ""]),
    "no count, or no driver, is no limit": (
        [*bound("a"), csi_node("n0", 0), csi_node("n1", None), csi_node("n2", 0, "other")],
        "a",
        [LIMIT, "", ""],
    ),
    "a shared volume takes one slot": (
        [*bound("a"), *bound("b"), csi_node("n0", 1), csi_node("n1", 1), on("n0", "a"), on("n1", "b")],
        "a",
        ["", LIMIT, ""],
    ),
    "two volumes with one handle": (
        [*bound("a"), *bound("b", csi={"driver": DRIVER, "volumeHandle": "a"}), csi_node("n0", 1), on("n0", "b")],
        "a",
        ["", "", ""],
    ),
    "the class names the driver of an unbound claim": (
        [DYNAMIC, claim("a"), claim("b"), csi_node("n0", 1), on("n0", "b")],
        "a",
        [LIMIT, "", ""],
    ),
    "or its parameter does": (
        [
            storage_class(provisioner="p", parameters={"csi.storage.k8s.io/csi-driver-name": DRIVER}),
            claim("a"),
            csi_node("n0", 0),
        ],
        "a",
        [LIMIT, "", ""],
    ),
    "the volume overrules the class": (
        [DYNAMIC, *bound("a", node="n0"), csi_node("n0", 0)],
        "a",
        ["", AFFINITY, AFFINITY],
    ),
    "leftover attachments": (
        [*bound("a"), volume("v"), csi_node("n0", 1), csi_node("n1", 1), attachment("v", "n0"), attachment("a", "n1")],
        "a",
        [LIMIT, "", ""],
    ),
    "an attachment in use counts once": (
        [*bound("a"), *bound("b"), csi_node("n0", 2), attachment("b", "n0"), on("n0", "b")],
        "a",
        ["", "", ""],
    ),
    "built-in EBS counts for its driver": (
        [*bound("a", csi=None, **ebs("w")), csi_node("n0", 1, EBS), on("n0", sources=[ebs()])],
        "a",
        [LIMIT, "", ""],
    ),
    "local-path is never counted": (
        [storage_class(provisioner="rancher.io/local-path"), claim("a"), csi_node("n0", 0, "rancher.io/local-path")],
        "a",
        ["", "", ""],
    ),
}


def asking(uses, **fields):
    return mounting("p", *uses, **fields) if isinstance(uses, str) else mounting("p", sources=uses, **fields)


@pytest.mark.parametrize("name", FILTERS)
def test_filters_whatever_the_order_of_arrival(name):
    objects, uses, expected = FILTERS[name]
    too_large = asking(uses, cpu=99)
    assert StorageWorld(*NODES, *objects, too_large).settle().refusals("p") == expected
    world, arriving = StorageWorld(too_large).settle(), [*NODES, *objects]
    random.Random(name).shuffle(arriving)
    for each in arriving:
        world.put(each).settle().refusals("p")
    assert world.refusals("p") == expected


def test_an_ignored_provisioner_has_no_limit():
    objects = k.node("n0"), csi_node("n0", 0), *bound("a"), mounting("p", "a")
    assert StorageWorld(*objects).settle().message("p") == "0/1 nodes are available: 1 node(s) exceed max volume count."
    assert StorageWorld(*objects, config=config(ignored_provisioners=(DRIVER,))).settle().placements() == {"p": "n0"}


def owned(by):
    return with_metadata(claim("p-v0", volume="a"), ownerReferences=[{"kind": "Pod", "uid": by, "controller": True}])


EPHEMERAL = [{"ephemeral": {"volumeClaimTemplate": {}}}]
# What there is, the pod's volumes, what it is told, and what lets it go on.
OBSTACLES = {
    "no claim": ([], "a", 'persistentvolumeclaim "a" not found', bound("a")),
    "no class": ([claim("a")], "a", 'storageclass.storage.k8s.io "disk" not found', [DYNAMIC]),
    "no volume": ([claim("a", volume="a")], "a", 'persistentvolume "a" not found', [volume("a", claim="a")]),
    "lost": ([claim("a", volume="a") | {"status": {"phase": "Lost"}}], "a", '"a" bound to non-existent', bound("a")),
    "terminating": (
        [volume("a"), with_metadata(claim("a", volume="a"), **GOING)],
        "a",
        '"a" is being deleted',
        bound("a"),
    ),
    "immediate": (
        [storage_class(mode="Immediate"), claim("a")],
        "a",
        'unbound immediate PersistentVolumeClaims: "a"',
        bound("a"),
    ),
    "classless": ([claim("a", of="")], "a", "unbound immediate", bound("a")),
    "names a volume but is not bound": (
        [DYNAMIC, volume("a"), claim("a", volumeName="a")],
        "a",
        "unbound immediate",
        bound("a"),
    ),
    "no ephemeral claim yet": ([volume("a")], EPHEMERAL, 'to create the persistentvolumeclaim "p-v0"', [owned("p")]),
    "another pod's ephemeral claim": ([volume("a"), owned("earlier")], EPHEMERAL, "pod is not owner", [owned("p")]),
    "no free volume": ([STATIC, claim("a")], "a", "didn't find available persistent volumes", [volume("v")]),
    "a volume is set aside": ([STATIC, claim("a")], "a", "didn't find available", [volume("v", claim="a")]),
    "no capacity": ([DYNAMIC, csi_driver(), claim("a")], "a", "not have enough free storage", [capacity("c", 1, "x")]),
    "no slot": ([*bound("a"), csi_node("n0", 0)], "a", "exceed max volume count", [csi_node("n0", 1)]),
    "another zone": (bound("a", labels={k.ZONE: "y"}), "a", "no available volume zone", bound("a")[1:]),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_a_pod_is_told_what_is_wrong_and_goes_on_when_it_is_mended(name):
    objects, uses, told, cure = OBSTACLES[name]
    world = StorageWorld(NODES[0], *objects, asking(uses)).settle()
    assert told in world.message("p")
    world.put(*cure).settle()
    assert world.placements() | world.holds() == {"p": "n0"}


def test_a_pod_with_bound_claims_is_bound_in_its_first_cycle():
    world = StorageWorld(*NODES, *bound("a", zones=["y"]), mounting("p", "a"))
    world.cycle()
    assert not world.holds()
    world.deliver()
    assert world.placements() == {"p": "n1"}


def test_a_change_wakes_only_the_pods_that_it_could_help():
    world = StorageWorld(
        *(NODES[0], DYNAMIC, storage_class("local", NO_PROVISIONER), csi_driver(), csi_node("n0", 0, "other")),
        *(claim("small", 2, of="local"), claim("large", 9, of="local"), claim("made", 5)),
        *bound("slot", csi={"driver": "other", "volumeHandle": "h"}),
        *(mounting(name, name) for name in ("small", "large", "made", "slot", "missing")),
        *(k.pod("huge", 99), k.pod("running", 1)),
    ).settle()
    assert world.tries(volume("tiny", 1, of="local"), capacity("c", 4, "x"), *bound("unrelated")) == set()
    assert world.tries(volume("fitting", 3, of="local")) == {"small"}
    assert world.tries(capacity("c", 5, "x")) == {"made"}
    assert world.tries(csi_node("n0", 1, "other")) == {"slot"}
    assert world.tries(*bound("missing")) == {"missing"}


def test_a_claim_for_one_pod_passes_on_when_its_user_ends_even_on_a_full_node():
    pods = mounting("p", "a", cpu=1), mounting("q", "a", cpu=3)
    world = StorageWorld(k.node("n0", 2), *bound("a", modes=[RWOP]), pods[0]).settle()
    assert world.put(k.node("n1"), pods[1]).settle().placements() == {"p": "n0"}
    world.finish("p")
    assert world.settle().placements() == {"q": "n1"}


def test_pods_placed_in_one_cycle_count_against_each_other():
    objects = [each for name in "abcde" for each in (*bound(name), mounting(name, name))]
    world = StorageWorld(*NODES[:2], csi_node("n0", 1), csi_node("n1", 2), *objects).settle()
    assert sorted(world.placements().values()) == ["n0", "n1", "n1"]


def running(name, node, *claims, cpu="100m", priority=0, **fields):
    return mounting(name, *claims, cpu=cpu, nodeName=node, priority=priority, **fields)


# What there is, the urgent pod's volumes, who is evicted, and where it lands.
VICTIMS = {
    "only where the volume is": (
        [*bound("a", zones=["y"]), running("cheap", "n0", cpu=4), running("dear", "n1", cpu=4, priority=5)],
        "a",
        ["dear"],
        "n1",
    ),
    "only where a volume is free": (
        [
            STATIC,
            claim("a"),
            volume("v", node="n1"),
            running("cheap", "n0", cpu=4),
            running("dear", "n1", cpu=4, priority=5),
        ],
        "a",
        ["dear"],
        "n1",
    ),
    "nobody for a missing claim": ([running("x", "n0", cpu=4), running("y", "n1", cpu=4)], "a", [], None),
    "the user of a claim for one pod": (
        [*bound("a", modes=[RWOP]), running("other", "n1"), running("user", "n1", "a", priority=5)],
        "a",
        ["user"],
        "n1",
    ),
    "the user of a disk": (
        [running("x", "n0", sources=gce()), running("other", "n0"), running("y", "n1", sources=gce(), priority=20)],
        gce(),
        ["x"],
        "n0",
    ),
    "the holder of a slot, attached as it is": (
        [
            *bound("a", zones=["x"]),
            *bound("b"),
            csi_node("n0", 1),
            attachment("b", "n0"),
            running("other", "n0"),
            running("holder", "n0", "b", priority=5),
        ],
        "a",
        ["holder"],
        "n0",
    ),
    "all who share the slot": (
        [*bound("a", zones=["x"]), *bound("b"), csi_node("n0", 1), running("x", "n0", "b"), running("y", "n0", "b")],
        "a",
        ["x", "y"],
        "n0",
    ),
    "nobody if one who shares it must stay": (
        [
            *bound("a", zones=["x"]),
            *bound("b"),
            csi_node("n0", 1),
            running("x", "n0", "b"),
            running("y", "n0", "b", priority=20),
        ],
        "a",
        [],
        None,
    ),
    "nobody while a detachment will do": (
        [
            *bound("a", zones=["x"]),
            *bound("b"),
            volume("v"),
            csi_node("n0", 2),
            attachment("v", "n0"),
            running("x", "n0", "b"),
        ],
        "a",
        [],
        None,
    ),
}


@pytest.mark.parametrize("name", VICTIMS)
def test_victims(name):
    objects, uses, evicted, node = VICTIMS[name]
    world = StorageWorld(*NODES[:2], *objects).settle()
    world.put(asking(uses, cpu=1, priority=10)).settle()
    assert (world.evicted(), (world.placements() | world.holds()).get("p")) == (evicted, node)


def test_a_preemptor_waits_for_its_victims_volume_to_be_detached():
    world = StorageWorld(
        *(NODES[0], csi_node("n0", 2), *bound("a"), *bound("b"), *bound("c"), attachment("b", "n0")),
        *(running("x", "n0", "b"), running("y", "n0", "c", priority=5), mounting("p", "a", priority=10)),
    ).wait_for(20)
    assert (world.evicted(), world.wait("p").code) == (["x"], Code.VICTIMS_LEAVING)
    world.drop(Attachment, "b-on-n0")
    assert world.settle().placements() == {"y": "n0", "p": "n0"}


def test_a_volume_that_appears_on_a_full_cluster_starts_a_preemption():
    world = StorageWorld(NODES[0], STATIC, claim("a"), running("x", "n0", cpu=4), mounting("p", "a", priority=10))
    assert world.settle().evicted() == []
    assert world.put(volume("v")).settle().evicted() == ["x"]


def test_a_held_preemptor_whose_claim_is_deleted_is_not_bound():
    world = StorageWorld(NODES[0], *bound("a"), running("x", "n0", cpu=4), mounting("p", "a", priority=10))
    world.graceful = True
    assert world.settle().holds() == {"p": "n0"}
    world.drop(VolumeClaim, "default/a")
    world.reap()
    assert world.settle().placements() == {}
    assert "not found" in world.message("p")
