"""What the control-plane benchmarks share: a fresh sandbox for each contender, a stopwatch and a meter."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from pgsched.sandbox import objects as k
from pgsched.sandbox.process import Child
from pgsched.sandbox.stack import Sandbox, temporary_sandbox
from pgsched.sandbox.watch import BoundPodWatch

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
        plane = self.sandbox.control_plane
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": "pgsched"}],
            "leaderElection": {"leaderElect": elect},
            # Lift the default limit of 50 requests a second, which would be all that we measured.
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 10_000, "burst": 10_000},
        }
        config = self.sandbox.folder / "kube-scheduler.yaml"
        config.write_text(yaml.safe_dump(settings))
        child = Child(
            [plane.bin / "kube-scheduler", "--secure-port=0", f"--config={config}"], config.with_suffix(".log")
        )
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

    def cpu_s(self, scheduler: Child) -> dict[str, float]:
        """Processor time so far. pgsched's database is part of its cost, so it is listed too."""
        used = {"cpu_s": _tree_cpu_s(scheduler.pid)}
        if self.contender == PGSCHED:
            used["postgres_cpu_s"] = _tree_cpu_s(self.sandbox.postgres.pid)
        return used

    def memory_mib(self, scheduler: Child) -> dict[str, float]:
        status = f"/proc/{scheduler.pid}/status"
        used = {"rss_mib": _mib(status, "VmRSS"), "peak_mib": _mib(status, "VmHWM")}
        if self.contender == PGSCHED:
            # Private and shared pages, from the largest sharer, count shared buffers once.
            statuses = [f"/proc/{pid}/status" for pid in _tree(self.sandbox.postgres.pid)]
            shared = max(_mib(each, "RssShmem") for each in statuses)
            used["postgres_mib"] = shared + sum(_mib(each, "RssAnon") for each in statuses)
        return used

    def _note_binding(self, change: str, pod: k.Json) -> None:
        self.bound_at.setdefault(pod["metadata"]["name"], time.monotonic())


@contextlib.contextmanager
def fresh_bench(contender: str) -> Iterator[Bench]:
    with temporary_sandbox() as sandbox, contextlib.ExitStack() as cleanup:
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


def report(**figures: object) -> None:
    rounded = {name: round(value, 2) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)


def _stat(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on, or none if the process has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def _tree(pid: int) -> list[int]:
    return [pid, *(int(each) for each in os.listdir("/proc") if each.isdigit() and _stat(each)[1:2] == [str(pid)])]


def _tree_cpu_s(pid: int) -> float:
    """User and system time of a process and its children, living or ended."""
    return sum(int(ticks) for each in _tree(pid) for ticks in _stat(each)[11:15]) / os.sysconf("SC_CLK_TCK")


def _mib(status_path: str, field: str) -> float:
    with contextlib.suppress(OSError):
        for line in Path(status_path).read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) / 1024
    return 0.0
