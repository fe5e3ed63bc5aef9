"""pgsched beside kube-scheduler and kube-controller-manager."""

from pgsched.sandbox import objects as k
from support import consistently, eventually
from yunikorn.builders import manifest, queues_yaml, task_group

THEIRS = {"schedulerName": "default-scheduler"}


def test_kube_schedulers_preemption_ends(cluster, controllers, default_scheduler, scheduler, sql):
    cluster.create(k.node("n", cpu=4), k.priority_class("high", 100), k.deployment(k.pod("web", stop_s=2), 4))
    scheduler()
    eventually(lambda: len(cluster.placements("web")), equals=4)

    cluster.create(k.pod("urgent", 4, priorityClassName="high", **THEIRS))
    eventually(cluster.placements, equals={"urgent": "n"})
    assert sql("SELECT count(*) FROM audit.placements WHERE pod LIKE 'web%'") == [(4,)]

    cluster.finish("urgent")
    eventually(lambda: len(cluster.placements("web")), equals=4)


def test_a_new_node_keeps_room_for_a_daemon_set(cluster, controllers, default_scheduler, scheduler):
    cluster.create(k.daemon_set(k.pod("agent", "500m", **THEIRS)), *k.pods("p", 4))
    scheduler()
    eventually(lambda: cluster.condition("p-3"))

    cluster.create(k.node("n", cpu=4))
    eventually(lambda: (len(cluster.placements("agent")), len(cluster.placements("p-"))), equals=(1, 3))
    consistently(lambda: len(cluster.placements()) == 4)


def test_why_of_another_schedulers_waiting_pod_says_whose_it_is(cluster, scheduler, pgsched):
    cluster.create(k.node("n", cpu=2), k.pod("tied", 2, nodeSelector={k.HOST: "n"}, **THEIRS), k.pod("ours"))
    scheduler()
    eventually(lambda: "can run nowhere else" in cluster.condition("ours").get("message", ""))
    assert "another scheduler" in pgsched("why", "default/tied", check=False).stderr


def test_a_deployment_with_a_typo_keeps_its_pod_and_rolls_out_once_corrected(cluster, controllers, scheduler, sql):
    queues = k.config_map("yunikorn-configs", {"queues.yaml": queues_yaml("{name: team}")})
    cluster.create(k.node("n"), queues, k.deployment(manifest("web", queue="root.taem")))
    scheduler()
    (found,) = eventually(lambda: cluster.list("Pod"))
    eventually(lambda: "root.taem" in cluster.condition(found["metadata"]["name"]).get("message", ""))

    cluster.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"queue": "root.team"}}}}})
    eventually(lambda: cluster.get("Deployment", "web")["status"].get("updatedReplicas") and cluster.placements())
    eventually(lambda: [each["metadata"]["labels"]["queue"] for each in cluster.list("Pod")], equals=["root.team"])
    assert sql("SELECT count(*) FROM audit.arrivals") == [(2,)]


def test_a_deployments_hard_gang_outlasts_its_deadline(cluster, controllers, scheduler):
    options = "placeholderTimeoutInSeconds=2 gangSchedulingStyle=Hard"
    cluster.create(k.node("n", cpu=1), k.deployment(manifest("web", gang=[task_group("g", 2)], options=options), 2))
    scheduler("--namespace", "pgsched")

    def own():
        return sorted(each["metadata"]["name"] for each in cluster.list("Pod", labels="applicationId=web"))

    first = eventually(lambda: len(own()) == 2 and own())
    eventually(lambda: "placed within 2 s" in cluster.condition(first[0]).get("message", ""))
    cluster.create(k.node("m", cpu=1))
    eventually(lambda: sorted(cluster.placements("web")), equals=first)
