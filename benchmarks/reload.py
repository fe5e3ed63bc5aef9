"""How long a change to a large queues.yaml takes to have its effect."""

import statistics
import time
from collections.abc import Iterator

import yaml

from benchmarks.harness import Bench, fleet
from pgsched.sandbox import objects as k

_LEAVES_PER_PARENT = 50
_SETTLE_S = 2


def reload(bench: Bench, nodes: int, pods: int, queues: int, apps: int, samples: int) -> Iterator[k.Json]:
    """Time from raising every queue's maximum to the binding of a pod that only the new maximum lets in."""

    def member(name: str, app: int, **spec: str) -> k.Json:
        leaf = app % queues
        labels = {"applicationId": f"app-{app}", "queue": f"root.team-{leaf // _LEAVES_PER_PARENT}.queue-{leaf}"}
        return k.pod(name, labels=labels, **spec)

    running = [member(f"old-{i}", i % apps, nodeName=f"node-{i % nodes}") for i in range(pods)]
    full = sum(i % apps % queues == 0 for i in range(pods))
    bench.client.create(*fleet(nodes), *running, _config_map(queues, full))
    scheduler = bench.start_scheduler()
    seconds = []
    for sample in range(1, samples + 1):
        name, raised = f"new-{sample}", _config_map(queues, full + sample)
        bench.submit(member(name, 0))
        scheduler.wait_until(lambda name=name: _over_quota(bench, name), f"{name} waits for quota", 300)
        time.sleep(_SETTLE_S)
        changed = time.monotonic()
        bench.client.request("PUT", bench.client.path("ConfigMap", "yunikorn-configs", k.HOME_NAMESPACE), raised)
        scheduler.wait_until(lambda name=name: name in bench.bound_at, f"{name} is bound", 300)
        seconds.append(bench.bound_at[name] - changed)
    yield {"median_s": statistics.median(seconds), "max_s": max(seconds)}


def _config_map(queues: int, cpus: int) -> k.Json:
    leaves = [{"name": f"queue-{i}", "resources": {"max": {"vcore": cpus}}} for i in range(queues)]
    teams = [
        {"name": f"team-{number}", "queues": leaves[first : first + _LEAVES_PER_PARENT]}
        for number, first in enumerate(range(0, queues, _LEAVES_PER_PARENT))
    ]
    partition = {"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": teams}]}
    return k.config_map("yunikorn-configs", {"queues.yaml": yaml.safe_dump({"partitions": [partition]})})


def _over_quota(bench: Bench, name: str) -> bool:
    conditions = bench.client.get("Pod", name)["status"].get("conditions", [])
    return any(each.get("reason") == "SchedulingSkipped" for each in conditions)
