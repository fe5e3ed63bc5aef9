"""The network's levels and their sources, and what a gang does when they change."""

import pytest

from advice.following import advice
from engine.world import World, config, group, members, node, pod
from pgsched.model.constraints import Requirement
from pgsched.model.levels import Hierarchy, HyperNode, tier_level
from pgsched.model.network import Network
from pgsched.model.nodes import Node
from pgsched.model.waits import Code
from pgsched.model.workload import NARROWEST, Topology
from pgsched.simulator.scenarios import with_nodes
from pgsched.simulator.workload import Workload

SOFT = Topology(tier_level(0), False)
TREE = (
    HyperNode("by-name", 1, "leaf", nodes=("a0", "a1", "gone")),
    HyperNode("by-pattern", 1, "leaf", patterns=(r"b\d$",)),
    HyperNode("by-label", 1, "leaf", selectors=((Requirement("rack", "In", ("c",)),),)),
    HyperNode("spine", 3, "spine", children=("by-name", "by-pattern", "gone"), nodes=("d0",)),
)


def hard(tier):
    return Topology(NARROWEST, False, tier_level(tier))


def world_of(*records, topology=()):
    hosts = [node(name, 1, labels={"rack": name[0]}) for name in ("a0", "a1", "b0", "c0", "d0", "e0")]
    return World(*hosts, *records, config=config(topology=topology)).settle()


def asking(topology, size):
    return group("g", size, topology=topology), *members("g", size)


def domains(world, level):
    domain, names = world.model.index(Network).domains(level)
    return {name: names[domain[row]] for name, row in world.model.nodes.row_of.items() if domain[row]}


def test_members_of_each_kind_in_a_ragged_tree_as_nodes_change():
    world = world_of(*TREE)
    assert world.model.index(Network).levels("tier 1") == ("tier 3", "tier 1")
    assert domains(world, "tier 1") == {"a0": "by-name", "a1": "by-name", "b0": "by-pattern", "c0": "by-label"}
    assert domains(world, "tier 3") == dict.fromkeys(("a0", "a1", "b0", "d0"), "spine") | {"c0": "by-label"}
    world.change(Node, "c0", labels={})
    world.put(node("xb7"))
    assert domains(world, "tier 1") == {"a0": "by-name", "a1": "by-name", "b0": "by-pattern", "xb7": "by-pattern"}


@pytest.mark.parametrize("spare_rows", [True, False])
def test_racks_of_one_name_in_two_blocks_are_two(spare_rows):
    places = ["ax", "ax", "bx", "by", *(() if spare_rows else ["by"] * 4)]
    hosts = [node(f"n{i}", labels={"block": block, "rack": rack}) for i, (block, rack) in enumerate(places)]
    found = domains(World(*hosts, config=config(topology=("block", "rack"))).settle(), "rack")
    assert [found[f"n{i}"] for i in range(4)] == ["a/x", "a/x", "b/x", "y"]


def test_a_label_belongs_to_the_configuration_and_then_to_the_first_object_by_name():
    objects = Hierarchy("second", ("zone", "host")), Hierarchy("first", ("pod", "rack", "host"))
    network = world_of(*objects, topology=("block", "rack")).model.index(Network)
    assert [network.levels(key)[0] for key in ("rack", "host", "zone", "other")] == ["block", "pod", "zone", "other"]


RESOLVED = {
    "a tier": (hard(3), Topology("tier 1", False, "tier 3")),
    "a tier's name": (hard("spine"), Topology("tier 1", False, "tier 3")),
    "the lowest tier": (hard("leaf"), Topology("tier 1", True)),
    "a number between tiers": (hard(2), Topology("tier 1", True)),
    "a tier above all holds every node": (hard(4), Topology("tier 1", False)),
    "soft takes tiers before labels": (SOFT, Topology("tier 1", False)),
    "the narrowest level": (Topology(NARROWEST, False), Topology("rack", False)),
    "a bound above": (Topology("rack", False, "block"), Topology("rack", False, "block")),
    "a bound below": (Topology("block", False, "rack"), Topology("rack", True)),
    "a bound of no hierarchy": (Topology("rack", False, "zone"), Topology("zone", True)),
}


@pytest.mark.parametrize("name", RESOLVED)
def test_resolve(name):
    asked, expected = RESOLVED[name]
    assert world_of(*TREE, topology=("block", "rack")).model.index(Network).resolve(asked) == expected


def test_soft_falls_back_on_labels_and_then_on_nothing():
    assert world_of(topology=("block", "rack")).model.index(Network).resolve(SOFT) == Topology("rack", False)
    assert len(world_of(*asking(SOFT, 2)).placements()) == 2


FAULTS = {
    "HyperNode by-name is a member of both other and spine": HyperNode("other", 3, children=("by-name",)),
    "HyperNode other is a member of itself, in a cycle": HyperNode("other", 3, children=("other",)),
    "HyperNode other: a labelMatch is malformed": HyperNode("other", 2, invalid="a labelMatch is malformed"),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_holds_only_those_that_need_its_tier_until_it_is_mended(reason):
    others = pod("low", member={"topology": hard(1)}), pod("soft", member={"topology": SOFT})
    world = world_of(*TREE, FAULTS[reason], *asking(hard(3), 2), *others)
    assert world.placements().keys() == {"low", "soft"}
    assert (world.wait("g-0").code, world.wait("g-0").detail) == (Code.TIER_MISSING, reason)
    world.drop(HyperNode, "other")
    assert len(world.settle().placements("g")) == 2


def test_patterns_that_would_cost_too_much_on_these_nodes_are_a_fault():
    world = world_of(HyperNode("s", 1, patterns=("(?:[a-z]?){400}",) * 100))
    network = world.model.index(Network)
    assert not network.lacking(hard(1))
    world.put(*(node(f"{i}{'n' * 250}") for i in range(3)))
    assert "would take too long to match" in network.lacking(hard(1))


def test_a_gang_and_a_pod_wait_for_a_tier_and_wake_when_it_comes_or_grows():
    world = world_of(*asking(hard("leaf"), 3), pod("p", 0, member={"topology": hard(1)}))
    assert world.wait("g-0").detail == world.wait("p").detail == "pgsched sees no HyperNodes"
    world.put(HyperNode("s", 1, nodes=("a0",)))
    assert world.settle().placements() == {"p": "a0"}
    world.put(HyperNode("s", 1, "leaf", nodes=("a0", "a1")))
    assert world.settle().wait("g-0").code is Code.TOPOLOGY
    world.put(HyperNode("s", 1, "leaf", nodes=("a0", "a1", "e0")))
    assert sorted(world.settle().placements("g").values()) == ["a0", "a1", "e0"]


def test_advice_adds_nodes_to_the_domain_that_lacks_least():
    world = world_of(HyperNode("s", 1, nodes=("a0",)), HyperNode("t", 1, nodes=("d0", "e0")), *asking(hard(1), 3))
    assert advice(world)[:2] == [
        "Add 1 node like d0 (1 cpu), with its labels, in its HyperNodes.",
        "Or make its networkTopology soft.",
    ]


def test_a_simulated_copy_of_a_node_is_in_its_originals_domains():
    workload = Workload(0, nodes=[node("a0"), node("e0")], setting=list(TREE))
    grown = with_nodes(workload, 4)
    assert domains(World(*grown.nodes, *grown.setting), "tier 3") == {"a0": "spine", "a0-copy-1": "spine"}
