"""Pods, from JSON to records."""

import json

import pytest

from pgsched.integrations.kubernetes.daemon_sets import decode_daemon_set
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.model.constraints import NODE_NAME, NOTHING, Constraints, HostPort, PodTerm, Requirement, Spread
from pgsched.model.pods import ClaimUse
from pgsched.model.resources import INT64_MAX
from pgsched.model.taints import Toleration
from pgsched.model.workload import Topology
from pgsched.sandbox import objects as k

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
VGPU = {"resources": {"limits": {"volcano.sh/vgpu-number": "1"}}}
APP_ID = "yunikorn.apache.org/app-id"
INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
APP = Requirement("app", "In", ("a",))


def decoded(*, status=None, metadata=None, **options):
    pod = k.pod("p", **options) | {"status": status or {}}
    pod["metadata"] |= {"uid": "u", "resourceVersion": "7", **(metadata or {})}
    key, record = decode_pod({"pgsched", "volcano", "yunikorn"}, json.dumps(pod).encode())
    assert key == "u"
    return record


def asks(name="c", sidecar=False, **requests):
    return {"name": name, "resources": {"requests": requests}} | ({"restartPolicy": "Always"} if sidecar else {})


def pod_level(cpu):
    return {"containers": [asks()], "resources": {"requests": {"cpu": cpu}}}


def resized(actual, allocated, *conditions):
    status = {"name": "c", "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    return {"containerStatuses": [status], "conditions": conditions}


REQUESTS = {
    "containers add up": ({"containers": [asks(cpu="1", memory="1Ki"), asks(cpu=".5")]}, {"cpu": 1500, "memory": 1024}),
    "only the sum is rounded": ({"containers": [asks(cpu="500u"), asks(cpu="500u")]}, {"cpu": 1}),
    "zeros are dropped": ({"containers": [asks(cpu="0")]}, {}),
    "an init container counts where it is larger": (
        {"containers": [asks(cpu="1", memory="5")], "initContainers": [asks(cpu="3", memory="1")]},
        {"cpu": 3000, "memory": 5},
    ),
    "an init container runs beside the sidecars before it": (
        {"containers": [asks(cpu="1")], "initContainers": [asks(sidecar=True, cpu="2"), asks(cpu="3")]},
        {"cpu": 5000},
    ),
    "but not beside those after it": (
        {"containers": [asks(cpu="2")], "initContainers": [asks(cpu="3"), asks(sidecar=True, cpu="2")]},
        {"cpu": 4000},
    ),
    "pod-level requests replace those they name, and overhead comes last": (
        {
            "containers": [asks(cpu="1", memory="5")],
            "resources": {"requests": {"cpu": "4"}},
            "overhead": {"cpu": "100m", "memory": "1"},
        },
        {"cpu": 4100, "memory": 6},
    ),
    "a pod that shrinks as a whole keeps what the node has granted it": (
        {**pod_level("1"), "status": {"allocatedResources": {"cpu": "3"}}},
        {"cpu": 3000},
    ),
    "and what it still has": (
        {**pod_level("1"), "status": {"resources": {"requests": {"cpu": "2"}}}},
        {"cpu": 2000},
    ),
    "a pod that cannot grow as a whole keeps its size": (
        {
            **pod_level("400"),
            "status": {"allocatedResources": {"cpu": "2"}, "conditions": [INFEASIBLE]},
        },
        {"cpu": 2000},
    ),
    "a shrinking init container keeps what it has": (
        {
            "containers": [asks("main")],
            "initContainers": [asks(cpu="2")],
            "status": {"initContainerStatuses": resized("5", "5")["containerStatuses"]},
        },
        {"cpu": 5000},
    ),
    "a shrinking pod keeps what it has": ({"containers": [asks(cpu="1")], "status": resized("2", "1")}, {"cpu": 2000}),
    "or has been given": ({"containers": [asks(cpu="1")], "status": resized("1", "3")}, {"cpu": 3000}),
    "a growing pod takes what it asks": ({"containers": [asks(cpu="4")], "status": resized("2", "2")}, {"cpu": 4000}),
    "unless that is infeasible": (
        {
            "containers": [asks(cpu="400")],
            "status": resized("2", "2", INFEASIBLE),
        },
        {"cpu": 2000},
    ),
    "sums do not wrap": (
        {"containers": [asks(cpu="9e18", memory=str(INT64_MAX)), asks(memory=str(INT64_MAX))]},
        {"cpu": INT64_MAX, "memory": INT64_MAX},
    ),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_effective_requests(name):
    options, expected = REQUESTS[name]
    assert decoded(**options).requests == expected | {"pods": 1}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def term(**fields):
    return {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "a"}}, **fields}


