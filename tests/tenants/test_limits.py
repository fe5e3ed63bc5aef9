"""A pod that is past a limit waits and names it. One that is running keeps its room."""

import random

import msgspec
import pytest

from engine.volcano.builders import Cluster, conf, declared, podless
from engine.world import members, node, queue
from pgsched.engine.reservation.run_times import sort_of
from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.volumes import decode_claim
from pgsched.integrations.volcano.groups import decode_group
from pgsched.model.effects import Notice
from pgsched.model.lenient_json import decode_leniently
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from tenants import extremes
from tenants.extremes import PAST_A_LIMIT, TENANT, odd_pod
from yunikorn.builders import Site, pod, record, task_group


def past(limit, name="odd", **spec):
    return odd_pod(name, PAST_A_LIMIT[limit][1](random.Random(name)), **spec)


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_waiting_pod_names_the_limit_and_little_of_it_is_kept(limit):
    odd = record(past(limit))
    site = Site(node("n"), odd, pod("bystander", 4)).settle()
    assert site.placements() == {"bystander": "n"} and not site.created
    assert PAST_A_LIMIT[limit][0] in site.wait("odd").detail
    assert len(wire.encode(odd)) < 16_000


@pytest.mark.parametrize("scheduler_name", ["pgsched", "default-scheduler"])
@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_running_pod_keeps_its_room(limit, scheduler_name):
    odd = record(past(limit, nodeName="n", schedulerName=scheduler_name))
    site = Site(node("n"), odd, pod("bystander", 4)).settle()
    assert site.wait("bystander").code is Code.NO_NODE and not site.created
    assert all(len(key.encode()) < 2600 for _, key in site.rows)
    site.finish("odd")
    assert site.wait_for(60).placements("bystander")
    assert all(len(key.encode()) < 2600 for _, key in site.rows)


def test_a_pod_that_names_its_node_takes_no_more_of_the_cluster_than_that_node():
    site = Site(
        node("n"), node("other"), queue("default"), record(odd_pod("odd", extremes.asking({"cpu": "8E"}), nodeName="n"))
    )
    assert site.settle().add(*declared("gang", 4)).placements("gang") == {f"gang-{n}": "other" for n in range(4)}
    site.remove("odd")
    assert site.model.nodes.total_used == {"cpu": 4000, "pods": 4}


def test_a_group_that_is_larger_than_the_cluster_books_none_of_it():
    vast = podless("vast", 10**9, min_member=9), *members("vast", 1, node="n")
    site = Cluster(node("n"), queue("default"), queue("other"), *vast, config=conf(["overcommit"])).settle()
    assert site.then(*declared("gang", 3, "other")).counts("gang") == [3]


def test_a_device_cannot_be_hidden_among_other_resources():
    asked = {f"a.io/r{n}": "1" for n in range(3000)} | {k.GPU: "1"}
    hiding = [record(odd_pod(name, extremes.asking(asked), nodeName="n")) for name in "ab"]
    site = Site(*hiding).settle().add(node("n", gpus=2), record(k.pod("bystander", gpus=1)))
    assert [short.resource for short in site.wait("bystander").shortages] == [k.GPU]
    assert "the limit is 32" in site.effects(Notice)[0].note


def test_a_running_pod_with_too_many_rules_still_repels_and_holds_its_ports():
    ports = [k.container(ports=[{"containerPort": 80, "hostPort": 80}])]
    odd = past("tolerations", nodeName="n", affinity=k.anti_affinity({"a": "b"}), containers=ports)
    site = Site(node("n"), record(odd), pod("near", namespace=TENANT, labels={"a": "b"}), pod("port", containers=ports))
    site.settle()
    assert [site.wait(name).causes[0].code for name in ("near", "port")] == ["existing_anti_affinity", "ports"]


@pytest.mark.parametrize("limit", ["user", "labels", "tolerations"])
def test_a_pod_that_passes_a_limit_while_its_binding_is_on_its_way_keeps_its_room(limit):
    site = Site(node("n"), record(odd_pod("odd")))
    site.cycle()
    site.put(record(past(limit)), pod("bystander", 4))
    site.cycle()
    assert site.wait("bystander").code is Code.NO_NODE


def test_it_holds_up_no_other_pod_of_its_app_and_starts_once_it_is_corrected():
    def member(name, *parts):
        return record(odd_pod(name, *parts, labels={"applicationId": "shared"}))

    site = Site(node("n"), member("a", extremes.user_info("u" * 513))).settle().add(member("b"))
    assert site.placements() == {"b": "n"} and site.wait("a").code is Code.SET_ASIDE
    assert site.add(member("a", extremes.user_info("u" * 512))).placements() == {"a": "n", "b": "n"}


def test_no_pod_of_a_gang_that_is_too_large_starts():
    labels = {"applicationId": "shared"}
    site = Site(node("n"), record(past("gang", "z", labels=labels)), record(odd_pod("a", labels=labels))).settle()
    assert not site.placements() and site.wait("a") == site.wait("z")


def test_the_largest_gang_has_room_for_a_usual_declaration():
    group = task_group(
        "w", 10_000, tolerations=[{"key": f"example.com/pool-{n}", "operator": "Exists"} for n in range(9)]
    )
    member = record(odd_pod("p", extremes.gang(group))).member
    assert member.gang.children[0].size == 10_000 and not member.set_aside


def test_long_names_that_begin_alike_stay_apart():
    def running(name, ending):
        parts = extremes.user_info("u" * 512 + ending), {"metadata": extremes.owner("o" * 316 + ending)}
        return record(odd_pod(name, *parts, nodeName="n"))

    pods = [running("a", ""), running("b", "b"), running("c", "c")]
    assert len({each.app for each in pods}) == len({each.member.user for each in pods}) == 3
    assert len({sort_of("ns", "u" * 3000 + ending, "app", {}) for ending in "ab"}) == 2
    assert sort_of("ns", "ada", "train-17", {"cpu": 1}) == "ns/ada/train-/cpu=1", "as earlier releases stored it"


def test_groups_and_claims_name_their_limits():
    decoders = {"PodGroup": decode_group, "PersistentVolumeClaim": decode_claim}
    objects = [each for each in extremes.other_objects(random.Random(0)) if each["kind"] in decoders]
    records = dict(decoders[each["kind"]](wire.encode(each)) for each in objects)
    assert {key: each.invalid for key, each in records.items() if each.invalid} == {
        "tenant/many-resources": "the number of resources in spec.minResources is 1,000, and the limit is 32",
        "tenant/many-roles": "the number of roles in spec.minTaskMember is 5,000, and the limit is 1,000",
        "tenant/long-role": "the length of a name in spec.minTaskMember is 100,000, and the limit is 253",
        "tenant/picky": "the number of conditions in its selector is 5,000, and the limit is 1,000",
    }
    assert all(len(wire.encode(each)) < 2000 for each in records.values())
    site = Site(node("n"), *records.values(), record(odd_pod("p", extremes.claims(["picky"])))).settle()
    assert f"the limit is {limits.CONDITIONS:,}" in site.wait("p").detail


def test_what_lies_beside_deep_nesting_is_read():
    text = '{"before": "]}\\"{[", "deep": %s, "after": [1]}' % extremes.nested(20_000)  # noqa: UP031
    found = decode_leniently(msgspec.json.decode, text.encode())
    assert (found["before"], found["after"]) == (']}"{[', [1])
