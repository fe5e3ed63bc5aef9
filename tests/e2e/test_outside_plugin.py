import subprocess
import sys
from pathlib import Path

from pgsched.sandbox import objects as k
from support import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
CONFIGURATION = """
actions: allocate
tiers:
- plugins:
  - name: predicates
  - name: spot
    arguments: {spot.label: cheap, spot.maxPriority: 10}
"""


def test_the_example_plugin_installs_and_steers_pods(cluster, scheduler, tmp_path):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "--quiet",
            "--python",
            sys.executable,
            "--target",
            tmp_path,
            EXAMPLE,
        ],
        check=True,
    )
    cluster.create(
        k.config_map("volcano-scheduler-configmap", {"volcano-scheduler.conf": CONFIGURATION}),
        k.priority_class("high", 100),
        k.node("regular", cpu=1),
        k.node("spot", cpu=8, labels={"cheap": "yes"}),
    )
    cluster.create(k.pod("low", cpu=1), *k.pods("high", 2, cpu=1, priorityClassName="high"))
    scheduler(env={"PYTHONPATH": str(tmp_path)})
    eventually(lambda: sorted(cluster.placements().values()), equals=["regular", "spot"])
    assert cluster.placements()["low"] == "spot"
    (left,) = {pod["metadata"]["name"] for pod in cluster.list("Pod")} - cluster.placements().keys()
    assert "1 node(s) were spot nodes" in eventually(lambda: cluster.condition(left, "PodScheduled"))["message"]
