"""DRA's objects, from JSON to records, and the claim for a pod's extended resources."""

import json
import random

import msgspec
import pytest

from devices import api_objects as d
from pgsched.integrations.kubernetes import requests, wire
from pgsched.integrations.kubernetes.device_claims import decode_claim
from pgsched.integrations.kubernetes.devices import decode_class, decode_rule, decode_slice
from pgsched.integrations.kubernetes.extended_claims import layout
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.model.constraints import NOTHING, Requirement
from pgsched.model.device_claims import AllocatedDevice
from pgsched.model.device_requests import Alternative, ClaimSpec, DeviceConstraint, DeviceRequest, ExtendedNeed
from pgsched.model.devices import Attribute, Capacity, Device, DeviceTaintRule
from pgsched.model.pods import ClaimRef
from pgsched.model.taints import Taint, Toleration
from pgsched.sandbox import objects as k

RACK = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}]}


def read(decode, manifest):
    return decode(json.dumps(manifest).encode())[1]


def allocated(claim, *results, **status):
    return claim | {"status": {"allocation": {"devices": {"results": list(results)}}, **status}}


def test_a_device_is_read_whole():
    policy = {"default": "1", "validRange": {"min": "500m", "step": "500m"}}
    written = {
        "name": "a",
        "attributes": {"on": {"bool": True}, "index": {"int": 1}, "cuda": {"version": "9.0.0"}},
        "capacity": {"memory": {"value": "1Ki", "requestPolicy": policy}},
        "allowMultipleAllocations": True,
        "consumesCounters": [{"counterSet": "card", "counters": {"slices": {"value": "2"}}}],
        "taints": [{"key": "hot", "effect": "NoExecute", "timeAdded": None}, {"key": "note", "effect": "None"}],
        "nodeSelector": RACK,
        "bindsToNode": True,
        "bindingConditions": ["Attached"],
        "bindingFailureConditions": ["Lost"],
    }
    counters = [{"name": "card", "counters": {"slices": {"value": "7"}}}]
    found = read(
        decode_slice,
        d.resource_slice("", written, {"name": "b"}, perDeviceNodeSelection=True, sharedCounters=counters),
    )
    assert found.counter_sets == (("card", (("slices", 7000),)),)
    assert found.devices == (
        Device(
            "a",
            (("cuda", Attribute("version", "9.0.0")), ("index", Attribute("int", 1)), ("on", Attribute("bool", True))),
            (("memory", Capacity(1024_000, 1000, least=500, step=500)),),
            shareable=True,
            counters=(("card", (("slices", 2000),)),),
            taints=(Taint("hot", "NoExecute"),),
            reach=((Requirement("rack", "In", ("a",)),),),
            binds_to_node=True,
            binding_conditions=("Attached",),
            failure_conditions=("Lost",),
        ),
        Device("b", reach=(NOTHING,)),
    )


@pytest.mark.parametrize(
    ("fields", "spec", "named"),
    [
        ({"attributes": {"numa": {"ints": [0, 1]}}}, {}, "attribute numa"),
        ({"nodeAllocatableResources": {"cpu": {}}}, {}, "nodeAllocatableResources"),
        ({"capacity": {"memory": {"value": "1", "requestPolicy": {"new": 1}}}}, {}, "capacity memory"),
        ({"capacity": {"memory": {"value": "8Ei"}}}, {}, "capacity memory"),
        ({}, {"skipNodeOperations": ["*"]}, "spec.skipNodeOperations"),
    ],
)
def test_a_device_of_an_unknown_form_is_marked_and_keeps_its_counters(fields, spec, named):
    counters = [{"counterSet": "card", "counters": {"slices": {"value": "1"}}}]
    (device,) = read(
        decode_slice, d.resource_slice("n", d.device("a", consumesCounters=counters, **fields), **spec)
    ).devices
    assert named in device.unsupported and device.counters


def test_classes_and_rules():
    found = read(decode_class, d.device_class(config=[d.opaque({"key": "hunter2"})], extendedResourceName=k.GPU))
    assert (found.has_config, found.extended_resource, found.unsupported) == (True, k.GPU, "")
    assert "hunter2" not in repr(found)
    assert "selectors.sql" in read(decode_class, d.device_class(selectors=[{"sql": "true"}])).unsupported

    def rule(manifest):
        return decode_rule("v1", json.dumps(manifest).encode())[1]

    assert rule(d.taint_rule("r", pool="n")) == DeviceTaintRule("v1/r", Taint("broken", "NoSchedule"), pool="n")
    assert rule(d.taint_rule("r", "None")) is None
    assert rule(d.taint_rule("r") | {"spec": {"taint": {"key": "a", "effect": "NoSchedule"}}}) is None


