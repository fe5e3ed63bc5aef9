"""How long a new pod waits on a busy cluster, in calm and after the leader's death."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import NODE_CPUS, Bench, occupy, paced
from pgsched.sandbox import objects as k

_SETTLE_S = 5
_STANDBY_WARM_UP_S = 10


def latency(bench: Bench, nodes: int, pods: int, waiting: int, samples: int, idle_s: int) -> Iterator[k.Json]:
    """Time new pods, 20 a second, from creation to binding. Also measure the processor's use while nothing happens."""
    occupy(bench, nodes, pods)
    bench.client.create(*k.pods("too-big", waiting, NODE_CPUS + 1))
    scheduler = bench.start_scheduler()
    bench.time_one_pod("warm-up", scheduler)

    def all_explained() -> bool:
        time.sleep(1)  # listing them is costly
        return all(pod["status"].get("conditions") for pod in bench.client.list("Pod", fields="spec.nodeName="))

    scheduler.wait_until(all_explained, "every waiting pod has its reason", 900)
    time.sleep(_SETTLE_S)

    before = bench.cpu_s(scheduler)
    time.sleep(idle_s)
    idle = {
        f"idle_{name.removesuffix('_s')}_percent": 100 * (used_s - before[name]) / idle_s
        for name, used_s in bench.cpu_s(scheduler).items()
    }

    submitted = {f"new-{index}": bench.submit(k.pod(f"new-{index}", "10m")) for index in paced(samples, 20)}
    scheduler.wait_until(lambda: all(name in bench.bound_at for name in submitted), "the new pods are bound", 300)
    waits_ms = [1000 * (bench.bound_at[name] - at) for name, at in submitted.items()]
    percentiles = statistics.quantiles(waits_ms, n=100, method="inclusive")
    yield {"p50_ms": percentiles[49], "p99_ms": percentiles[98], **idle, **bench.memory_mib(scheduler)}


def failover(bench: Bench, nodes: int, pods: int) -> Iterator[k.Json]:
    """Time from SIGKILL of the leader to the standby's first binding, with default election settings."""
    occupy(bench, nodes, pods)
    leader = bench.start_scheduler(elect=True)
    bench.time_one_pod("warm-up", leader)
    standby = bench.start_scheduler(elect=True)
    time.sleep(_STANDBY_WARM_UP_S)
    killed = time.monotonic()
    leader.kill()
    bench.time_one_pod("after", standby)
    yield {"seconds": bench.bound_at["after"] - killed}
