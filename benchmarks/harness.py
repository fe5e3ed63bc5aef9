"""What the control-plane benchmarks share: a fresh sandbox for each contender, and a stopwatch."""

import contextlib
import time
from collections.abc import Iterator

from benchmarks import meter
from pgsched.sandbox import objects as k
from pgsched.sandbox.components import start_kube_scheduler
from pgsched.sandbox.process import Child
from pgsched.sandbox.stack import Sandbox, temporary_sandbox
from pgsched.sandbox.watch import BoundPodWatch
from pgsched.store import schema

PGSCHED, KUBE_SCHEDULER, CEILING = "pgsched", "kube-scheduler", "ceiling"
NODE_CPUS, ZONES = 32, 10


class Bench:
    """One contender on its own control plane. `bound_at` has the moment at which each pod was seen bound."""

    def __init__(self, sandbox: Sandbox, contender: str, cleanup: contextlib.ExitStack) -> None:
        self.sandbox, self.client, self.contender = sandbox, sandbox.client, contender
        self.bound_at: dict[str, float] = {}
        self._cleanup = cleanup
        cleanup.enter_context(BoundPodWatch(self.client, self._note_binding, metadata_only=True))

    def start_scheduler(self, *, elect: bool = False) -> Child:
        """Start a replica with default settings. `elect` is for kube-scheduler: pgsched always holds an election."""
        if self.contender == PGSCHED:
            return self.sandbox.start_scheduler()
        child = start_kube_scheduler(self.sandbox.control_plane, "pgsched", elect=elect)
        self._cleanup.callback(child.kill)
        return child

    def time_one_pod(self, name: str, scheduler: Child) -> float:
        """Seconds from submitting a small pod to seeing it bound."""
        submitted = self.submit(k.pod(name, "10m"))
        scheduler.wait_until(lambda: name in self.bound_at, f"{name} is bound", 300)
        return self.bound_at[name] - submitted

    def submit(self, pod: k.Json) -> float:
        submitted = time.monotonic()
        self.client.request("POST", self.client.path("Pod"), pod)
        return submitted

    def count_events(self) -> int:
        page = self.client.request("GET", f"{self.client.path('Event')}?limit=1")
        return len(page["items"] or ()) + page["metadata"].get("remainingItemCount", 0)

    def cpu_s(self, scheduler: Child) -> dict[str, float]:
        """Processor time so far. pgsched's database is part of its cost, so it is listed too."""
        used = {"cpu_s": meter.cpu_s(scheduler.pid)}
        if self.contender == PGSCHED:
            used["postgres_cpu_s"] = meter.cpu_s(self.sandbox.postgres.pid)
        return used

    def memory_mib(self, scheduler: Child) -> dict[str, float]:
        used = meter.memory_mib(scheduler.pid)
        if self.contender == PGSCHED:
            used["postgres_mib"] = meter.postgres_mib(self.sandbox.postgres.pid)
        return used

    def _note_binding(self, change: str, pod: k.Json) -> None:
        self.bound_at.setdefault(pod["metadata"]["name"], time.monotonic())


@contextlib.contextmanager
def fresh_bench(contender: str) -> Iterator[Bench]:
    with temporary_sandbox() as sandbox, contextlib.ExitStack() as cleanup:
        if contender == PGSCHED:
            schema.migrate(sandbox.postgres.url())  # That is done once in a database's life.
        yield Bench(sandbox, contender, cleanup)


def fleet(count: int) -> list[k.Json]:
    return [k.node(f"node-{i}", NODE_CPUS, "256Gi", labels={k.ZONE: f"zone-{i % ZONES}"}) for i in range(count)]


def occupy(bench: Bench, nodes: int, pods: int) -> None:
    """Make a cluster on which `pods` pods are bound already."""
    bench.client.create(*fleet(nodes), *(k.pod(f"old-{i}", nodeName=f"node-{i % nodes}") for i in range(pods)))


def paced(count: int, per_s: float) -> Iterator[int]:
    """Count at a steady rate, catching up after a slow step."""
    started = time.monotonic()
    for index in range(count):
        time.sleep(max(0, started + index / per_s - time.monotonic()))
        yield index
