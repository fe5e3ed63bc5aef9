"""The projects' published examples and ours, each stored under its real CRD."""

from collections import Counter

import pytest

from operators.controllers import DATA, EXAMPLES, first_pods, load
from pgsched.sandbox import objects as k
from pgsched.sandbox.client import concurrently
from support import eventually

# How many pods each makes at first, and how many of those must start together.
SIZES = {
    DATA / "jobset/paralleljobs.yaml": (5, 5),
    DATA / "jobset/depends-on.yaml": (1, 1),
    DATA / "jobset/startup-driver-ready.yaml": (1, 1),
    DATA / "jobset/exclusive-placement.yaml": (3, 3),
    DATA / "lws/lws.yaml": (4, 4),
    DATA / "lws/lws-exclusive-placement.yaml": (1, 1),
    DATA / "kuberay/ray-cluster.sample.yaml": (2, 2),
    DATA / "kuberay/ray-job.sample.yaml": (2, 2),
    DATA / "trainer/05-multi-step.yaml": (1, 1),
    DATA / "training-operator/simple.yaml": (2, 2),
    DATA / "training-operator/echo.yaml": (2, 1),
    DATA / "mpi-operator/pi.yaml": (3, 3),
    EXAMPLES / "job.yaml": (4, 4),
    EXAMPLES / "deployment.yaml": (4, 3),
    EXAMPLES / "statefulset.yaml": (3, 3),
    EXAMPLES / "jobset.yaml": (5, 5),
    EXAMPLES / "leaderworkerset.yaml": (3, 3),
    EXAMPLES / "raycluster.yaml": (5, 5),
    EXAMPLES / "rayjob.yaml": (3, 3),
    EXAMPLES / "trainjob.yaml": (4, 4),
    EXAMPLES / "pytorchjob.yaml": (4, 4),
    EXAMPLES / "mpijob.yaml": (3, 3),
}
ROOM = "example.com/room-for"


@pytest.fixture
def install_crds(cluster):
    found = [load(path)[0] for path in DATA.glob("*/*.yaml.gz")]
    kinds = {each["spec"]["names"]["kind"] for each in found}

    def install():
        cluster.create(*found)
        eventually(lambda: kinds <= cluster.discover().keys())

    yield install
    for kind in kinds:  # The API server takes five seconds longer over a CRD that still has objects.
        for each in cluster.list(kind, metadata_only=True):
            cluster.delete(kind, each["metadata"]["name"], each["metadata"]["namespace"])
    concurrently(lambda each: cluster.delete("CustomResourceDefinition", each["metadata"]["name"]), found)
    eventually(lambda: kinds.isdisjoint(cluster.discover()), timeout_s=60)


def test_each_example_binds_whole_or_not_at_all(cluster, install_crds, scheduler, sql):
    cases = {f"{path.parent.name}-{path.stem}".replace(".", "-"): path for path in SIZES}

    def room(name, suffix, pods):
        return k.node(f"{name}-{suffix}", cpu=64, pods=pods, labels={ROOM: name})

    def submit(name):
        def create(obj):
            obj["metadata"]["namespace"] = name
            path = f"{cluster.path(obj['kind'], '', name)}?fieldValidation=Strict"
            return cluster.request("POST", path, obj)

        made, needed = SIZES[cases[name]]
        cluster.create(k.namespace(name), room(name, "a", needed - 1))
        pods = first_pods(create, *(each for each in load(cases[name]) if each["kind"] != "ConfigMap"))
        assert len(pods) == made
        for each in pods:
            each["spec"] |= {"schedulerName": "pgsched", "nodeSelector": {ROOM: name}}
            create(each)

    def waits_for_room():
        pods = cluster.list("Pod")
        assert not [each["metadata"]["name"] for each in pods if "nodeName" in each["spec"]]
        said = [(each["metadata"], str(each["status"].get("conditions"))) for each in pods]
        return {meta["namespace"] for meta, words in said if "Unschedulable" in words}

    def bound():
        return Counter(each["metadata"]["namespace"] for each in cluster.list("Pod", fields="spec.nodeName!="))

    scheduler()
    cluster.create(k.node("first"), k.pod("before-any-crd"))
    eventually(cluster.placements)
    cluster.delete("Pod", "before-any-crd")
    install_crds()
    concurrently(submit, cases)
    eventually(waits_for_room, timeout_s=60, equals=set(cases))
    cluster.create(*(room(name, "b", 1) for name in cases))
    eventually(bound, equals={name: SIZES[path][1] for name, path in cases.items()})
    stored = str(sql("SELECT o::text FROM sched.objects o"))
    assert "elastic-example-echo" in stored
    assert not [word for word in ("LOGLEVEL", "sample_code.py", "mpirun") if word in stored]
