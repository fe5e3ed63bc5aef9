"""The example of docs/devices.md, on a cluster whose feature gates are as Kubernetes ships them."""

from pathlib import Path

import yaml

from pgsched.sandbox import objects as k
from support import eventually

ROOT = Path(__file__).parents[2]


def example(name):
    return yaml.safe_load_all((ROOT / f"examples/devices/{name}.yaml").read_text())


def test_the_example_runs_as_the_docs_say(cluster, controllers, scheduler):
    cluster.create(*k.simulated_nodes(3), *example("gpus"), *example("train"))
    scheduler()
    eventually(lambda: sorted(cluster.placements().values()), equals=["node-0", "node-0", "node-1", "node-1"])
    results = [each["status"]["allocation"]["devices"]["results"][0] for each in cluster.list("ResourceClaim")]
    assert len({(each["pool"], each["device"]) for each in results}) == 4

    cluster.create(*example("notebook"))
    docs = " ".join((ROOT / "docs/devices.md").read_text().split())
    eventually(lambda: "nodes are" in (said := cluster.condition("notebook").get("message", "")) and said in docs)
    cluster.delete("Job", "train")
    eventually(lambda: list(cluster.placements()), equals=["notebook"])

    implicit = {"deviceclass.resource.kubernetes.io/gpu.example.com": "1"}
    cluster.create(k.pod("implicit", containers=[k.container(resources={"requests": implicit, "limits": implicit})]))
    eventually(lambda: "DRAExtendedResource is off" in cluster.condition("implicit").get("message", ""))
    cluster.delete("Pod", "implicit")
    eventually(lambda: len(cluster.list("ResourceClaim")), equals=1)
