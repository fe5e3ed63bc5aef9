"""The commands that control apps, against real controllers."""

import html
import json

from pgsched.integrations.installation import Installation
from pgsched.integrations.owners.calls import call
from pgsched.model.effects import StopOwner
from pgsched.model.records import Ref
from pgsched.sandbox import objects as k
from pgsched.sandbox.client import ignoring
from support import eventually

REASON = "<b>it's</b> 100% {wrong}\x1b[2J"


def test_an_administrators_day(cluster, controllers, scheduler, pgsched, sql):
    def said(*arguments):
        done = pgsched(*arguments, check=False)
        return done.stdout + done.stderr

    queued = k.pod("queued", 9, annotations={"scheduling.volcano.sh/queue-name": "default"})
    database = k.deployment(k.pod("db")) | {"kind": "StatefulSet"}
    cluster.create(k.node("n", cpu=8), k.job(k.pod("x"), 2), k.deployment(k.pod("x")), database, k.pod("big", 9))
    cluster.create(queued, k.queue("other"), k.job(k.pod("paused"), suspend=True))
    replica = scheduler()
    eventually(lambda: len(cluster.placements()), equals=4)
    eventually(lambda: cluster.condition("big"))

    assert "Choose from default/deployment:x and default/job:x" in said("kill", "default/x")
    assert "It is held" in said("hold", "default/big", "--reason", REASON)
    eventually(lambda: cluster.condition("big")["reason"], equals="SchedulingSkipped")
    assert "from queue root.default to root.other" in said("move", "default/big", "other", "--reason", "paid for")
    assert "first in queue root.other" in said("top", "default/big")
    for text in (said("why", "default/big"), said("apps")):
        assert "{wrong}\\x1b[2J" in text and "paid for" in text and "Put first in its queue by" in text
    page = replica.http_get("/apps").data.decode()
    assert "<b>it" not in page and "<b>it's</b>" in html.unescape(page) and "paid for" in page
    assert "None of its pods is waiting" in said("top", "default/db-0")

    cluster.patch("Pod", "queued", {"metadata": {"annotations": {"scheduling.volcano.sh/queue-name": "other"}}})
    eventually(lambda: sql("SELECT queue FROM audit.apps WHERE app = 'pod:queued'"), equals=[("root.other",)])

    for kind, name in (("Job", "x"), ("Deployment", "x"), ("StatefulSet", "db")):
        request = next(call(StopOwner(Ref(kind, "default", name, "an-earlier-one"), 0, ""), Installation()))
        with ignoring(409):
            cluster.request(request.method, request.path, json.loads(request.body))
            raise AssertionError(f"a namesake {kind} was stopped")
    metas = (each["metadata"] for each in cluster.list("Pod"))
    [real] = (meta for meta in metas if "pod-template-hash" in meta.get("labels", ()))
    # The garbage collector leaves a pod alone whose owner is of a kind that it does not know.
    claim = real["ownerReferences"][0] | {"apiVersion": "example.com/v1", "uid": "made-up"}
    false = k.pod("false", 9, labels={"pod-template-hash": real["labels"]["pod-template-hash"], "applicationId": "f"})
    false["metadata"]["ownerReferences"] = [claim]
    cluster.create(false)
    eventually(lambda: cluster.condition("false"))
    assert f"ReplicaSet {claim['name']} is still there" in said("kill", "default/false")
    assert cluster.get("Deployment", "x")["spec"]["replicas"] == 1
    assert "Job x is deleted" in said("kill", "-n", "default", "job/x")
    assert "Job paused is deleted" in said("kill", "default/paused")
    assert "Deployment x is scaled to zero" in said("kill", "default/deployment:x")
    assert replica.stop() == 0
    assert "No scheduler is leading" in said("kill", "default/db")
    assert sql("SELECT target FROM audit.commands WHERE outcome = 'pending'") == [("statefulset:db",)]
    scheduler()
    eventually(lambda: {pod["metadata"]["name"] for pod in cluster.list("Pod")}, equals={"big", "queued"})
    assert (cluster.list("Job"), cluster.get("StatefulSet", "db")["spec"]["replicas"]) == ([], 0)
    outcomes = ["hold done", "move done", "top done", "top refused", *["kill done"] * 5]
    query = "SELECT command || ' ' || outcome FROM audit.commands ORDER BY at"
    eventually(lambda: [text for (text,) in sql(query)], equals=outcomes)
    assert sql("SELECT reason FROM audit.commands WHERE command = 'hold'") == [(REASON,)]
