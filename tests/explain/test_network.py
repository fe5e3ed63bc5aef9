"""What `why` and the dashboard say about a gang on the network."""

import json
from xml.etree import ElementTree

from engine.world import START, World, config, group, members, node, pod
from explain.commands import run_command
from pgsched.explain.network import stored
from pgsched.explain.network.layout import lay_out
from pgsched.model.levels import Hierarchy, HyperNode
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.viewers import of_namespace
from pgsched.model.workload import NARROWEST, Topology
from pgsched.simulator.dumped import read_dump
from pgsched.store import schema
from pgsched.store.reads import seen_by
from pgsched.store.reads.gangs import GangPod
from pgsched.web.network import drawing
from store.conftest import Replica

LEVELS = Hierarchy("default", ("block", "rack", "kubernetes.io/hostname"))
ONE = {"cpu": 1000, "pods": 1}


def racks(blocks, each, size):
    return [
        node(f"n{b}-{r}-{n}", 1, labels={"block": f"b{b}", "rack": f"r{b}-{r}"})
        for b in range(blocks)
        for r in range(each)
        for n in range(size)
    ]


def squares(svg, style):
    return [each.find("title").text for each in ElementTree.fromstring(svg).iter("rect") if each.get("class") == style]


def test_why_the_drawing_and_a_dump(database_url):
    tree = [HyperNode(f"s{b}", 1, "leaf", patterns=(f"^n{b}-",)) for b in range(2)]
    running = [pod(f"run-{i}", app="run", node=at, member={"rank": i}) for i, at in enumerate(("n0-0-0", "n0-1-0"))]
    waiting = group("g", 4, topology=Topology(NARROWEST, False, "tier 1")), *members("g", 4)
    theirs = pod("secret", namespace="theirs", node="n1-0-0", created_at=START)
    world = World(*racks(2, 2, 2), *tree, *running, *waiting, theirs, config=config(topology=("block", "rack")))
    world.settle()
    schema.migrate(database_url)
    leader = Replica(database_url).lead()
    leader.save(Plan(world.now, Changes.of(world.rows.values()), history=world.history))

    def lines(name):
        told = json.loads(run_command("why", name, "--steps", "1", "-o", "json", url=database_url))
        return next(each["lines"] for each in told["sections"] if "n the network" in each["title"])

    assert lines("default/run") == [
        "block: its pods span 1 domain, b0 (2).",
        "rack: its pods span 2 domains, r0-0 (1) and r0-1 (1).",
    ]
    nearest = ["tier 1 (leaf): s1 comes nearest, with free resources for 3 of its 4 pods."]
    assert lines("default/g") == lines("default/g-0") == nearest
    with seen_by(leader.lock, of_namespace("default")):
        svg = drawing(stored.layout(leader.lock, "default/g"))
        assert stored.layout(leader.lock, "theirs/pod:secret") is None
    leader.close()
    assert len(squares(svg, "series2")) == 5 and "secret" not in svg and "theirs" not in svg
    assert "n1-0-0: free resources for 0 pods\nIn use: 1 of 1 cpu" in squares(svg, "heat4")
    assert set(tree) <= set(read_dump(run_command("dump", url=database_url), 60).setting)


def test_pods_of_two_sizes_share_a_domains_room():
    hosts = [
        node(f"n{i}", cpu, labels={"rack": rack}) for i, (rack, cpu) in enumerate(zip("aab", (3, 2, 4), strict=True))
    ]
    pods = [GangPod("", ONE | {"cpu": cpu}, None, None, None) for cpu in (1000, 1000, 2000, 2000)]
    layout = lay_out(hosts, [{"n2": ONE}], pods, [Topology("rack", True)])
    assert layout.levels[0].pods == {"a": 3, "b": 2}


def test_a_large_gang_is_drawn_without_the_racks_that_it_does_not_touch():
    hosts = racks(2, 16, 16)
    own = [each.key for each in hosts if each.labels["rack"][-1] == "3"][1:]
    pods = [GangPod(name, ONE, None, rank, None) for rank, name in enumerate(own)]
    svg = drawing(lay_out([LEVELS, *hosts], [dict.fromkeys(own, ONE)], pods, []))
    assert (len(squares(svg, "box")), len(squares(svg, "series1")), len(squares(svg, "heat0"))) == (2 + 4, 63, 1)
