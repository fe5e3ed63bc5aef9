"""Claims that wait for their first consumer: the two steps, and all that can come between them."""

import random

import pytest

from engine.world import config
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Bind
from pgsched.model.history import Release
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.volumes import ClaimVolume, SelectNode, Setbacks, Volume, VolumeClaim
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from volumes.manifests import NO_PROVISIONER, RWX, claim, mounting, storage_class, volume, zoned_nodes
from volumes.storage_world import StorageWorld

DYNAMIC, STATIC = storage_class(), storage_class(provisioner=NO_PROVISIONER)


def releases(world):
    return [(entry.allocation.pod, entry.reason) for entry in world.entries(Release)]


def test_the_smallest_claim_gets_the_smallest_volume_and_the_pod_binds_last():
    volumes = [volume(f"v{gib}", gib, node="n1") for gib in (9, 2, 5, 1)]
    world = StorageWorld(*zoned_nodes("x", "y"), STATIC, *volumes, claim("a", 2), claim("b", 2), claim("c", 1))
    world.put(mounting("p", "a", "b", "c")).settle()
    assert world.claimed() == {"c": "v1", "a": "v2", "b": "v5"}
    assert (world.holds(), world.wait("p").code, world.effects(Bind)) == ({"p": "n1"}, Code.VOLUMES_BINDING, [])
    assert world.bind_claims().placements() == {"p": "n1"}


def test_one_claim_is_matched_and_another_provisioned():
    world = StorageWorld(
        k.node("n0"), DYNAMIC, volume("v"), claim("a"), claim("b", 5), mounting("p", "a", "b")
    ).settle()
    assert (world.claimed(), world.selected("a"), world.selected("b")) == ({"a": "v"}, "", "n0")
    assert world.bind_claims().placements() == {}
    assert world.provision("b").placements() == {"p": "n0"}


def test_a_volume_set_aside_draws_the_pod_and_keeps_its_provenance():
    world = StorageWorld(*zoned_nodes("x", "y"), DYNAMIC, volume("v", 9, node="n1", claim="a"), volume("w"), claim("a"))
    world.put(mounting("p", "a")).settle()
    assert [(each.target.name, each.set_aside) for each in world.effects(ClaimVolume)] == [("v", True)]
    assert world.bind_claims().placements() == {"p": "n1"}


def test_the_room_is_held_while_other_pods_go_on():
    world = StorageWorld(k.node("n0", 4), DYNAMIC, claim("a"), mounting("p", "a", cpu=3)).settle()
    assert world.put(k.pod("small", 1), k.pod("large", 2)).settle().placements() == {"small": "n0"}


def test_a_restart_before_the_write_is_seen_gives_the_volume_to_nobody_else():
    world = StorageWorld(k.node("n0"), STATIC, volume("v"), claim("a"), claim("b"), mounting("p", "a"))
    world.cycle()
    world.restart()
    world.put(mounting("q", "b")).cycle()
    assert (world.holds(), world.wait("q").code) == ({"p": "n0"}, Code.NO_NODE)
    assert world.settle().bind_claims().placements() == {"p": "n0"}


@pytest.mark.parametrize("timeout_s", [600, 5])
def test_a_timeout_frees_the_room_and_tries_again(timeout_s):
    settings = None if timeout_s == 600 else config(volume_timeout_s=timeout_s)
    world = StorageWorld(k.node("n0", 1), DYNAMIC, claim("a"), mounting("a", "a", cpu=1), config=settings).settle()
    assert world.put(k.pod("q", 1)).wait_for(timeout_s - 1).placements() == {}
    assert world.wait_for(1).placements() == {"q": "n0"}
    assert releases(world) == [("a", "expired")]
    assert world.message("a") == 'persistentvolumeclaim "a" was not bound in time for node n0.'
    world.finish("q")
    assert world.wait_for(1).holds() == {"a": "n0"}
    assert world.provision("a").placements() == {"a": "n0"}


def test_after_a_refusal_other_zones_and_then_other_nodes_are_tried():
    world = StorageWorld(*zoned_nodes("x", "x", "y"), DYNAMIC, claim("a"), mounting("p", "a")).settle()
    tried = []
    for pause_s in (1, 2, 4, 8):
        tried.append(world.selected("a"))
        assert world.change_claim("a", selected_node="").holds() == {}
        assert world.message("p") == f'persistentvolumeclaim "a" was not provisioned for node {tried[-1]}.'
        world.restart()
        world.wait_for(pause_s)
    assert tried == ["n0", "n2", "n1", "n0"]
    assert world.provision("a").placements() == {"p": "n2"}
    assert not world.model.all(Setbacks)


def test_a_refusal_is_noticed_even_if_the_annotation_was_never_seen():
    world = StorageWorld(k.node("n0"), DYNAMIC, claim("a"), mounting("p", "a"))
    world.handlers[SelectNode] = lambda effect: None
    world.settle().restart()
    assert releases(world.change_claim("a")) == [("p", "refused")]


@pytest.mark.parametrize("loss", ["taken", "deleted"])
def test_a_lost_volume_is_replaced(loss):
    world = StorageWorld(k.node("n0"), STATIC, volume("v"), volume("w", 2), claim("a"), mounting("p", "a"))
    world.cycle()
    world.put(volume("v", claim="theirs")) if loss == "taken" else world.drop(Volume, "v")
    assert world.wait_for(1).claimed() == {"a": "w"}
    assert world.bind_claims().placements() == {"p": "n0"}


