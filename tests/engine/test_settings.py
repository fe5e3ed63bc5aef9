"""Where pgsched.yaml sends apps, what its queues are made of, and what a change to it does."""

import json
from random import Random

import pytest

from engine.world import START, World, gang, node, pod, pods, queue
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.settings.config import DENIED
from pgsched.model.declared_queues import declared
from pgsched.model.objects import ConfigMap, Namespace
from pgsched.model.owners import Owner, OwnerRef
from pgsched.model.pods import Pod
from pgsched.model.queue_access import forbidden, refusal
from pgsched.model.waits import Code
from support.requests import request

TREE = """
queues:
  research:
    namespaces: [research, lab-*]
    max: {cpu: 2}
    queues: {speech: {}, vision: {namespaces: [lab-eyes]}}
  ops: {namespaces: [infra], queues: {default: {}, speech: {}}}
  spare: {namespaces: [infra, guests], queues: {speech: {}}}
  unlisted: {}
"""
RULES = """
partitions:
- name: default
  placementrules: [{name: provided}, {name: tag, value: namespace, create: true}]
  queues:
  - name: root
    queues:
    - {name: open, submitacl: "*"}
    - {name: research, submitacl: ann, parent: true, resources: {max: {vcore: 1, memory: 1Gi}}}
"""


def configured(text, previous=None, queues_yaml=None):
    maps = [ConfigMap("", "pgsched", "pgsched-config", data={"pgsched.yaml": text})] if text is not None else []
    if queues_yaml:
        maps.append(ConfigMap("", "pgsched", "yunikorn-configs", data={"queues.yaml": queues_yaml}))
    return configure(previous, maps, Installation(), catalog())[0]


def outcome(world, name="p"):
    task = world.model.tasks[name]
    return task.app.row.queue if task.pod.node else task.row.wait.code


def labelled(name, **more):
    return {"labelled_queue": name, **more}


def volcano(name):
    return {"dialect": "volcano", "queue": name}


def yunikorn(name, **more):
    return {"dialect": "yunikorn", "queue": name, **more}


PLACES = [
    ("lab-1", {}, "root.research.lab-1"),
    ("lab-eyes", {}, "root.research.vision"),
    ("infra", {}, "root.ops.default"),
    ("other", {}, "root.other"),
    ("ops", {}, "root.ops_namespace"),
    ("unlisted", {}, "root.unlisted_namespace"),
    ("lab-1", labelled("speech"), "root.research.speech"),
    ("lab-1", labelled("research.Speech"), "root.research.speech"),
    ("lab-1", labelled("root.research"), "root.research.lab-1"),
    ("lab-1", labelled("speach"), Code.QUEUE_MISSING),
    ("lab-1", labelled("ops"), Code.QUEUE_REFUSED),
    ("lab-1", labelled("shared"), Code.QUEUE_REFUSED),
    ("infra", labelled("speech"), Code.QUEUE_REFUSED),
    ("infra", labelled("spare.speech"), "root.spare.speech"),
    ("other", labelled("speech"), Code.QUEUE_REFUSED),
    ("other", labelled("unlisted"), Code.QUEUE_REFUSED),
    ("other", labelled("shared"), "root.shared"),
    ("other", labelled("other"), "root.other"),
    ("other", labelled("another"), Code.QUEUE_MISSING),
    ("lab-1", volcano("speech"), "root.research.speech"),
    ("lab-1", volcano("default"), "root.research.lab-1"),
    ("lab-1", volcano("shared"), Code.QUEUE_REFUSED),
    ("other", volcano("vision"), Code.QUEUE_REFUSED),
    ("other", volcano("shared"), "root.shared"),
    ("lab-1", yunikorn("root.research.speech"), "root.research.speech"),
    ("lab-1", yunikorn("nowhere"), "root.research.lab-1"),
    ("lab-1", labelled("vision", **yunikorn("speech")), "root.research.vision"),
]


@pytest.mark.parametrize(("namespace", "member", "expected"), PLACES)
def test_where_a_pod_goes(namespace, member, expected):
    world = World(node("n"), queue("shared"), pod("p", namespace=namespace, member=member), config=configured(TREE))
    assert outcome(world.settle()) == expected


@pytest.mark.parametrize("member", [volcano("team"), labelled("team")])
@pytest.mark.parametrize("namespace", ["other", "lab-1"])
def test_a_refusal_does_not_name_the_parents_of_anothers_queue(namespace, member):
    theirs = queue("spare"), queue("team", parent="spare")
    world = World(node("n"), *theirs, pod("p", namespace=namespace, member=member), config=configured(TREE)).settle()
    assert outcome(world) is Code.QUEUE_REFUSED and "spare" not in world.wait("p").detail


