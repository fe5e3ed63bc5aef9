"""The calls that allocate and free claims, on a real API server with DRA's feature gates on."""

import itertools
import json

import msgspec
import pytest

from devices import api_objects as d
from kube.conftest import client, loop, outbox  # noqa: F401
from kube.outbox import created
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.kubernetes.device_claims import decode_claim
from pgsched.integrations.registry import installed, watched
from pgsched.kube import informer
from pgsched.kube.mirror import Mirror
from pgsched.model.api import DONE, Refused
from pgsched.model.constraints import NODE_NAME, Requirement
from pgsched.model.device_claims import AllocatedDevice, PruneClaim, ReleaseClaim, ReserveClaim, claim_ref
from pgsched.model.device_requests import ExtendedNeed
from pgsched.model.devices import DevicesUnknown
from pgsched.sandbox import objects as k
from pgsched.sandbox.control_plane import DRA_GATES, ControlPlane
from pgsched.service.ingest import Facts
from support import consistently, eventually
from support.accounts import account, grant

ON_N = ((Requirement(NODE_NAME, "In", ("n",)),),)


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("gated") / "kubernetes", DRA_GATES) as plane:
        yield plane


@pytest.fixture
def attempt(loop, client):  # noqa: F811
    """Makes a call. It dies before request number `dies_at`, and returns that request instead of an outcome."""
    installed()  # Loading the integrations registers their calls.

    def run(effect, dies_at=None, before=lambda request: None):
        steps, response, numbers = call(effect, Installation()), None, itertools.count()
        while True:
            try:
                request = steps.send(response)
            except StopIteration as end:
                return end.value
            if next(numbers) == dies_at:
                return request
            before(request)
            response = loop.wait(client.send(request, 30))

    return run


def gpus(*names, request="main", **fields):
    return tuple(AllocatedDevice(request, d.DRIVER, "n", name, **fields) for name in names)


def made(cluster, claim):
    (stored,) = cluster.create(claim)
    return claim_ref("{namespace}/{name}".format(**stored["metadata"]), stored["metadata"]["uid"])


def state(cluster, name, namespace="default"):
    """Whether the claim has the finalizer, its devices, and its consumers."""
    claim = cluster.get("ResourceClaim", name, namespace)
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", [])
    consumers = sorted(each["name"] for each in claim["status"].get("reservedFor", []))
    return d.FINALIZER in claim["metadata"].get("finalizers", []), [each["device"] for each in results], consumers


def allocate(cluster, name, *results, consumers=()):
    """As another scheduler would."""
    reserved = [{"resource": "pods", "name": each.name, "uid": each.uid} for each in consumers]
    status = {"allocation": {"devices": {"results": list(results)}}, "reservedFor": reserved}
    cluster.patch("ResourceClaim", name, {"metadata": {"finalizers": [d.FINALIZER]}})
    cluster.patch("ResourceClaim", name, {"status": status}, status=True)


