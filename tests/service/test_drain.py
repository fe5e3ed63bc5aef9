"""`pgsched drain`, as an administrator uses it."""

import json

from pgsched.sandbox import objects as k
from pgsched.simulator.cluster import Cluster
from pgsched.simulator.dumped import read_dump
from support import eventually


def lasting(name, run_time, **fields):
    return k.pod(name, annotations={"pgsched.io/run-time": run_time}, **fields)


def test_a_drain_from_asking_to_cancelling(cluster, scheduler, pgsched, sql):
    cluster.create(k.node("n0", 8, labels={"rack": "a"}), k.pod("endless"), lasting("brief", "10m"))
    replica = scheduler()
    eventually(lambda: len(sql("SELECT pod FROM audit.placements WHERE bound_at IS NOT NULL")), equals=2, timeout_s=60)
    assert "Did you mean n0" in pgsched("drain", "n00", "--at=2h", check=False).stderr

    said = pgsched("drain", "-l", "rack=a", "--at=2h", "--for=1d", "--reason=new <b>fans").stdout
    assert "Draining n0, from" in said and "1 pod may still run then: default/endless." in said
    cluster.create(lasting("long", "3h"), lasting("short", "1h"))
    eventually(lambda: "to be drained" in cluster.condition("long").get("message", "") and cluster.placements("short"))

    why = " ".join(pgsched("why", "default/long").stdout.split())
    assert "asked for the drain of selector rack=a" in why and "come to at most 1h59m" in why
    (listed,) = json.loads(pgsched("drain", "-o", "json").stdout)
    assert (listed["nodes"], listed["still_running"]) == (["n0"], ["default/endless"])
    assert "Ready,Draining" in (table := pgsched("nodes").stdout) and "1 pod still running" in table
    page = replica.http_get("/nodes/n0").data.decode()
    assert "new &lt;b&gt;fans" in page and "<li>default/endless</li>" in page

    dump = pgsched("dump").stdout
    pgsched("drain", "--cancel", "-l", "rack=a")
    eventually(lambda: cluster.placements("long"))
    assert sql("SELECT command, target, outcome FROM audit.commands ORDER BY id") == [
        (command, "selector rack=a", "done") for command in ("drain", "cancel-drain")
    ]
    simulated = Cluster(read_dump(dump, 3600), 1)
    simulated.run()
    assert 29 * 3600 - 120 < simulated.now - json.loads(dump)["at"] <= 29 * 3600 + 2, "it ran when the drain was over"