def test_no_route_leads_into_anothers_queue():
    records = *gang("g", 1, queue="ops", namespace="other"), pod("y", namespace="other", member=yunikorn("root.ops"))
    world = World(node("n"), queue("ops"), *records, config=configured(TREE)).settle()
    assert not world.placements()
    assert world.wait("g-0").detail == "namespace other may not use queue ops: pgsched.yaml does not list it there"
    assert refusal(world.model, "lab-1", "root.research.speech") == refusal(world.model, "other", "root.other") == ""
    assert "allows it only root.research" in refusal(world.model, "lab-1", "root.other")
    assert refusal(world.model, "other", "root.another")


@pytest.mark.parametrize(
    ("namespace", "member", "expected"),
    [
        ("lab-1", labelled("speech", user="ann"), "root.research.speech"),
        ("lab-1", {"user": "bob"}, Code.QUEUE_REFUSED),
        ("other", labelled("open"), "root.open"),
        ("other", {"user": "ann", "queue": "root.research.speech"}, Code.QUEUE_REFUSED),
        ("guests", {}, "root.spare.guests"),
    ],
)
def test_beside_queues_yaml_both_must_agree(namespace, member, expected):
    world = World(node("n"), pod("p", namespace=namespace, member=member), config=configured(TREE, None, RULES))
    assert outcome(world.settle()) == expected


def test_origins_that_share_a_path_lose_no_quota():
    text = "queues: {research: {namespaces: [research], weight: 1, max: {cpu: 3, pods: 5}, guaranteed: {cpu: 1}}}"
    given = queue("research", weight=4, priority=2, maximum={"pods": 4}, guaranteed={"cpu": 500, "pods": 1})
    spec = World(given, config=configured(text, None, RULES)).settle().model.queues["root.research"].spec
    assert spec.maximum == {"cpu": 1000, "memory": 2**30, "pods": 4} and spec.guaranteed == {"cpu": 1000, "pods": 1}
    assert (spec.weight, spec.priority) == (1, 2)
    for tree in (text, TREE):
        annotated = Namespace("research", maximum={"cpu": 1000})
        world = World(node("n"), annotated, *pods("p", 3, namespace="research"), config=configured(tree)).settle()
        assert len(world.placements()) == 1


def test_quota_that_is_kept_for_a_replacement_is_not_reserved_again_in_every_cycle():
    text = "queues: {all: {max: {cpu: 5}, queues: {a: {namespaces: [a]}, b: {namespaces: [b]}}}}"
    train = gang("g", 3, namespace="a", created_at=START + 1)
    world = World(node("n", 8), *train, config=configured(text)).settle()
    world.put(pod("big", 4, namespace="b"))
    world.wait_for(120).remove("g-0")
    assert world.wait_for(10).wait("big").code is Code.QUEUE_MAXIMUM and world.cycles < 100


def test_apps_follow_the_file_with_what_they_run():
    world = World(node("n", 3), *pods("p", 5, namespace="lab-1"), config=configured(None)).settle()
    world.config = configured(TREE, world.config)
    world.put(node("m", 8))
    assert len(world.settle().placements()) == 3 and world.wait("p4").code is Code.QUEUE_MAXIMUM
    assert world.model.queues["root.research"].allocated["cpu"] == 3000 and "root.lab-1" not in world.model.queues
    world.config = configured("queues: [", world.config)
    assert len(world.settle().placements()) == 3
    world.config = configured("", world.config)
    assert len(world.settle().placements()) == 5 and not world.evicted()
    assert set(world.model.queues) == {"root", "root.lab-1"}


def test_an_app_whose_queue_is_taken_away_waits_until_it_is_back():
    world = World(pod("p", namespace="lab-1", member=labelled("speech")), config=configured(TREE)).settle()
    world.config = configured(TREE.replace("lab-*", "lab-2"))
    world.put(node("n"))
    assert outcome(world.settle()) is Code.QUEUE_REFUSED
    world.config = configured(TREE)
    assert outcome(world.settle()) == "root.research.speech"