def spread(**fields):
    return [{"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", **term(**fields)}]


CONSTRAINTS = {
    "the node selector joins every term": (
        {
            "nodeSelector": {"app": "a"},
            "affinity": node_affinity(
                expression("gpus", "Gt", "4"),
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]},
            ),
        },
        "node_terms",
        ((APP, Requirement("gpus", "Gt", ("4",))), (APP, Requirement(NODE_NAME, "In", ("n",)))),
    ),
    "a node selector alone": ({"nodeSelector": {"app": "a"}}, "node_terms", ((APP,),)),
    "empty and malformed terms match nothing": (
        {"affinity": node_affinity({}, expression("gpus", "Gt", "many"))},
        "node_terms",
        (NOTHING, NOTHING),
    ),
    "an empty preference is skipped": (
        {
            "affinity": {
                "nodeAffinity": {
                    PREFERRED: [
                        {"weight": 5, "preference": {}},
                        {"weight": 9, "preference": expression("app", "In", "a")},
                    ]
                }
            }
        },
        "preferred_nodes",
        ((9, (APP,)),),
    ),
    "tolerations": (
        {
            "tolerations": [
                {"operator": "Exists"},
                {"key": "k", "effect": "NoSchedule"},
                {"key": "n", "operator": "Near"},
            ]
        },
        "tolerations",
        (Toleration(), Toleration("k", "NoSchedule", "")),
    ),
    "a toleration that compares": (
        {"tolerations": [{"key": "sla", "operator": "Gt", "value": "900"}]},
        "tolerations",
        (Toleration("sla", "", "900", "Gt"),),
    ),
    "the features that a kubelet must declare": (
        {
            "hostNetwork": True,
            "hostUsers": False,
            "initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}],
            "containers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}],
        },
        "node_features",
        ("RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport", "VolumeBindMountOptions"),
    ),
    "ordinary restart rules and host networking need none": (
        {"hostNetwork": True, "containers": [{"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{}]}]},
        "node_features",
        (),
    ),
    "host ports of containers and sidecars": (
        {
            "containers": [{"ports": [{"containerPort": 1}, {"hostPort": 80}]}],
            "initContainers": [
                {"ports": [{"hostPort": 81}]},
                {"restartPolicy": "Always", "ports": [{"hostPort": 53, "protocol": "UDP", "hostIP": "10.0.0.1"}]},
            ],
        },
        "ports",
        (HostPort(53, "UDP", "10.0.0.1"), HostPort(80)),
    ),
    "a term's scope is its own namespace unless it names one": (
        {"affinity": {"podAffinity": {REQUIRED: [term(), term(namespaces=["x"]), term(namespaceSelector={})]}}},
        "near",
        (PodTerm("zone", (APP,), ("default",)), PodTerm("zone", (APP,), ("x",)), PodTerm("zone", (APP,), (), ())),
    ),
    "preferred anti-affinity weighs against": (
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 3, "podAffinityTerm": term()}]}}},
        "preferred_pods",
        ((-3, PodTerm("zone", (APP,), ("default",))),),
    ),
    "spread takes the pod's own values for the keys that it has": (
        {"labels": {"rev": "2"}, "topologySpreadConstraints": spread(matchLabelKeys=["rev", "absent"], minDomains=3)},
        "spreads",
        (Spread("zone", (APP, Requirement("rev", "In", ("2",))), "default", 2, min_domains=3),),
    ),
    "an empty spread selector counts no pod": (
        {"topologySpreadConstraints": spread(labelSelector={}, nodeTaintsPolicy="Honor", nodeAffinityPolicy="Ignore")},
        "spreads",
        (Spread("zone", NOTHING, "default", 2, honor_affinity=False, honor_taints=True),),
    ),
    "images are named as nodes list them": (
        {"containers": [{"image": "host:5000/a"}, {"image": "b:1"}, {"image": "c@sha256:00"}]},
        "images",
        ("host:5000/a:latest", "b:1", "c@sha256:00"),
    ),
    "inline disks": (
        {
            "volumes": [
                {"gcePersistentDisk": {"pdName": "d", "readOnly": True}},
                {"awsElasticBlockStore": {"volumeID": "v", "readOnly": True}},
                {"rbd": {"monitors": ["m", "n"], "pool": "p", "image": "i"}},
            ]
        },
        "disks",
        (("gce/d", True), ("ebs/v", False), ("rbd/m/p/i", False), ("rbd/n/p/i", False)),
    ),
    "whole CPUs of a Guaranteed pod are pinned": (
        {"containers": [asks(cpu="2"), asks(cpu="1500m")], "status": {"qosClass": "Guaranteed"}},
        "exclusive_cpus",
        (2,),
    ),
    "those of another pod are not": ({"cpu": 2, "status": {"qosClass": "Burstable"}}, "exclusive_cpus", ()),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints(name):
    options, field, expected = CONSTRAINTS[name]
    assert getattr(decoded(**options).constraints, field) == expected