def test_an_allocation_is_written_whole(cluster, attempt):
    tolerations = [{"key": "hot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]
    ways = [{"name": name, "deviceClassName": "nic"} for name in ("fast", "slow")]
    exact = {"list": [{"unset": None}], "text": "a\0b", "unset": None}
    config = [d.opaque(exact), d.opaque({"n": 1}, "net/fast"), d.opaque({"n": 2}, "net"), d.opaque({"n": 3}, "main")]
    cluster.create(d.device_class(config=[d.opaque({"n": 0})]))
    asked = d.request(tolerations=tolerations), {"name": "net", "firstAvailable": ways}
    target, (pod,) = made(cluster, d.claim("c", *asked, config=config)), created(cluster, k.pod("p"))
    devices = (
        *gpus("gpu-0", consumed=(("cores", 500), ("memory", 8000 * 2**30), ("slots", 0))),
        *gpus("nic-0", request="net/slow", binding_conditions=("Up",), failure_conditions=("Lost",)),
    )
    reach, sent = ((*ON_N[0], Requirement("rack", "Exists")),), []
    assert attempt(ReserveClaim(target, pod, devices, reach, ("gpu",)), before=sent.append) == DONE
    assert [each.method for each in sent] == ["PATCH", "GET", "PUT"]

    stored = cluster.get("ResourceClaim", "c")
    allocation = stored["status"]["allocation"]
    share, nic = allocation["devices"]["results"]
    consumed = {"cores": "500m", "memory": "8Gi", "slots": "0"}
    assert share == d.result("gpu-0", tolerations=tolerations, consumedCapacity=consumed, shareID=share["shareID"])
    assert nic == d.result("nic-0", request="net/slow", bindingConditions=["Up"], bindingFailureConditions=["Lost"])
    assert allocation["devices"]["config"] == [
        d.opaque({"n": 0}, "main") | {"source": "FromClass"},
        *(config[index] | {"source": "FromClaim"} for index in (0, 2, 3)),
    ]
    assert allocation["allocationTimestamp"]
    decode = next(each.decode for each in watched(Installation()) if each.name == "resourceclaims")
    mirrored = decode(json.dumps(stored).encode())[1]
    assert (mirrored.devices, set(*mirrored.reach), mirrored.reserved_for) == (devices, set(*reach), (pod.uid,))


def test_a_call_that_dies_at_any_step_can_be_repeated_or_undone(cluster, attempt, loop, client):  # noqa: F811
    target = made(cluster, d.claim("c"))
    pod, other = created(cluster, k.pod("p", gpus=1), k.pod("other"))
    reserve, release = ReserveClaim(target, pod, gpus("gpu-0"), ON_N), ReleaseClaim(target, pod)
    extended = claim_ref("default/p-extended", "")
    make = ReserveClaim(extended, pod, gpus("gpu-1"), ON_N, extended=(ExtendedNeed(k.GPU, "gpu", 1),))
    unmake = ReleaseClaim(extended, pod)

    def named():
        return cluster.get("Pod", "p")["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")

    for step, (first, then) in itertools.product(range(1, 6), ((False, True), (True, True), (True, False))):
        for do, undo in ((reserve, release), (make, unmake)):
            assert attempt(undo if first else do) == DONE
            attempt(do if first else undo, dies_at=step)
            assert attempt(do if then else undo) == DONE
        if then:
            assert (state(cluster, "c"), state(cluster, "p-extended"), named()) == (
                (True, ["gpu-0"], ["p"]),
                (True, ["gpu-1"], ["p"]),
                "p-extended",
            )
        else:
            assert state(cluster, "c") == (False, [], [])
            assert not cluster.get("ResourceClaim", "p-extended") and not named()

    # A write that is still on its way fails after a release, whether or not others use the claim.
    for left in ((False, [], []), (True, ["gpu-0"], ["other"])):
        late = attempt(reserve, dies_at=1)
        assert attempt(release) == DONE
        assert loop.wait(client.send(late, 30)).status == 409 and state(cluster, "c") == left
        attempt(ReserveClaim(target, other, gpus("gpu-0"), ON_N))


def test_what_is_not_ours_to_change_is_left_alone(cluster, attempt):
    pod, other, running = created(cluster, k.pod("p", gpus=1), k.pod("other"), k.pod("running", nodeName="n"))
    old = made(cluster, d.claim("namesake"))
    cluster.delete("ResourceClaim", "namesake")
    assert attempt(ReserveClaim(old, pod, gpus("gpu-0"))) == DONE
    cluster.create(d.claim("namesake"))
    assert attempt(ReserveClaim(old, pod, gpus("gpu-0"))) == DONE and state(cluster, "namesake") == (False, [], [])
    allocate(cluster, "namesake", d.result("gpu-0"))
    by_name = claim_ref("default/namesake", "")
    assert attempt(ReleaseClaim(old, pod)) == attempt(ReleaseClaim(by_name, pod)) == DONE
    refusal = attempt(ReserveClaim(by_name, pod, gpus("gpu-0"), extended=(ExtendedNeed(k.GPU, "gpu", 1),)))
    assert "is not this pod's" in refusal.answer and state(cluster, "namesake") == (True, ["gpu-0"], [])

    def overtaken(name, meanwhile):
        target = made(cluster, d.claim(name))
        effect = ReserveClaim(target, pod, gpus("gpu-0"))
        assert attempt(effect, before=lambda request: request.method == "PUT" and meanwhile(name)) == DONE
        return target

    lost = overtaken("lost", lambda name: allocate(cluster, name, d.result("gpu-1"), consumers=[other]))
    assert attempt(ReleaseClaim(lost, pod)) == DONE and state(cluster, "lost") == (True, ["gpu-1"], ["other"])
    unused = overtaken("unused", lambda name: allocate(cluster, name, d.result("gpu-3")))
    assert attempt(ReleaseClaim(unused, pod)) == DONE and state(cluster, "unused") == (True, ["gpu-3"], [])
    overtaken("deleted", lambda name: cluster.delete("ResourceClaim", name))
    assert not cluster.get("ResourceClaim", "deleted")

    held = d.claim("terminating")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    target = made(cluster, held)
    cluster.delete("ResourceClaim", "terminating")
    assert attempt(ReserveClaim(target, pod, gpus("gpu-0"))) == DONE
    assert state(cluster, "terminating") == (False, [], [])

    target = made(cluster, d.claim("used"))
    allocate(cluster, "used", d.result("gpu-2"), consumers=[running])
    assert attempt(ReleaseClaim(target, running)) == DONE and state(cluster, "used") == (True, ["gpu-2"], ["running"])
    eventually(lambda: cluster.phase("running"), equals="Running")
    cluster.finish("running")
    assert attempt(ReleaseClaim(target, running)) == DONE and state(cluster, "used") == (False, [], [])

    target = made(cluster, d.claim("refused"))
    for devices, classes, answer in (
        (gpus("gpu-0"), ("gone",), '"gone" not found'),
        (gpus("gpu-0", admin_access=True), (), "admin-access"),
        (gpus("Not A Name"), (), "results[0].device: Invalid value"),
    ):
        outcome = attempt(ReserveClaim(target, pod, devices, configured_classes=classes))
        assert isinstance(outcome, Refused) and answer in outcome.answer and "Not A Name" not in outcome.answer
        assert state(cluster, "refused") == (False, [], [])


def test_pruning_takes_a_claim_only_from_the_pods_that_are_over(cluster, attempt):
    consumers = created(cluster, k.pod("gone"), k.pod("waiting"), k.pod("running", nodeName="n"))
    prune = PruneClaim(made(cluster, d.claim("c")))
    allocate(cluster, "c", d.result("gpu-0"), consumers=consumers)
    cluster.delete("Pod", "gone")
    assert attempt(prune) == DONE and state(cluster, "c") == (True, ["gpu-0"], ["running", "waiting"])
    cluster.delete("Pod", "waiting")
    eventually(lambda: cluster.phase("running"), equals="Running")
    cluster.finish("running")
    assert attempt(prune) == attempt(prune) == DONE and state(cluster, "c") == (False, [], [])


def test_pruning_leaves_an_allocation_that_no_scheduler_made(cluster, attempt):
    prune = PruneClaim(made(cluster, d.claim("c")))
    allocate(cluster, "c", d.result("gpu-0"), consumers=created(cluster, k.pod("gone")))
    cluster.patch("ResourceClaim", "c", {"metadata": {"finalizers": None}})
    cluster.delete("Pod", "gone")
    assert attempt(prune) == DONE and state(cluster, "c") == (False, ["gpu-0"], [])


def test_a_pod_that_uses_an_allocation_that_no_scheduler_made_does_not_end_it(cluster, attempt):
    target, (pod,) = made(cluster, d.claim("c")), created(cluster, k.pod("p"))
    allocate(cluster, "c", d.result("gpu-0"))
    assert not decode_claim(json.dumps(cluster.get("ResourceClaim", "c")).encode())[1].preallocated
    cluster.patch("ResourceClaim", "c", {"metadata": {"finalizers": None}})
    assert decode_claim(json.dumps(cluster.get("ResourceClaim", "c")).encode())[1].preallocated
    reserve = ReserveClaim(target, pod, gpus("gpu-0"), preallocated=True)
    assert attempt(reserve) == DONE and state(cluster, "c") == (False, ["gpu-0"], ["p"])
    assert attempt(ReleaseClaim(target, pod)) == DONE and state(cluster, "c") == (False, ["gpu-0"], [])

    cluster.patch("ResourceClaim", "c", {"status": {"allocation": None}}, status=True)
    assert attempt(reserve) == DONE and state(cluster, "c") == (True, ["gpu-0"], ["p"])


def test_configuration_that_json_would_spell_differently_stops_no_write(cluster, attempt):
    config = d.opaque(msgspec.Raw(b'{"z": "<", "a": "%b"}' % (b"x" * 9000)))
    target = made(cluster, d.claim("c", config=[config, config]))
    pod, other = created(cluster, k.pod("p"), k.pod("other"))
    reserve, release = ReserveClaim(target, pod, gpus("gpu-0")), ReleaseClaim(target, pod)
    assert attempt(reserve) == DONE and state(cluster, "c") == (True, ["gpu-0"], ["p"])
    assert attempt(release) == DONE and state(cluster, "c") == (False, [], [])

    # kube-scheduler copies it into the allocation as it is.
    devices = {"results": [d.result("gpu-0")], "config": [config | {"source": "FromClaim"}]}
    status = {
        "allocation": {"devices": devices},
        "reservedFor": [{"resource": "pods", "name": "other", "uid": other.uid}],
    }
    cluster.request(
        "PUT", cluster.path("ResourceClaim", "c/status"), cluster.get("ResourceClaim", "c") | {"status": status}
    )
    assert attempt(reserve) == DONE and state(cluster, "c") == (True, ["gpu-0"], ["other", "p"])
    assert attempt(release) == attempt(release) == DONE and state(cluster, "c") == (True, ["gpu-0"], ["other"])
    assert attempt(ReleaseClaim(target, other)) == DONE and state(cluster, "c") == (False, [], [])


def test_init_containers_reuse_the_devices_of_extended_resources(cluster, attempt):
    for name, init, mains in (("less", 1, [0, 2]), ("alone", 2, [0]), ("more", 3, [1])):
        containers = [k.container(f"main-{index}", gpus=count) for index, count in enumerate(mains)]
        (pod,) = created(cluster, k.pod(name, initContainers=[k.container("init", gpus=init)], containers=containers))
        count = max(init, sum(mains))
        devices, needs = gpus(*(f"gpu-{i}" for i in range(count))), (ExtendedNeed(k.GPU, "gpu", count),)
        outcome = attempt(ReserveClaim(claim_ref(f"default/{name}", ""), pod, devices, ON_N, extended=needs))
        # Kubernetes 1.34 gives a container one request for each resource.
        assert "several requests" in outcome.answer if name == "more" else outcome == DONE
    mappings = cluster.get("Pod", "less")["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert {each["containerName"]: each["requestName"] for each in mappings} == dict.fromkeys(
        ("init", "main-1"), "container-2-request-2"
    )


def test_the_pods_of_one_claim_do_not_outdate_each_others_writes(cluster, outbox, client, monkeypatch):  # noqa: F811
    statuses, send = [], client.send

    async def noting(*arguments):
        response = await send(*arguments)
        statuses.append(response.status)
        return response

    monkeypatch.setattr(client, "send", noting)
    target, pods = made(cluster, d.claim("c")), created(cluster, *k.pods("p", 20))
    effects = [ReserveClaim(target, pod, gpus("gpu-0"), ON_N) for pod in pods]
    outbox.submit(*effects)
    assert [outbox.outcome(each) for each in effects] == [DONE] * 20 and statuses == [200] * 40
    assert len(state(cluster, "c")[2]) == 20


def test_what_cannot_be_read_is_noted_until_it_is_listed(cluster, control_plane, loop, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(informer, "POLL_S", 0.2)
    monkeypatch.setattr(informer, "WATCH_S", 1)
    cluster.create(d.claim("c"), d.taint_rule("r"))
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "config", account(cluster, "late"))
    collections = [each for each in watched(Installation()) if each.if_denied and "/resource.k8s.io/" in each.path]
    mirror, facts = Mirror(loop.connect(kubeconfig), collections, {}), Facts()

    async def follow():
        while True:
            for batch in await mirror.take():
                facts.add(batch)

    def keys(unknown):
        return {key for (kind, key), row in dict(facts.rows).items() if row and (kind is DevicesUnknown) == unknown}

    loop.start(mirror.run())
    loop.start(follow())
    denied = {"resourceslices", "deviceclasses", "resourceclaims", "devicetaintrules.v1alpha3"}
    eventually(lambda: (len(facts.caught_up), keys(True), keys(False)), equals=(6, denied, set()))
    grant(cluster, "late", ("resource.k8s.io", ["*"], ["list", "watch"]))
    eventually(lambda: (keys(True), keys(False)), equals=(set(), {"default/c", "v1alpha3/r"}))
    cluster.delete("ClusterRoleBinding", "late")
    eventually(lambda: (keys(True), keys(False)), equals=(denied, set()))


def test_every_kind_of_claim_from_pod_to_binding(cluster, controllers, scheduler, webhook, pgsched):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"], "bindsToNode": True}
    devices = [
        *map(d.device, ("shared-0", "gpu-0", "gpu-1", "raced-0", "raced-1", "ruled-0")),
        d.device("hot-0", taints=[{"key": "hot", "effect": "NoSchedule"}]),
        d.device("fabric-0", **conditions),
        d.device("nic-0", allowMultipleAllocations=True, capacity={"rate": {"value": "10"}}),
    ]
    rate = d.request("nic", capacity={"requests": {"rate": "4"}})
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    cluster.create(
        k.node("n"),
        d.resource_slice("n", *devices),
        d.taint_rule("rule", device="ruled-0"),
        d.device_class(extendedResourceName=k.GPU, config=[d.opaque({"key": "hunter2"})]),
        *map(d.device_class, ("shared", "raced", "ruled", "hot", "fabric", "nic")),
        *(d.claim(name, d.request(name), config=[d.opaque({"key": "hunter2"})]) for name in ("shared", "ruled", "hot")),
        d.claim("tolerant", d.request("ruled", tolerations=[{"key": "broken", "operator": "Exists"}])),
        d.claim("admin", d.request("shared", adminAccess=True)),
        d.claim("fabric", d.request("fabric")),
        d.claim("raced", d.request("raced"), namespace="tenant"),
        d.template("rate", rate),
    )
    leader = scheduler()

    # While its finalizer is on its way, someone else gives the claim the other device.
    webhook.intercept("tenant", "resourceclaims")
    cluster.create(d.using("raced", namespace="tenant"))
    eventually(lambda: webhook.calls)
    theirs = {"allocation": {"devices": {"results": [d.result("raced-1")]}}}
    cluster.patch("ResourceClaim", "raced", {"status": theirs}, "tenant", status=True)
    webhook.release()

    cluster.create(*map(d.using, ("hot", "ruled", "fabric", "admin")), k.pod("extended", "10m", gpus=2))
    cluster.create(
        *(d.using(f"shared-{i}", "shared") for i in range(2)), *(d.using(f"nic-{i}", template="rate") for i in range(3))
    )

    def says(pod, words):
        eventually(lambda: words in cluster.condition(pod).get("message", ""), f"{pod} says {words}")

    says("hot", "taint")
    says("ruled", "taint")
    cluster.create(d.using("tolerant"))
    eventually(lambda: {"shared-0", "shared-1", "extended", "admin", "tolerant"} <= cluster.placements().keys())
    assert state(cluster, "shared") == (True, ["shared-0"], ["shared-0", "shared-1"])
    assert state(cluster, "admin") == (True, ["shared-0"], ["admin"])
    extended = cluster.get("Pod", "extended")["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
    assert state(cluster, extended) == (True, ["gpu-0", "gpu-1"], ["extended"])
    assert "hunter2" in json.dumps(cluster.get("ResourceClaim", extended)["status"])
    eventually(lambda: len(cluster.placements("nic-")), equals=2)

    def report(condition):
        eventually(lambda: state(cluster, "fabric"), equals=(True, ["fabric-0"], ["fabric"]))
        consistently(lambda: not cluster.placements("fabric"), for_s=0.5)
        true = {"type": condition, "status": "True", "reason": "Test", "lastTransitionTime": "2026-01-01T00:00:00Z"}
        reported = {"driver": d.DRIVER, "pool": "n", "device": "fabric-0", "conditions": [true | {"message": ""}]}
        cluster.patch("ResourceClaim", "fabric", {"status": {"devices": [reported]}}, status=True)

    report("Lost")
    eventually(lambda: not cluster.get("ResourceClaim", "fabric")["status"].get("devices"), "it is freed")
    report("Attached")
    eventually(lambda: cluster.placements("fabric"))

    eventually(lambda: cluster.placements("raced"))
    assert state(cluster, "raced", "tenant") == (True, ["raced-1"], ["raced"])

    cluster.delete("Pod", next(iter(cluster.placements("nic-"))))
    eventually(lambda: len(cluster.placements("nic-")), "the controller frees a share for the third", equals=2)
    assert not cluster.placements("hot") and not cluster.placements("ruled")
    pgsched("check", "--kubeconfig", cluster.kubeconfig)
    assert "hunter2" not in leader.log + pgsched("dump").stdout and "Traceback" not in leader.log