def test_a_file_that_was_never_valid_holds_every_pod():
    records = pod("p", namespace="lab-1"), pod("y", member=yunikorn("")), *gang("g", 1)
    world = World(node("n"), *records, config=configured(TREE.replace("max", "mxa"))).settle()
    assert {outcome(world, name) for name in ("p", "y", "g-0")} == {Code.CONFIG_MISSING}
    world.config = configured(TREE, world.config)
    assert len(world.settle().placements()) == 3


@pytest.mark.parametrize("seen_late", [False, True])
def test_an_owners_label_counts_once(seen_late):
    owner = Owner("lab-1/deployment:d", "uid", "lab-1", "Deployment", "d", 0, queue="speech")
    refs = OwnerRef("ReplicaSet", "d-1"), owner.ref
    world = World(node("n"), pod("p", namespace="lab-1", owners=refs), config=configured(TREE))
    if seen_late:
        world.settle()
    world.put(owner)
    assert outcome(world.settle()) == "root.research.speech"
    world.change(Owner, owner.key, queue="vision")
    assert outcome(world.settle()) == "root.research.speech"


def test_an_owner_that_is_made_later_takes_no_running_pod_to_its_queue():
    owner = Owner("lab-1/deployment:d", "uid", "lab-1", "Deployment", "d", START + 5, queue="speech")
    refs = OwnerRef("ReplicaSet", "d-1"), owner.ref
    world = World(node("n"), pod("p", namespace="lab-1", owners=refs), config=configured(TREE)).wait_for(5)
    world.put(owner)
    assert outcome(world.settle()) == "root.research.lab-1"


@pytest.mark.parametrize(
    "change", [("spare:", "renamed:"), ("guests], queues: {speech: {", "guests], queues: {speech: {queues: {x: {}}")]
)
def test_a_move_ends_with_the_leaf_that_was_chosen(change):
    world = World(pod("p", namespace="lab-1"), config=configured(TREE)).settle()
    world.put(request("move", "lab-1/pod:p", "p", queue="root.spare.speech"))
    assert world.settle().app("pod:p", "lab-1").row.queue == "root.spare.speech"
    world.config = configured(TREE.replace(*change))
    world.put(node("n"))
    assert outcome(world.settle()) == "root.research.lab-1"


def test_a_waiting_apps_label_may_change():
    world = World(*gang("g", 1, namespace="lab-1")[:1], config=configured(TREE)).settle()
    for name in ("speech", "ops", "vision"):
        world.put(*gang("g", 1, namespace="lab-1", member=labelled(name))[1:])
        assert world.settle().app("g", "lab-1").row.queue == ("" if name == "ops" else f"root.research.{name}")
    world.put(node("n"))
    assert world.settle().get(Pod, "g-0").node


def test_without_the_right_to_read_it_the_last_text_holds():
    denied = [ConfigMap("", "pgsched", DENIED)]
    for previous, expected in ((None, "root.lab-1"), (configured(TREE), "root.research.lab-1")):
        config, notices = configure(previous, denied, Installation(), catalog())
        assert "lacks the right" in config.sources["pgsched.yaml"].warnings[0] and not notices
        assert outcome(World(node("n"), pod("p", namespace="lab-1"), config=config).settle()) == expected


@pytest.mark.parametrize("seed", [*range(10), 42, 48])
def test_through_any_changes_no_pod_starts_in_a_queue_that_is_not_for_it(seed):
    random, spaces = Random(seed), ["a", "b", "c", "open"]

    def tree(depth):
        return {
            name: {"namespaces": random.sample([*spaces, "?"], random.randrange(3)), "queues": tree(depth + 1)}
            for name in random.sample([*spaces, "default"], random.randrange(4 - depth) if depth < 2 else 0)
        }

    world = World(node("n", 1000), queue("b"))
    for step in range(12):
        world.config = configured(json.dumps({"queues": tree(0)}), None, RULES if seed % 3 == 0 else None)
        before = world.placements()
        for i in range(4):
            member = random.choice([labelled, volcano, yunikorn])(random.choice([*spaces, "", "a.b"]))
            world.put(pod(f"p{step}-{i}", namespace=random.choice(spaces), member=member))
        if random.random() < 0.3:
            world.restart()
        for name in world.settle().placements().keys() - before.keys():
            app = world.model.tasks[name].app
            assert not forbidden(world.model, app.row.namespace, app.queue.path), name
            assert not (app.queue.spec.is_parent or app.queue.spec.draining), name
        world.remove(*random.sample(sorted(before), len(before) // 3))
    world.remove(*world.model.all(Pod))
    assert world.wait_for(60).model.queues.keys() == declared(world.model).specs.keys() and not world.evicted()
