"""YuniKorn's workloads on a real scheduler, database and API server."""

from pathlib import Path

import yaml

from pgsched.sandbox import objects as k
from support import eventually
from yunikorn.builders import Y, manifest, queues_yaml, task_group

EXAMPLES = Path(__file__).parents[2] / "examples/yunikorn"


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def placeholders(cluster, app):
    return {each["metadata"]["uid"]: each for each in cluster.list("Pod", labels=f"{Y}app-id={app}")}


def events(cluster, name):
    return {each["reason"]: each["message"] for each in cluster.list("Event", fields=f"involvedObject.name={name}")}


def test_gangs_outlive_crashes_while_they_reserve_run_and_time_out(cluster, scheduler, sql):
    driver, *executors = example("spark-gang.yaml")
    too_large = {"gang": [task_group("a", 2, 5)], "queue": "root.analytics.spark"}
    cluster.create(*example("queues.yaml"), driver)
    leader = scheduler()
    made = eventually(lambda: len(found := placeholders(cluster, "spark-pi")) == 4 and found)
    cluster.create(
        manifest("soft", "500m", options="placeholderTimeoutInSeconds=5", **too_large),
        manifest("hard", options="placeholderTimeoutInSeconds=5 gangSchedulingStyle=Hard", **too_large),
    )
    eventually(lambda: events(cluster, "hard").get("GangScheduling"))
    leader.kill()

    cluster.create(k.node("n", cpu=4))
    leader = scheduler()
    eventually(lambda: "pi-driver" in cluster.placements())
    leader.kill()
    assert len(placeholders(cluster, "spark-pi").keys() & made.keys()) == 3

    cluster.create(*executors)
    scheduler()
    everyone = ["pi-driver", "pi-executor-1", "pi-executor-2", "pi-executor-3", "soft"]
    eventually(lambda: sorted(cluster.placements()), equals=everyone)
    eventually(lambda: cluster.get("Pod", "hard")["status"].get("reason"), equals="ResourceReservationTimeout")
    eventually(lambda: cluster.list("Pod", labels=f"{Y}app-id"), equals=[])
    assert {str(row.pod_uid) for row in sql("SELECT pod_uid FROM audit.placements WHERE pod LIKE 'tg-%'")} == set(made)


def test_a_placeholders_form_and_a_kill(cluster, scheduler, pgsched):
    constraints = {"nodeSelector": {k.HOST: "n"}, "tolerations": [{"key": "batch", "operator": "Exists"}]}
    marks = {"labels": {"team": "red", Y + "username": "root"}, "annotations": {"a": "b", Y + "user.info": "{}"}}
    gang = [task_group("Big_Workers", 2, "250m", **constraints, **marks)]
    first = manifest("p", "250m", app="My_App", gang=gang, priorityClassName="high", imagePullSecrets=[{"name": "s"}])
    settings = k.config_map("yunikorn-configs", {"service.placeholderRunAsUser": "1000"})
    *_, first = cluster.create(k.node("n"), k.priority_class("high", 7), settings, first)
    scheduler()
    eventually(lambda: "p" in cluster.placements())

    (found,) = placeholders(cluster, "My_App").values()
    meta, spec, (container,) = found["metadata"], found["spec"], found["spec"]["containers"]
    assert (meta["name"][:-10], spec["nodeName"]) == ("tg-my-app-big-workers-", "n")
    assert meta["labels"] == {"team": "red", Y + "app-id": "My_App", Y + "queue": "root.default"}
    assert meta["annotations"] == first["metadata"]["annotations"] | {"a": "b", f"internal.{Y}placeholder": "true"}
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": first["metadata"]["uid"]}
    assert meta["ownerReferences"] == [owner | {"controller": False, "blockOwnerDeletion": True}]
    assert (spec["priority"], spec["imagePullSecrets"]) == (7, [{"name": "s"}])
    assert (spec["nodeSelector"], spec["tolerations"][0]) == (constraints["nodeSelector"], *constraints["tolerations"])
    assert (spec["restartPolicy"], spec["terminationGracePeriodSeconds"]) == ("Never", 0)
    assert spec["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert (container["name"], container["image"]) == ("pause", "registry.k8s.io/pause:3.7")
    assert container["resources"] == dict.fromkeys(("requests", "limits"), gang[0]["minResource"])
    assert container["securityContext"] == {
        "privileged": False,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    eventually(
        lambda: {"GangScheduling", "Scheduling", "Scheduled", "PodBindSuccessful"} <= events(cluster, "p").keys()
    )
    eventually(lambda: "NodeAccepted" in events(cluster, "n"))

    pgsched("kill", "default/My_App")
    eventually(lambda: cluster.list("Pod"), equals=[])


def test_dialects_share_a_cluster_and_the_last_valid_queues_survive_a_restart(cluster, scheduler):
    def configure(team):
        data = {"queues.yaml": queues_yaml(f"{{name: team, resources: {{{team}}}}}")}
        cluster.patch("ConfigMap", "yunikorn-configs", {"data": data}, k.HOME_NAMESPACE)

    def spark(*names):
        return [manifest(name, app="spark", queue="root.team", schedulerName="yunikorn") for name in names]

    cluster.create(k.node("n", cpu=5), k.config_map("yunikorn-configs", {}), k.pod_group("g", 2))
    configure("max: {vcore: 2}")
    cluster.create(*spark("y0", "y1", "y2"), *k.pods("v", 2, group="g", schedulerName="volcano"))
    cluster.create(manifest("lost", queue="root.nope", schedulerName="yunikorn"))
    options = "--scheduler-name=yunikorn", "--scheduler-name=volcano", f"--namespace={k.HOME_NAMESPACE}"
    leader = scheduler(*options)
    eventually(lambda: (len(cluster.placements("y")), len(cluster.placements("v"))), equals=(2, 2))
    eventually(lambda: cluster.get("Pod", "lost")["status"].get("reason"), equals="ApplicationRejected")

    configure("maxx: {vcore: 9}")
    assert "queue[root.team].resources.maxx" in eventually(
        lambda: events(cluster, "yunikorn-configs").get("ConfigInvalid")
    )
    leader.kill()
    cluster.create(*spark("y3"))
    scheduler(*options)
    eventually(lambda: cluster.condition("y3").get("reason"), equals="SchedulingSkipped")

    configure("max: {vcore: 9}")
    eventually(lambda: cluster.condition("y3").get("reason") != "SchedulingSkipped")
    eventually(lambda: len(cluster.placements()), equals=5)
