"""`why` names the true cause, with the figures of the present, under a real scheduler and real controllers."""

import json

import pytest

from pgsched.explain import lookup
from pgsched.explain.advice.adviser import Adviser
from pgsched.explain.asked_queue import near_queue
from pgsched.model.viewers import SEES_ALL
from pgsched.sandbox import objects as k
from pgsched.store.connection import connect
from pgsched.store.reads import reading
from support import eventually
from yunikorn.builders import manifest, queues_yaml, task_group

QUEUES = """
    {name: default}, {name: analytics, queues: [{name: spark}, {name: flink}]},
    {name: ops, resources: {max: {vcore: 6}}}, {name: shared, limits: [{users: [ann], maxresources: {vcore: 3}}]}"""


@pytest.fixture
def says(database_url):
    """A function that waits until `why` has all these phrases, and returns its whole answer."""

    def answer(name, kind):
        with connect(database_url) as connection, reading(connection, 30, SEES_ALL) as now:
            try:
                told = lookup.explain(
                    connection, lookup.find(connection, *name.split("/"), kind), now, Adviser(steps=20_000)
                )
            except lookup.Unknown as unknown:
                return str(unknown)
        return "\n".join((told.summary, *(line for section in told.sections for line in section.lines)))

    def wait_for(name, *phrases, kind=None):
        def check():
            text = answer(name, kind)
            assert [phrase for phrase in phrases if phrase not in text] == [], text
            return text

        return eventually(check)

    return wait_for


def configuration(queues):
    return k.config_map("yunikorn-configs", {"queues.yaml": queues_yaml(queues)})


def test_a_group_without_pods_has_its_waits_on_record(cluster, scheduler, sql, says, pgsched):
    def periods():
        query = "SELECT reason, subject, started_at, ended_at FROM audit.app_waits WHERE app = 'g' ORDER BY started_at"
        return sql(query)

    def reasons():
        return [(each.reason, each.ended_at is None) for each in periods()]

    needs = {"minResources": {"cpu": "8"}}
    cluster.create(k.node("n"), k.queue("research"), k.pod_group("g", 1, "reserch", **needs))
    cluster.create(k.pod_group("gone", 1, **needs))
    replica = scheduler().wait_ready()
    says("default/g", "Queue reserch does not exist", "There is no queue reserch. Did you mean research?")
    overview = replica.http_get("/").data.decode()
    assert "Nothing is waiting" not in overview and "no backlog" not in overview
    assert "2 groups without pods" in overview and "a queue to be created" in overview

    cluster.create(k.queue("reserch"))
    eventually(reasons, equals=[("queue_missing", False), ("cluster_full", True)])
    cluster.create(k.pod("g-0", 8, group="g"))
    eventually(reasons, equals=[("queue_missing", False), ("cluster_full", False)])
    missing, full = periods()
    assert missing.subject == "reserch" and missing.started_at < missing.ended_at == full.started_at
    says("default/g", "While it had no pods, it waited", "for a queue to be created", kind="app")
    history = json.loads(pgsched("history", "default/g", "--kind", "waiting", "-o", "json").stdout)
    assert [(each["pod"], each["text"][:13]) for each in history[:2]] == [("", "Queue reserch"), ("", "The cluster h")]

    cluster.delete("PodGroup", "gone")
    says("default/gone", "without ever running", "too little room to admit the app: cpu (needs 8")
    assert sql("SELECT app FROM audit.app_waits WHERE ended_at IS NULL") == []


