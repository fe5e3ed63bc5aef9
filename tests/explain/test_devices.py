"""What commands, pages and SQL say about devices."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

from devices import api_objects
from devices.builders import (
    ATTRIBUTES,
    DRIVER,
    GI,
    MIG_CLASS,
    claim_spec,
    device,
    device_class,
    device_slice,
    gpu,
    mig_slice,
    quantities,
    request,
    wanting,
    wanting_mig,
)
from devices.cluster import GPUS, DeviceWorld, claiming, gpu_node
from engine.world import node, pod
from explain.commands import run_command
from pgsched.explain import queues
from pgsched.explain.advice.adviser import Adviser
from pgsched.explain.devices.node import uses
from pgsched.explain.explanation import Explanation
from pgsched.model.device_requests import DeviceConstraint
from pgsched.model.devices import PCIE_ROOT, DeviceTaintRule
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.taints import Taint
from pgsched.store import schema
from pgsched.store.reads import cluster as cluster_reads
from pgsched.store.reads import members
from store.conftest import Replica
from support import eventually, vgpu

MODEL = f"{ATTRIBUTES}.productName == '%s'"
ASKS = f"Request gpu of claim gpu asks for %s of class {DRIVER}. "
WAITING = {
    "unmatched": (
        wanting(MODEL % "B200"),
        [ASKS % "1 device" + f"None of those on 3 nodes matches the selector `{MODEL % 'B200'}`."],
    ),
    "taken": (
        wanting(MODEL % "A100", count=3),
        [
            ASKS % "3 devices" + "4 devices match, on 1 node. 1 is tainted ecc:NoSchedule. "
            "2 are held by default/pair (2). 1 is free."
        ],
    ),
    "spent": (
        wanting_mig("2g", count=2),
        [
            f"Request gpu of claim gpu asks for 2 devices of class {MIG_CLASS}. 3 devices match, on 1 node. "
            "For 2, too little is left: mig/gpu-0-mig-2g-0 needs 1 of the counter memory-slice-0 of gpu-0, "
            "which has 0 of 1 free. The rest is held by default/part. 1 is free."
        ],
    ),
    "squeezed": (
        wanting(MODEL % "L4", capacity=quantities(memory=16 * GI)),
        [
            ASKS % "1 device" + "1 device matches, on 1 node. For 1, too little is left: "
            "shared/gpu-0 needs 16Gi of its memory, which has 14Gi of 24Gi free. The rest is held by default/sharer."
        ],
    ),
    "constrained": (
        claim_spec(request(count=2, device_class="nic"), DeviceConstraint(PCIE_ROOT)),
        [
            "Request gpu of claim gpu asks for 2 devices of class nic. 2 devices match, on 3 nodes. 2 are free.",
            f"On 3 nodes, no choice of devices meets the constraint on {PCIE_ROOT}.",
        ],
    ),
}


@pytest.fixture
def stored(database_url):
    """A connection to what a leader would have written about three nodes, which share two network devices."""
    world = DeviceWorld(
        *(device_class(MIG_CLASS, "mig"), device_class("nic", "nic"), *gpu_node("a", 4, "A100")),
        *(node("mig", cpu=64), mig_slice("mig"), node("shared", cpu=64)),
        device_slice("shared", [gpu(0, "L4", 24 * GI, shareable=True)]),
        device_slice("", [device(f"nic-{i}", {"type": "nic"}) for i in range(2)], pool="rack"),
        DeviceTaintRule("ecc", Taint("ecc", "NoSchedule"), pool="a", device="gpu-3"),
        *claiming(pod("pair"), wanting(MODEL % "A100", count=2)),
        *claiming(pod("part"), wanting_mig("4g")),
        *claiming(pod("sharer"), wanting(MODEL % "L4", capacity=quantities(memory=10 * GI))),
    ).settle()
    world.put(*(each for name, (spec, _) in WAITING.items() for each in claiming(pod(name), spec)))
    world.settle()
    schema.migrate(database_url)
    leader = Replica(database_url).lead()
    leader.save(Plan(world.now, Changes.of(world.rows.values()), history=world.history))
    yield leader.lock
    leader.close()


def test_why_and_the_figures_count_devices(stored, database_url, sql):
    def ask(*command):
        return json.loads(run_command(*command, "-o", "json", url=database_url))

    for name, (_, expected) in WAITING.items():
        told = Explanation("pod", "default", name, name, f"pod:{name}", "waiting", "")
        Adviser(steps=1, most_pods=1).advise(stored, told, 0)
        assert (told.sections[0].title, told.sections[0].lines) == ("Devices", expected)
    told = ask("why", "default/sharer")
    assert f"1 {GPUS}" in told["summary"] and f"10Gi memory.{GPUS}" in told["summary"]
    got = f"Request gpu of claim sharer-gpu got 10Gi memory of gpu-0 (GPU-0), from {DRIVER}."
    assert {"title": "Devices", "lines": [got]} in told["sections"]

    [first] = ask("nodes", "a")
    assert (first["allocatable"][GPUS], first["used"][GPUS], first["allocatable"]["deviceclass/nic"]) == (4, 2, 2)
    assert cluster_reads.capacity(stored)["deviceclass/nic"] == 2, "and not once for each node"
    root = queues.tree(stored)
    assert (root.allocated[GPUS], root.pending[GPUS], cluster_reads.used_of_capacity(stored)[0][GPUS]) == (3, 5, 3)
    assert sql("SELECT requests -> %s FROM audit.pods WHERE pod = 'taken'", [GPUS]) == [(3,)]
    assert [each.requests[GPUS] for each in members.of_apps(stored, ["default/pod:taken"])] == [3]

    shown = {name: {each.name: each for each in uses(stored, name)} for name in ("a", "mig", "shared")}
    assert shown["a"]["gpu-3"].hindrances == ["ecc:NoSchedule"] and shown["a"]["nic-0"].source == f"{DRIVER}/rack"
    assert shown["mig"]["gpu-0"].hindrances == ["its counters are spent"]
    assert shown["mig"]["gpu-0-mig-3g-4"].hindrances == []
    assert shown["shared"]["gpu-0"].left == ["14Gi of 24Gi memory"]


def test_a_nodes_page_and_the_documented_query_show_who_has_a_device(cluster, scheduler, sql, page):
    healthy = api_objects.device("gpu-0")
    healthy["attributes"] |= {"uuid": {"string": "GPU-1234"}, "productName": {"string": "<b>H100</b>"}}
    cluster.create(
        vgpu.card_node("n", vgpu.card("GPU-a"), vgpu.card("GPU-b", healthy=False)),
        api_objects.device_class(),
        api_objects.resource_slice("n", healthy, api_objects.device("gpu-1")),
        api_objects.claim("train", api_objects.request(allocationMode="All")),
        api_objects.using("train"),
        vgpu.card_pod("notebook", vgpu.asks(memory=3000, cores=30)),
    )
    replica = scheduler().wait_ready()
    eventually(lambda: sql("SELECT count(*) FROM audit.devices"), equals=[(3,)])
    page.goto(f"{replica.url}/nodes/n")
    row = partial(page.get_by_role, "row")
    expect(row(name="gpu-0")).to_contain_text(re.compile(r"GPU-1234\s+<b>H100</b>\s+default/train"))
    expect(row(name="GPU-a")).to_contain_text(re.compile(r"13000 of 16000 MiB.*70% .*default/notebook", re.DOTALL))
    expect(row(name="GPU-b")).to_contain_text("unhealthy")
    latest = "SELECT allocatable -> 'deviceclass/gpu' FROM audit.node_changes ORDER BY at DESC LIMIT 1"
    assert sql(latest) == [(2,)]

    cluster.delete("Pod", "train")
    eventually(lambda: sql("SELECT count(ended_at) FROM audit.devices"), equals=[(2,)])
    manual = (Path(__file__).parents[2] / "docs/audit.md").read_text()
    [query] = re.findall(r"```sql\n([^`]*audit\.devices[^`]*)```", manual)
    [(today,)] = sql("SELECT started_at::date::text FROM audit.devices WHERE uuid = 'GPU-1234'")
    assert [row[:4] for row in sql(query.replace("2026-01-06", today))] == [("default", "train", "n", "gpu-0")]
    assert sql(query) == []
