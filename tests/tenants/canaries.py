"""A cluster in which a rival gets in a tenant's way in every way. Each of the rival's names has `canary` in it."""

import time

from devices import api_objects
from explain.scene import member, of_job
from pgsched.sandbox import objects as k
from support import eventually

RIVAL = "canary-ns"
SETTINGS = f"""
queues:
  shared: {{namespaces: [mine, {RIVAL}], budget: {{per: month, resources: {{cpu: 1000h}}}}}}
  canary-queue: {{namespaces: [canary-lab], budget: {{per: day, resources: {{cpu: 1h}}}}}}
plugins:
  reservations: {{afterSeconds: 0}}
"""
NAMES = (
    *("ns", "lab", "queue", "victim", "preemptor", "holder", "claim", "bare", "foreign", "large", "job", "app"),
    *("user", "group", "label", "former", "resource", "admin", "reason"),
)


def on(node, **options):
    return {"nodeSelector": {k.HOST: node}, **options}


def play(cluster, start_scheduler, sql):
    """The tenant is to have the namespaces `mine` and `reused`."""

    def settles(query, *expected):
        eventually(lambda: {" ".join(row) for row in sql(query)}, query, equals=set(expected))

    running, waits = "SELECT pod FROM audit.cluster_at(now())", "SELECT pod FROM audit.waits WHERE ended_at IS NULL"
    cluster.create(*map(k.namespace, ("mine", "reused", RIVAL, "canary-lab")), k.priority_class("high", 100))
    cluster.create(
        k.config_map("pgsched-config", {"pgsched.yaml": SETTINGS}),
        *(k.node(name, cpu) for name, cpu in (("a", 2), ("b", 2), ("n", 4), ("g", 1), ("gone", 1))),
        api_objects.device_class(),
        api_objects.resource_slice("g", api_objects.device("gpu-0"), api_objects.device("gpu-1")),
        api_objects.claim("canary-claim", namespace=RIVAL),
        api_objects.claim("gpu", namespace="mine"),
    )
    bare = api_objects.claim("canary-bare", namespace=RIVAL)
    bare["metadata"]["finalizers"] = [api_objects.FINALIZER]
    cluster.create(bare)
    held = cluster.get("ResourceClaim", "canary-bare", RIVAL)
    held["status"] = {"allocation": {"devices": {"results": [api_objects.result("gpu-1", "g")]}}}
    cluster.request("PUT", f"{cluster.path('ResourceClaim', 'canary-bare', RIVAL)}/status", held)
    cluster.create(
        k.pod("canary-victim", 2, namespace=RIVAL, labels={"team": "canary-label"}, **on("a")),
        k.pod("low", 2, namespace="mine", **on("b")),
        member("canary-worker", "canary-app", 2, RIVAL, "canary-user", ["canary-group"], **on("n")),
        api_objects.using("canary-holder", "canary-claim", namespace=RIVAL),
        k.pod("canary-foreign", "10m", namespace=RIVAL, schedulerName="default-scheduler", nodeName="g"),
        member("canary-former", "canary-former", "10m", "reused", "canary-former", **on("gone")),
        k.pod("again", "10m", namespace="reused", **on("gone")),
    )
    start_scheduler().wait_ready()
    settles(running, "canary-victim", "low", "canary-worker", "canary-holder", "canary-former", "again")

    for name in ("canary-former", "again"):
        cluster.delete("Pod", name, "reused")
    odd = k.pod("canary-odd", namespace="canary-lab")
    odd["spec"]["containers"][0]["resources"]["limits"] = {"example.com/canary-resource": "1"}
    cluster.create(
        k.pod("urgent", 2, namespace="mine", **on("a", priorityClassName="high")),
        k.pod("canary-preemptor", 2, namespace=RIVAL, **on("b", priorityClassName="high")),
        of_job("canary-job", k.pod("canary-large", 4, namespace=RIVAL, **on("n"))),
        odd,
    )
    settles(running, "urgent", "canary-preemptor", "canary-worker", "canary-holder")
    settles("SELECT key FROM sched.objects WHERE kind = 'Reservation'", f"{RIVAL}/job:canary-job")
    cluster.delete("Node", "gone")

    # Creation times are in whole seconds.
    emptied_at = time.time()
    cluster.request("PUT", f"{cluster.path('Namespace', 'reused')}/finalize", k.namespace("reused"))
    while cluster.get("Namespace", "reused"):
        cluster.delete("Namespace", "reused")
    eventually(lambda: int(time.time()) > emptied_at, "the next second")
    cluster.create(k.namespace("reused"))
    cluster.create(
        member("small", "sweep", 1, "mine", "ann", **on("n")),
        k.pod("big", 3, namespace="mine", **on("n")),
        api_objects.using("gpu", namespace="mine"),
        k.pod("again", "10m", namespace="reused", **on("g")),
    )
    settles(waits, "canary-large", "canary-odd", "small", "big", "gpu")
    settles(running, "urgent", "canary-preemptor", "canary-worker", "canary-holder", "again")
