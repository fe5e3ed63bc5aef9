"""The demo's story: a crash in the middle of a workload, a gang, and a reclaim. Every claim it prints is checked."""

import threading
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import psycopg
from rich import box
from rich.console import Console
from rich.table import Table

from pgsched.sandbox import objects as k
from pgsched.sandbox.replica import Replica
from pgsched.sandbox.stack import Sandbox
from pgsched.sandbox.watch import BoundPodWatch

_PATIENCE_S = 60
_CPU_NODES, _NODE_CPUS = 6, 16
_ON_GPU_NODES: dict[str, Any] = {"tolerations": [{"key": k.GPU, "operator": "Exists"}]}


def _nodes() -> list[k.Json]:
    gpu_taint = [{"key": k.GPU, "effect": "NoSchedule"}]
    return [
        *(k.node(f"cpu-{i}", _NODE_CPUS, labels={k.ZONE: f"zone-{i % 3}"}) for i in range(_CPU_NODES)),
        *(k.node(f"gpu-{i}", 32, "256Gi", gpus=8, taints=gpu_taint) for i in range(2)),
    ]


def _backlog() -> list[k.Json]:
    web = {"applicationId": "web"}
    return [
        *k.pods("web", _CPU_NODES, "250m", namespace="shop", labels=web, affinity=k.anti_affinity(web)),
        *k.pods("etl", 240, "250m", namespace="analytics", labels={"applicationId": "etl"}),
    ]


def _latecomers() -> list[k.Json]:
    spark = {"spark-app-selector": "spark"}
    spread = k.even_spread(spark)
    return k.pods("spark", 30, "500m", namespace="analytics", labels=spark, topologySpreadConstraints=spread)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.time().isoformat("milliseconds")
    return "" if value is None else str(value)


