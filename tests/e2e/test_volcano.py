"""Volcano's objects and configuration against a real API server, without Volcano's controller."""

from pathlib import Path

import yaml

from pgsched.sandbox import objects as k
from support import consistently, eventually

EXAMPLES = Path(__file__).parents[2] / "examples" / "volcano"
CONFIG_MAP, KEY = "volcano-scheduler-configmap", "volcano-scheduler.conf"
LIKE_VOLCANO = {"labels": {"app": "volcano-scheduler"}, "schedulerName": "other", "nodeName": "n0"}


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


def status(cluster, kind, name):
    return (cluster.get(kind, name) or {}).get("status", {})


def group_state(cluster, name):
    found = status(cluster, "PodGroup", name)
    return found.get("phase"), [(each["type"], each["reason"]) for each in found.get("conditions", [])]


def waits_with(cluster, pod, reason, *words):
    def check():
        found = cluster.condition(pod)
        return found.get("reason") == reason and all(word in found["message"] for word in words)

    eventually(check, f"{pod} is {reason} for {words}")


def notes(cluster, reason, namespace):
    return [each["message"] for each in cluster.list("Event", namespace) if each["reason"] == reason]


def test_the_examples_run_as_their_operators_submit_them(cluster, scheduler):
    cluster.create(k.node("n0", cpu=9), *example("scheduler-config"), *example("queues"))
    scheduler("--scheduler-name", "volcano")
    running = "Running", [("Scheduled", "Scheduled")]

    spark, driver, *executors = example("spark")
    owner = cluster.create(spark, driver)[1]["metadata"]
    eventually(lambda: group_state(cluster, "spark-pi-podgroup"), equals=running)
    for executor in executors:
        reference = {"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"], "controller": True}
        executor["metadata"]["ownerReferences"] = [reference]
    cluster.create(*executors, *example("kuberay"))
    eventually(lambda: len(cluster.placements()), equals=6)

    pytorch, *workers = example("kubeflow")
    cluster.create(pytorch)
    # Its queue's guarantee is no help: the Ray cluster already uses it.
    eventually(
        lambda: group_state(cluster, "pytorch-mnist"), equals=("Pending", [("Unschedulable", "NotEnoughResources")])
    )
    cluster.create(k.node("n1", cpu=6))
    eventually(lambda: group_state(cluster, "pytorch-mnist"), equals=("Inqueue", []))
    cluster.create(*workers)
    eventually(lambda: group_state(cluster, "pytorch-mnist"), equals=running)

    def research():
        found = status(cluster, "Queue", "research")
        return found.get("state"), found.get("running"), found.get("allocated")

    eventually(research, equals=("Open", 2, {"cpu": "11", "memory": "22Gi", "pods": "6"}))
    for worker in workers:
        eventually(lambda worker=worker: cluster.phase(worker["metadata"]["name"]), equals="Running")
        cluster.finish(worker["metadata"]["name"])
    eventually(lambda: group_state(cluster, "pytorch-mnist")[0], equals="Completed")
    assert status(cluster, "PodGroup", "pytorch-mnist")["succeeded"] == 3
    eventually(research, equals=("Open", 1, {"cpu": "5", "memory": "10Gi", "pods": "3"}))
    eventually(lambda: status(cluster, "Queue", "default").get("state"), equals="Open")

    def versions():
        return [each["metadata"]["resourceVersion"] for kind in ("PodGroup", "Queue") for each in cluster.list(kind)]

    eventually(lambda: status(cluster, "Queue", "research")["completed"], equals=1)
    eventually(lambda: status(cluster, "Queue", "analytics")["allocated"].get("pods"), equals="3")
    eventually(lambda: status(cluster, "Queue", "root")["allocated"].get("pods"), equals="6")
    settled = versions()
    consistently(lambda: versions() == settled, "nothing is written without a change")