def test_misspelt_queues_present_figures_and_the_anonymous_user(cluster, scheduler, sql, says, pgsched):
    def runs(*pods):
        cluster.create(*pods)
        eventually(lambda: {pod["metadata"]["name"] for pod in pods} <= cluster.placements().keys())

    cluster.create(k.node("n", 16), configuration(QUEUES), k.pod_group("v", 1))
    scheduler()
    runs(
        manifest("typo", queue="root.analytics.sprak"),
        manifest("h-0", 3, app="h", queue="root.ops"),
        manifest("a-0", app="a", queue="root.shared", user="ann"),
        k.pod("v-0", group="v"),
    )
    cluster.create(
        manifest("wide", 12, queue="root.analytics.sprak"),
        manifest("capped", 4, queue="root.ops"),
        manifest("limited", 3, queue="root.shared", user="ann"),
    )
    sent = "It asked for root.analytics.sprak, and was sent to root.default instead: queue root.analytics.sprak does"
    meant = "Did you mean root.analytics.spark?"
    for kind in ("pod", "app"):
        says("default/typo", sent, meant, kind=kind)
        says("default/wide", sent, meant, "lacks 2 cpu (the pod needs 12, and 10 of its 16 are free)", kind=kind)
    assert "asked for" not in says("default/capped", "with 3 of 6 in use", "held by default/h (3)")
    says("default/limited", "with 1 of 3 in use")

    runs(manifest("h-1", 3, app="h", queue="root.ops"), manifest("a-1", app="a", queue="root.shared", user="ann"))
    for kind in ("pod", "app"):
        says("default/capped", "with 6 of 6 in use", "held by default/h (6)", kind=kind)
        says("default/limited", "with 2 of 3 in use", kind=kind)
        says("default/wide", "lacks 6 cpu (the pod needs 12, and 6 of its 16 are free)", "default/h (6)", kind=kind)
    stored = sql("SELECT wait #> '{shortages,0,used}' FROM audit.pods WHERE pod = 'capped'")
    assert stored == [(3000,)], "the stored figures are old, or this shows nothing"

    cluster.finish("typo")
    cluster.finish("v-0")
    says("default/typo", "succeeded", sent, meant, kind="pod")
    users = [row["user"] for row in json.loads(pgsched("usage", "--by", "user", "-o", "json").stdout)]
    assert sorted(users) == ["ann", "nobody"]
    assert {row["user_name"] for row in json.loads(pgsched("apps", "-o", "json").stdout)} == {"ann", "nobody"}
    for view in ("placements", "sizes", "apps", "pods", "usage", "cluster_at(now())"):
        assert {name for (name,) in sql(f"SELECT user_name FROM audit.{view}")} == {"ann", "nobody"}, view

    without_default = configuration(QUEUES.replace("{name: default},", ""))
    cluster.patch("ConfigMap", "yunikorn-configs", {"data": without_default["data"]}, k.HOME_NAMESPACE)
    eventually(lambda: sql("SELECT count(*) FROM audit.configurations"), equals=[(2,)])
    cluster.create(manifest("refused", queue="root.analytics.fink"))
    eventually(lambda: sql("SELECT state FROM audit.apps WHERE app = 'refused'"), equals=[("Failed",)])
    for kind in ("pod", "app"):
        says("default/refused", "ApplicationRejected", "Did you mean root.analytics.flink?", kind=kind)


def test_a_resource_quota_that_keeps_a_gang_incomplete_is_named(cluster, controllers, scheduler, says):
    def quota(namespace, hard):
        return k.manifest("v1", "ResourceQuota", "budget", namespace, spec={"hard": hard})

    spaces = {"spark": {"requests.cpu": "3"}, "mpi": {"requests.cpu": "2"}, "counted": {"count/pods": "2"}}
    cluster.create(k.node("n", 16), *map(k.namespace, spaces), *(quota(*each) for each in spaces.items()))
    eventually(lambda: all(cluster.get("ResourceQuota", "budget", name)["status"].get("used") for name in spaces))
    cluster.create(
        *(manifest("driver", namespace=name, gang=[task_group("w", 4)]) for name in ("spark", "counted")),
        k.pod_group("train", 3, namespace="mpi"),
        k.job(k.pod("train", namespace="mpi", group="train"), 3),
    )
    scheduler().wait_ready()
    named = "The ResourceQuota budget would be exceeded, so the rest of the gang's"
    answers = [
        says("mpi/train", f"{named} pods cannot be created: cpu (needs 1, with 2 of 2 in use)", kind="app"),
        *(
            says(
                "spark/driver",
                f"{named} placeholders cannot be created: cpu (needs 2, with 3 of 3 in use)",
                "requested by the placeholders of driver (2) and driver (1)",
                kind=kind,
            )
            for kind in ("pod", "app")
        ),
    ]
    assert not any("minimum" in answer for answer in answers)
    eventually(lambda: "The gang has" not in says("counted/driver", "exceeded quota: budget", kind="app"))

    cluster.patch("ResourceQuota", "budget", {"spec": {"hard": {"requests.cpu": "5"}}}, "spark")
    eventually(lambda: "driver" in cluster.placements(namespace="spark"))
    eventually(lambda: cluster.get("ResourceQuota", "budget", "spark")["status"]["used"], equals={"requests.cpu": "4"})
    cluster.create(k.pod("other", namespace="spark"))
    full = "no pod can be created to take a placeholder's room: cpu (needs 1, with 5 of 5 in use)"
    says("spark/driver", "has been running", full, "the placeholders of driver (3)", kind="app")


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("root.analytics.sprak", "root.analytics.spark"),
        ("sprak", "root.analytics.spark"),
        ("root.analitics.spark", "root.analytics.spark"),
        ("root.spark", "root.analytics.spark"),
        ("root.analytics.zeppelin", ""),
        ("root.Analytics.Spark", ""),
        ("spark", ""),
    ],
)
def test_the_near_name_of_a_queue(asked, meant):
    assert near_queue(asked, {"root", "root.analytics", "root.analytics.spark", "root.analytics.flink"}) == meant