def test_a_write_that_the_api_server_refuses_is_shown_and_tried_again():
    world = StorageWorld(k.node("n0"), DYNAMIC, claim("a"), mounting("p", "a"))
    accept, world.handlers[SelectNode] = world.handlers[SelectNode], lambda effect: world.refuse(effect, "forbidden")
    assert world.settle().holds() == {}
    assert world.message("p") == 'persistentvolumeclaim "a" could not be bound: forbidden.'
    world.handlers[SelectNode] = accept
    assert world.wait_for(1).selected("a") == "n0"


def test_a_deleted_pod_takes_no_volume():
    world = StorageWorld(k.node("n0"), DYNAMIC, volume("v"), claim("a"), claim("b", 5), mounting("p", "a", "b"))
    world.cycle()
    world.remove("p")
    assert (world.settle().claimed(), world.selected("b")) == ({}, "")


def test_a_volume_made_out_of_reach_moves_the_pod():
    world = StorageWorld(*zoned_nodes("x", "y"), DYNAMIC, claim("a"), mounting("p", "a")).settle()
    assert world.selected("a") == "n0"
    assert world.provision("a", zones=["y"]).placements() == {"p": "n1"}


def test_a_claim_seen_bound_before_its_volume_keeps_the_hold():
    world = StorageWorld(k.node("n0"), DYNAMIC, claim("a"), mounting("p", "a")).settle()
    assert world.change_claim("a", volume="v").change_claim("a", bound=True).holds() == {"p": "n0"}
    assert (world.put(volume("v", claim="a")).settle().placements(), releases(world)) == ({"p": "n0"}, [])


@pytest.mark.parametrize("objects", [[DYNAMIC], [STATIC, volume("v", node="n0"), volume("w", node="n1")]])
def test_pods_that_share_a_claim_share_its_volume(objects):
    world = StorageWorld(*zoned_nodes("x", "y"), *objects, claim("a"), mounting("p", "a"), mounting("q", "a")).settle()
    assert world.holds() == {"p": "n0", "q": "n0"}
    assert len(world.effects(SelectNode) + world.effects(ClaimVolume)) == 1


def gang(size, minimum, claims=None, cpu="100m"):
    names = claims or [f"c{i}" for i in range(size)]
    return [k.pod_group("g", minimum), *(mounting(f"g-{i}", names[i], cpu=cpu, group="g") for i in range(size))]


def test_no_member_binds_until_the_volumes_of_the_minimum_are_ready():
    members = [*gang(3, 3), k.pod("g-9", "100m", group="g")]
    world = StorageWorld(k.queue("default"), k.node("n0"), DYNAMIC, *(claim(f"c{i}") for i in range(3)), *members)
    assert world.settle().provision("c0").placements() == {}
    assert set(world.provision("c2").placements()) == {"g-0", "g-2", "g-9"}
    assert len(world.provision("c1").placements()) == 4


def test_a_gang_takes_no_volume_unless_all_have_one_and_lets_go_together():
    world = StorageWorld(k.queue("default"), k.node("n0"), STATIC, volume("v"), claim("c0"), claim("c1"), *gang(2, 2))
    assert (world.settle().claimed(), world.wait("g-0").code) == ({}, Code.GANG_NO_ROOM)
    assert len(world.put(volume("w")).settle().holds()) == 2
    world.change_claim("c0", volume=world.claimed()["c0"], bound=True)
    assert (world.wait_for(600).holds(), world.placements()) == ({}, {})
    assert len(world.wait_for(1).bind_claims().placements()) == 2


def test_a_gang_that_lacks_a_volume_keeps_no_room_idle():
    world = StorageWorld(k.queue("default"), k.node("n0"), STATIC, volume("v"), claim("c0"), claim("c1"))
    world.put(*gang(2, 2, cpu=2)).wait_for(1200)
    assert world.put(k.pod("p", 4)).settle().placements() == {"p": "n0"}


def test_a_gang_too_large_for_one_node_can_share_a_new_volume():
    world = StorageWorld(k.queue("default"), *zoned_nodes("x", "x", "y"), DYNAMIC, claim("a", modes=[RWX]))
    world.put(*gang(3, 3, "aaa", cpu=2)).settle()
    assert (len(world.holds()), len(world.effects(SelectNode))) == (3, 1)
    placed = world.provision("a", zones=["x"]).placements()
    assert len(placed) == 3 and set(placed.values()) == {"n0", "n1"}


@pytest.mark.parametrize("seed", range(25))
def test_through_any_mishaps_no_volume_is_promised_twice_and_every_pod_gets_one_in_reach(seed):
    dice = random.Random(seed)
    volumes = {f"v{i}": f"n{i % 3}" for i in range(8)}
    world = StorageWorld(*zoned_nodes("x", "y", "z"), STATIC, config=config(volume_timeout_s=20))
    arrivals = [volume(name, node=node) for name, node in volumes.items()]
    arrivals += [each for i in range(8) for each in (claim(f"c{i}"), mounting(f"c{i}", f"c{i}"))]
    dice.shuffle(arrivals)

    def lose_a_node():
        if name := next(iter(world.holds().values()), None):
            node = world.get(Node, name)
            world.drop(Node, name)
            world.cycle()
            world.put(node)

    def pass_time():
        world.now += 15

    steps = [world.restart, world.deliver, world.bind_claims, lose_a_node, pass_time]
    while arrivals:
        world.put(arrivals.pop())
        for step in dice.sample(steps, 2):
            world.cycle()
            promised = [each.volume for task in world.model.held.values() for each in task.allocation.promise.volumes]
            assert len(promised) == len(set(promised))
            step()
    for _ in range(4):
        world.wait_for(60).bind_claims()
    assert len(world.model.all(Allocation)) == 8
    for name, pod in world.model.all(Pod).items():
        assert pod.node == volumes[world.get(VolumeClaim, f"default/{name}").volume]