def test_a_claim_is_read_without_its_configuration_and_shares_its_spec():
    ways = [
        {"name": "huge", "deviceClassName": "gpu", "count": 33},
        {"name": "all", "deviceClassName": "gpu", "allocationMode": "All", "tolerations": [{"operator": "Exists"}]},
    ]
    asked = d.request(selectors=d.cel("true"), count=2, capacity={"requests": {"memory": "1500m"}})
    first, second = (
        read(
            decode_claim,
            d.claim(
                secret,
                asked,
                {"name": "any", "firstAvailable": ways},
                constraints=[{"distinctAttribute": "a/b", "requests": ["main"]}],
                config=[d.opaque({"key": f"hunter{secret}"})],
            ),
        )
        for secret in "12"
    )
    assert first.spec == ClaimSpec(
        (
            DeviceRequest("main", (Alternative("main", "gpu", ("true",), 2, capacity=(("memory", 1500),)),)),
            DeviceRequest("any", (Alternative("any/all", "gpu", count=None, tolerations=(Toleration(),)),)),
        ),
        (DeviceConstraint("a/b", distinct=True, requests=("main",)),),
    )
    assert first.spec is second.spec and not first.unsupported and "hunter" not in repr(first)


ODD_CLAIMS = {
    "requests.exactly.derived": d.claim("c", d.request(derived=[])),
    "requests.atMost": d.claim("c", {"name": "main", "atMost": {}}),
    "the form of request main": d.claim("c", {"name": "main"}),
    "allocationMode": d.claim("c", d.request(allocationMode="Some")),
    "a selector": d.claim("c", d.request(selectors=[{}])),
    "a toleration": d.claim("c", d.request(tolerations=[{"operator": "Gt"}])),
    "constraints.sameRack": d.claim("c", constraints=[{"sameRack": True}]),
    "the form of a constraint": d.claim("c", constraints=[{}]),
    "devices.alignment": d.claim("c", alignment={}),
    "the form of its spec": d.claim("c", d.request(count="many")),
    "the amount of a capacity": d.claim("c", d.request(capacity={"requests": {"memory": "1e30"}})),
    "the number of devices": d.claim("c", d.request(count=2**62)),
    "the size in bytes": d.claim("c", d.request(selectors=d.cel(*["x" * 10_000] * 32))),
    "the number of resources": d.claim("c", d.request(capacity={"requests": {f"c{i}": "1" for i in range(33)}})),
}


@pytest.mark.parametrize("named", ODD_CLAIMS)
def test_a_claim_of_an_unknown_form_is_marked_and_its_devices_count(named):
    found = read(decode_claim, allocated(ODD_CLAIMS[named], d.result("gpu-0")))
    assert named in found.unsupported
    assert found.devices == (AllocatedDevice("main", d.DRIVER, "n", "gpu-0"),)
    assert len(msgspec.msgpack.encode(found)) < 1000


def test_a_claims_consumers_and_conditions():
    result = d.result("a", bindingConditions=["A", "B"], bindingFailureConditions=["F"], shareID="s")

    def state(**conditions):
        reported = [{"type": name, "status": status} for name, status in conditions.items()]
        found = read(decode_claim, allocated(d.claim("c"), result, devices=[result | {"conditions": reported}]))
        return found.awaited, found.failed

    assert [state(), state(A="True", B="False"), state(A="True", B="True", F="False"), state(F="True")] == [
        ("A", ""),
        ("B", ""),
        ("", ""),
        ("A", "F"),
    ]
    group = {"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "uid": "g"}
    found = read(decode_claim, allocated(d.claim("c"), result, reservedFor=[group]))
    assert (found.unsupported, found.reserved_for) == ("a reservation for podgroups", ("g",))
    assert found.devices[0].consumed == ()


def test_any_bound_pod_names_its_claims():
    entries = [{"name": name, "resourceClaimTemplateName": "t"} for name in ("made", "awaited", "needless")]
    pod = k.pod(
        "p", schedulerName="other", nodeName="n", resourceClaims=[*entries, {"name": "a", "resourceClaimName": "b"}]
    )
    pod["status"] = {
        "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "p-made"}, {"name": "needless"}],
        "extendedResourceClaimStatus": {"resourceClaimName": "p-extended"},
    }
    found = read(lambda raw: decode_pod({"pgsched"}, raw), pod)
    assert found.resource_claims == (
        ClaimRef("made", "p-made", True),
        ClaimRef("awaited", "", True),
        ClaimRef("a", "b"),
    )
    assert found.extended_claim == "p-extended"


def test_an_extended_claim_has_the_effective_count_and_no_device_in_two_running_containers():
    rng = random.Random(1)
    for _ in range(200):
        inits = [
            k.container(f"i{i}", gpus=rng.randrange(6), restartPolicy=rng.choice(["", "Always"])) for i in range(3)
        ]
        mains = [k.container(f"m{i}", gpus=rng.randrange(3)) for i in range(2)]
        pod = wire.decode(json.dumps(k.pod("p", initContainers=inits, containers=mains)), wire.Pod)
        effective = requests.effective(pod).get(k.GPU, 0)
        found = layout(pod.spec, (ExtendedNeed(k.GPU, "gpu", effective),))
        devices = found.request_of_each_device
        assert len(devices) == effective
        lasting = set()
        for container in inits + mains:
            given = {each["requestName"] for each in found.mappings if each["containerName"] == container["name"]}
            count, asked = sum(map(devices.count, given)), int(container["resources"]["requests"].get(k.GPU, 0))
            assert count >= asked and not given & lasting
            if container.get("restartPolicy") != "":
                assert count == asked
                lasting |= given