class Demo:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._client = sandbox, sandbox.client
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._scheduler: Replica

    def run(self) -> Replica:
        """Return the scheduler, still running. Raises SandboxError at the first thing that is wrong."""
        self._survive_a_crash()
        self._show_the_record()
        self._hold_back_a_gang()
        self._reclaim_a_share()
        self._console.print("\nEvery check passed.", style="bold green")
        return self._scheduler

    def _survive_a_crash(self) -> None:
        self._heading("1. A mixed workload, and kill -9 half-way")
        nodes, backlog, latecomers = _nodes(), _backlog(), _latecomers()
        self._client.create(k.namespace("shop"), k.namespace("analytics"), *nodes, *backlog)
        self._say(f"Submitted {len(backlog)} pods to {len(nodes)} simulated nodes. Starting the scheduler.")
        bound: set[str] = set()
        half_way = threading.Event()

        def count(_: str, pod: k.Json) -> None:
            bound.add(pod["metadata"]["uid"])
            if len(bound) >= len(backlog) // 2:
                half_way.set()

        with BoundPodWatch(self._client, count, metadata_only=True):
            self._scheduler = self._sandbox.start_scheduler()
            self._scheduler.wait_until(lambda: half_way.wait(5), "half of the pods are bound", _PATIENCE_S)
            self._scheduler.kill()
        self._say(f"Killed it with {len(self._client.placements())} pods bound.")
        self._client.create(*latecomers, k.pod("too-big", 64, namespace="shop"))
        self._say(f"Submitted {len(latecomers) + 1} more while it was down. Starting it again.")
        self._scheduler = self._sandbox.start_scheduler()

        fitting = {pod["metadata"]["name"]: pod for pod in backlog + latecomers}
        self._expect(f"all {len(fitting)} pods that fit are bound", lambda: self._placed().keys() == fitting.keys())
        placed = self._placed()
        used_milli: Counter[str] = Counter()
        for name, node in placed.items():
            used_milli[node] += int(fitting[name]["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1])
        self._confirm("no node is overfull", max(used_milli.values()) <= _NODE_CPUS * 1000)
        self._confirm("tainted GPU nodes stay free", all(node.startswith("cpu-") for node in used_milli))
        self._confirm("each web pod has a node to itself", len(set(self._placed("web-").values())) == _CPU_NODES)
        zone_of = {node["metadata"]["name"]: node["metadata"]["labels"].get(k.ZONE) for node in nodes}
        per_zone = Counter(zone_of[node] for node in self._placed("spark-").values())
        self._confirm("the Spark pods are even across zones", list(per_zone.values()) == [10, 10, 10])
        self._expect("the pod that is too big says why it waits:", lambda: self._why_waiting("too-big", "shop"))
        self._say(f"      {self._why_waiting('too-big', 'shop')}")

    def _show_the_record(self) -> None:
        self._heading("2. The record, in SQL")
        self._client.create(k.job(k.pod("report", "250m", namespace="shop", run_s=1), 3))
        self._say("Submitted a Job of 3 pods that run for a second.")
        self._expect("the Job is complete", lambda: self._job_is_complete("report", "shop"))
        placed = sorted(self._placed().items())
        recorded = "SELECT pod, node FROM audit.placements WHERE bound_at IS NOT NULL"
        self._expect("each pod was bound once, where the database says", lambda: sorted(self._rows(recorded)) == placed)
        released = "SELECT pod FROM audit.placements WHERE released_at IS NOT NULL AND pod LIKE 'report-%'"
        self._expect("finished pods gave their room back", lambda: len(self._rows(released)) == 3)
        self._say("Each start of the scheduler is an epoch. Decisions of the first outlived the crash:")
        self._show(
            "SELECT epoch, queue, app, count(*) AS pods, count(DISTINCT node) AS nodes\n"
            "FROM audit.placements GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        )
        self._show(
            "SELECT pod, node, bound_at, released_at, release_reason\n"
            "FROM audit.placements WHERE released_at IS NOT NULL ORDER BY pod"
        )

    def _hold_back_a_gang(self) -> None:
        self._heading("3. A Volcano gang starts whole or not at all")
        self._client.create(k.pod_group("wide", 3), k.job(k.pod("wide", gpus=8, group="wide", **_ON_GPU_NODES), 3))
        self._say("Submitted a Job and its PodGroup: 3 pods with 8 GPUs each. The cluster has 16 GPUs.")
        self._expect("the Job has made its pods", lambda: len(self._pods_of_job("wide")) == 3)
        member = self._pods_of_job("wide")[0]
        self._expect("it waits, and says why:", lambda: k.GPU in self._why_waiting(member))
        self._say(f"      {self._why_waiting(member)}")
        decided = self._rows("SELECT pod FROM audit.placements WHERE pod LIKE 'wide-%'")
        self._confirm("none of its pods holds a GPU", not decided and not self._placed("wide-"))
        for kind in ("Job", "PodGroup"):
            self._client.delete(kind, "wide")

    def _reclaim_a_share(self) -> None:
        self._heading("4. A Queue takes back the share that it lent")
        self._client.create(
            *(k.queue(name, deserved={k.GPU: "8"}) for name in ("research", "production")),
            k.pod_group("sweep", 1, "research"),
            *k.pods("sweep", 16, gpus=1, group="sweep", **_ON_GPU_NODES),
        )
        self._say("The Queues research and production deserve 8 GPUs each.")
        self._expect("research borrows all 16 while production is idle", lambda: len(self._placed("sweep-")) == 16)
        self._client.create(
            k.pod_group("train", 4, "production", minResources={k.GPU: "8"}),
            k.job(k.pod("train", gpus=2, group="train", **_ON_GPU_NODES), 4),
        )
        self._say("Submitted a Job, a gang of 4 pods with 2 GPUs each, to production.")
        self._expect("the whole gang is bound", lambda: len(self._placed("train-")) == 4)
        survivors = self._placed("sweep-")
        self._confirm("research keeps the 8 GPUs that it deserves", len(survivors) == 8)
        evicted = sorted((f"sweep-{index}",) for index in range(16) if f"sweep-{index}" not in survivors)
        victims = "SELECT victim_pod FROM audit.preemptions"
        self._expect("every eviction is on record, and no other", lambda: sorted(self._rows(victims)) == evicted)
        self._show("SELECT at, node, victim_pod, preemptor_pod FROM audit.preemptions ORDER BY 4, 3")

    def _placed(self, prefix: str = "") -> dict[str, str]:
        return self._client.placements(prefix)

    def _pods_of_job(self, name: str) -> list[str]:
        pods = self._client.list("Pod", labels=f"batch.kubernetes.io/job-name={name}", metadata_only=True)
        return [pod["metadata"]["name"] for pod in pods]

    def _job_is_complete(self, name: str, namespace: str) -> bool:
        job = self._client.get("Job", name, namespace)
        return job is not None and "completionTime" in job["status"]

    def _why_waiting(self, name: str, namespace: str = "default") -> str:
        pod = self._client.get("Pod", name, namespace)
        conditions = pod["status"].get("conditions", []) if pod else []
        refusals = (each for each in conditions if (each["type"], each["status"]) == ("PodScheduled", "False"))
        return next((each["message"] for each in refusals), "")

    def _query(self, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with psycopg.connect(self._sandbox.postgres.url()) as connection:
            cursor = connection.execute(query)
            return [column.name for column in cursor.description or []], cursor.fetchall()

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._query(query)[1]

    def _show(self, query: str) -> None:
        columns, rows = self._query(query)
        table = Table(*columns, box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*map(_cell, row))
        self._console.print(f"\n{query};", style="cyan", soft_wrap=True)
        self._console.print(table)

    def _expect(self, claim: str, check: Callable[[], object]) -> None:
        self._scheduler.wait_until(check, claim.rstrip(":"), _PATIENCE_S)
        self._confirm(claim, True)

    def _confirm(self, claim: str, holds: bool) -> None:
        if not holds:
            raise self._scheduler.failure(f"it is not true that {claim}")
        self._console.print(f"  ok  {claim}", style="green")

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