OWNED = {"ownerReferences": [{"kind": "Pod", "uid": "driver"}, {"kind": "Job", "name": "j", "controller": True}]}
DIALECTS = {
    "a lone pod is its own app": ({}, "plain", "default/pod:p"),
    "an owned pod is its controller's": ({"metadata": OWNED}, "plain", "default/job:j"),
    "an app id outranks the owner": ({"metadata": OWNED, "labels": {APP_ID: "a"}}, "yunikorn", "default/a"),
    "a group outranks an app id": ({"group": "g", "labels": {APP_ID: "a"}}, "volcano", "default/g"),
    "the scheduler's name outranks a group": (
        {"group": "g", "labels": {APP_ID: "a"}, "schedulerName": "yunikorn"},
        "yunikorn",
        "default/a",
    ),
    "Volcano's pods need no group": ({"schedulerName": "volcano", "metadata": OWNED}, "volcano", "default/job:j"),
    "NUL cannot be stored": ({"annotations": {APP_ID: "a\0'\ud800"}}, "yunikorn", "default/a\ufffd'\ufffd"),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialect_and_app(name):
    options, dialect, app = DIALECTS[name]
    pod = decoded(**options)
    assert (pod.member.dialect, pod.app) == (dialect, app)


TOPOLOGY = "kueue.x-k8s.io/podset-{}-topology"
MEMBERS = {
    "a gang that we read makes up for one that we do not": (
        {"group": "g", "labels": {"scheduling.x-k8s.io/pod-group": "g"}},
        "unsupported",
        "",
    ),
    "so does being in a task group": (
        {"annotations": {"yunikorn.apache.org/task-group-name": "w", "pod-group-name": "g"}},
        "unsupported",
        "",
    ),
    "never preempts": ({"preemptionPolicy": "Never"}, "may_preempt", False),
    "a deadline is a run time": ({"activeDeadlineSeconds": 60}, "run_time_s", 60),
    "a deadline is known to be enforced": ({"activeDeadlineSeconds": 60}, "deadline_s", 60),
    "the shorter run time holds": (
        {"activeDeadlineSeconds": 9000, "annotations": {"pgsched.io/run-time": " 1h30m "}},
        "run_time_s",
        5400,
    ),
    "a required topology bounds a preferred one": (
        {"annotations": {TOPOLOGY.format("required"): "zone", TOPOLOGY.format("preferred"): "rack"}},
        "topology",
        Topology("rack", False, within="zone"),
    ),
    "Volcano's protection holds for a plain pod": (
        {"annotations": {"volcano.sh/preemptable": "false"}},
        "preemptable",
        False,
    ),
}


@pytest.mark.parametrize("name", MEMBERS)
def test_membership(name):
    options, field, expected = MEMBERS[name]
    assert getattr(decoded(**options).member, field) == expected


@pytest.mark.parametrize(
    ("options", "field", "named"),
    [
        ({"containers": [{"resources": {"limits": {"volcano.sh/gpu-memory": "1"}}}]}, "unsupported", "gpu-memory"),
        ({"initContainers": [VGPU], "schedulerName": "yunikorn"}, "unsupported", "volcano.sh/vgpu-number"),
        ({"labels": {"scheduling.x-k8s.io/pod-group": "g"}, "schedulerName": "volcano"}, "unsupported", "pod-group"),
        ({"annotations": {"pod-group-name": "g"}}, "unsupported", "pod-group-name"),
        ({"schedulingGroup": {"podGroupName": "g"}, "schedulerName": "volcano"}, "unsupported", "spec.schedulingGroup"),
        ({"workloadRef": {"name": "w", "podGroup": "g"}}, "unsupported", "spec.workloadRef"),
        ({"annotations": {"pgsched.io/run-time": "soon"}}, "warnings", "pgsched.io/run-time"),
        ({"annotations": {TOPOLOGY.format("required"): "not a key"}}, "invalid", "podset-required-topology"),
        ({"annotations": {TOPOLOGY.format("preferred"): "not a key"}}, "warnings", "podset-preferred-topology"),
        ({"annotations": {"volcano.sh/numa-topology-policy": "strict"}}, "invalid", "numa-topology-policy"),
        ({"affinity": node_affinity(expression("gpus", "Gt", "many"))}, "warnings", "nodeAffinity: term 1"),
        ({"annotations": {"volcano.sh/numa-topology-policy": "restricted"}}, "warnings", "only Guaranteed pods"),
        ({"cpu": "1" * 300}, "invalid", "resources.requests"),
        (
            {"affinity": {"podAntiAffinity": {REQUIRED: [term(labelSelector=expression("app", "In", "a b"))]}}},
            "invalid",
            "podAntiAffinity",
        ),
    ],
)
def test_what_cannot_be_obeyed_is_named(options, field, named):
    assert named in str(getattr(decoded(**options).member, field))


def test_the_facts_of_a_pod():
    volumes = [{"name": "a", "persistentVolumeClaim": {"claimName": "c"}}, {"name": "b", "ephemeral": {}}]
    waiting = decoded(volumes=volumes, schedulingGates=[{"name": "g"}], metadata=OWNED)
    assert waiting.claims == (ClaimUse("c"), ClaimUse("p-b", ephemeral=True))
    assert (waiting.gated, waiting.version, waiting.owner_pods, waiting.phase) == (True, "7", ("driver",), "Pending")

    conditions = [
        {"type": "Ready", "status": "True"},
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": "1970-01-01T00:01:00Z"},
    ]
    leaving = decoded(
        nodeName="n",
        namespace="kube-system",
        status={"phase": "Unknown", "conditions": conditions},
        metadata={"deletionTimestamp": "1970-01-01T00:02:00Z", "deletionGracePeriodSeconds": 30},
    )
    assert (leaving.phase, leaving.ready, leaving.critical) == ("Running", True, True)
    assert (leaving.started_at, leaving.deleted_at, leaving.gone_by, leaving.version) == (60, 90, 120, "")


def stamp(minute):
    return f"1970-01-01T{minute // 60:02}:{minute % 60:02}:00Z"


def exited(minute, code=0):
    return {"terminated": {"exitCode": code, "finishedAt": stamp(minute)}}


WAITING, RUNNING = {"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {"startedAt": stamp(41)}}
COLLECTED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]}