def test_the_configuration_is_awaited_reloaded_and_kept_when_broken(cluster, scheduler, sql):
    def write(text):
        cluster.patch("ConfigMap", CONFIG_MAP, {"data": {KEY: text}}, "volcano-system")

    def submit(name, **spec):
        cluster.create(k.pod_group(name, 1, **spec), k.pod(name, 2, group=name, schedulerName="volcano", **spec))

    quiet = "actions: enqueue, allocate\ntiers:\n- plugins:\n  - name: priority\n  - name: conformance\n"
    cluster.create(k.namespace("volcano-system"), k.node("n0", cpu=2), k.priority_class("high", 1))
    cluster.create(k.priority_class("top", 2))
    submit("low")
    scheduler("--scheduler-name", "volcano")
    eventually(lambda: CONFIG_MAP in cluster.condition("low").get("message", ""))

    cluster.create(k.config_map(CONFIG_MAP, {KEY: quiet}, "volcano-system"))
    eventually(cluster.placements, equals={"low": "n0"})
    submit("high", priorityClassName="high")
    waits_with(cluster, "high", "Unschedulable", "cpu")
    assert cluster.placements() == {"low": "n0"}

    write("\ufeff# Now with preemption\r\n" + quiet.replace("allocate", "allocate, preempt").replace("\n", "\r\n"))
    eventually(cluster.placements, equals={"high": "n0"})

    write(quiet.replace("priority", "priorty"))
    (note,) = eventually(lambda: notes(cluster, "ConfigInvalid", "volcano-system"))
    assert "line 4, tiers[0].plugins[0].name: unknown plugin 'priorty'" in note
    submit("top", priorityClassName="top")
    eventually(cluster.placements, equals={"top": "n0"})
    assert sql("SELECT victim_pod FROM audit.preemptions ORDER BY at") == [("low",), ("high",)]
    assert sql("SELECT count(DISTINCT config_version) FROM audit.placements") == [(2,)]


def test_waiting_pods_say_why_and_a_budget_limits_reclaim(cluster, scheduler):
    web = {"app": "web"}
    budget = k.manifest("policy/v1", "PodDisruptionBudget", "web", "default", spec={"selector": {"matchLabels": web}})
    cluster.create(k.node("n0", cpu=4), budget, k.pod_group("web", 1), *k.pods("web", 4, group="web", labels=web))
    healthy = {"observedGeneration": 1, "currentHealthy": 4, "desiredHealthy": 3, "expectedPods": 4}
    cluster.patch("PodDisruptionBudget", "web", {"status": healthy | {"disruptionsAllowed": 1}}, status=True)
    scheduler()
    eventually(lambda: status(cluster, "PodGroup", "web").get("running"), equals=4)

    cluster.create(k.queue("loop", parent="loop"), *k.pods("train", 2, group="train"))
    eventually(lambda: any("loop" in note for note in notes(cluster, "QueueInvalid", "default")))
    eventually(lambda: "PodGroup train does not exist" in cluster.condition("train-0").get("message", ""))
    cluster.create(k.pod_group("train", 2, "team"))
    eventually(lambda: "Queue team does not exist" in cluster.condition("train-0").get("message", ""))
    cluster.create(k.queue("team", capability={"cpu": "1"}, deserved={"cpu": "2"}))
    waits_with(cluster, "train-1", "SchedulingSkipped", "team", "cpu")
    cluster.patch("Queue", "team", {"spec": {"capability": None}})
    for pod in ("train-0", "train-1"):
        waits_with(cluster, pod, "Unschedulable", "cpu")
    assert len(cluster.placements("web")) == 4

    cluster.patch("PodDisruptionBudget", "web", {"status": {"disruptionsAllowed": 2}}, status=True)
    eventually(lambda: (len(cluster.placements("web")), len(cluster.placements("train"))), equals=(2, 2))


def test_a_trial_beside_volcano_writes_only_its_own_groups(cluster, scheduler, pgsched):
    volcano = k.pod("volcano", 0, namespace="volcano-system", **LIKE_VOLCANO)
    groups = [k.pod_group(name, 1) for name in ("theirs", "podless", "ours")]
    cluster.create(k.namespace("volcano-system"), k.node("n0"), k.queue("team"), *groups)
    cluster.create(k.pod("impostor", 0, **LIKE_VOLCANO))
    cluster.create(volcano, k.pod("theirs", group="theirs", schedulerName="volcano"), k.pod("ours", group="ours"))
    scheduler()
    eventually(lambda: group_state(cluster, "ours")[0], equals="Running")
    assert not any(status(cluster, *each) for each in [("PodGroup", "podless"), ("Queue", "team")])
    assert [each["metadata"]["name"] for each in cluster.list("Queue")] == ["team"]
    assert "volcano-system/volcano" in pgsched("why", "default/podless").stdout

    cluster.delete("Pod", "volcano", "volcano-system")
    eventually(lambda: group_state(cluster, "podless")[0], equals="Inqueue")
    eventually(lambda: status(cluster, "Queue", "team").get("state"), equals="Open")
    assert status(cluster, "PodGroup", "theirs") == {}