# Of a pod that is bound in minute 40: its restart policy, its init and main containers, other status, and its end.
ENDS = {
    "the last container's": ("Never", [exited(41)], [exited(70, 1), exited(50)], {}, 70),
    "one still ran": ("Never", [], [exited(50), RUNNING], {}, None),
    "one was lost": ("Never", [], [exited(50), {"terminated": {"exitCode": 137}}], {}, None),
    "one waited to restart": ("OnFailure", [exited(41)], [WAITING], {}, None),
    "one waited for its image": ("Never", [exited(41)], [exited(50, 1), WAITING], {}, None),
    "only init containers are reported": ("Never", [exited(41)], [], {}, None),
    "an init container failed for good": ("Never", [exited(45, 1), WAITING], [WAITING], {}, 45),
    "an init container was to be retried": ("OnFailure", [exited(45, 1)], [WAITING], {}, None),
    "its node was lost between restarts": ("Always", [], [exited(45, 1)], COLLECTED, None),
    "a clock that is half an hour slow": ("Never", [], [exited(70)], {"startTime": stamp(10)}, 100),
    "a kubelet that took it late": ("Never", [], [exited(70)], {"startTime": stamp(45)}, 70),
}


@pytest.mark.parametrize("name", ENDS)
def test_a_status_gives_an_end_only_if_it_is_the_pods(name):
    policy, inits, mains, other, minute = ENDS[name]
    status = {
        "phase": "Failed",
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(40)}],
        "initContainerStatuses": [{"state": state} for state in inits],
        "containerStatuses": [{"state": state} for state in mains],
    }
    assert decoded(nodeName="n", restartPolicy=policy, status=status | other).ended_at == (minute and 60 * minute)


def test_other_schedulers_pods_are_kept_only_while_they_matter():
    assert decoded(schedulerName="other") is None
    assert decoded(schedulerName="other", nodeName="n", status={"phase": "Succeeded"}) is None
    assert decoded(schedulerName="other", group="g").app == "default/g"
    apart = k.anti_affinity({"app": "a"}, "zone")
    bound = decoded(schedulerName="other", nodeName="n", nodeSelector={"app": "a"}, affinity=apart)
    assert (bound.member, bound.app, bound.constraints.node_terms) == (None, "", None)
    assert bound.constraints.apart == (PodTerm("zone", (APP,), ("default",)),)


@pytest.mark.parametrize(
    "mark", [{"labels": {"app": "volcano-scheduler"}}, {"containers": [{"image": "a/vc-scheduler"}]}]
)
def test_no_tenants_pod_passes_for_volcanos_scheduler(mark):
    def is_rival(namespace):
        raw = json.dumps(k.pod("p", namespace=namespace, schedulerName="other", nodeName="n", **mark)).encode()
        return decode_pod({"pgsched"}, raw, "batch")[1].rival

    trusted = ["volcano-system", "kube-system", "batch"]
    assert list(filter(is_rival, [*trusted, "default", "volcano", "pgsched"])) == trusted


def test_another_schedulers_waiting_pod_is_kept_if_it_is_bound_for_one_node():
    assert decoded(schedulerName="other", status={"nominatedNodeName": "n"}).nominated_node == "n"
    assert decoded(
        schedulerName="other", nodeSelector={k.HOST: "n"}, tolerations=[{"operator": "Exists"}]
    ).constraints == (Constraints(((Requirement(k.HOST, "In", ("n",)),),), tolerations=(Toleration(),)))
    assert decoded(schedulerName="other", affinity=node_affinity(expression(k.HOST, "In", "m", "n"))) is None
    either = node_affinity(expression(k.HOST, "In", "n"), expression("pool", "In", "a"))
    assert decoded(schedulerName="other", affinity=either) is None


def test_a_daemon_sets_pod_is_foreseen_as_its_controller_and_the_api_server_will_make_it():
    container = {"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "memory": "5"}}}
    manifest = k.manifest("apps/v1", "DaemonSet", "d", "ops", spec={"template": {"spec": {"containers": [container]}}})
    key, found = decode_daemon_set(json.dumps(manifest).encode())
    assert (key, found.template.requests) == ("ops/d", {"cpu": 1000, "memory": 5, "pods": 1})
    assert Toleration("node.kubernetes.io/unschedulable", "NoSchedule") in found.template.constraints.tolerations


def test_secrets_are_not_kept():
    container = k.container(env=[{"name": "KEY", "value": "s3cret"}], command=["s3cret"], args=["s3cret"])
    notes = {"kubectl.kubernetes.io/last-applied-configuration": "s3cret", "note": "s3cret"}
    assert "s3cret" not in repr(decoded(containers=[container], annotations=notes))
