"""Whether the engine and the store cost in proportion to the cluster, up to Kubernetes' stated limit."""

import contextlib
import gc
import multiprocessing
import os
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import meter
from benchmarks.harness import fleet
from benchmarks.offline import OfflineLeader
from pgsched.model.effects import Bind
from pgsched.sandbox import objects as k
from pgsched.sandbox.postgres import Postgres
from pgsched.service import logs
from pgsched.store import schema

_LISTED_AT_ONCE, _BOUND_AT_ONCE = 5000, 200
_PHASES = ("intake", "placement", "bound", "reload")
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute"}
    for taint in ("not-ready", "unreachable")
]
"""The API server gives them to every pod."""


def scale(nodes: int, pods: int) -> Iterator[k.Json]:
    """Take in, place and see bound a backlog of one-pod apps, then restart: at a tenth of the size, and at all of it.

    The engine and PostgreSQL run, and no API server. Times are the processor seconds of both.
    """
    results = []
    for share in (10, 1):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            results.append(fresh_process.submit(_measure, nodes // share, pods // share).result())
        yield {"case": "tenth" if share == 10 else "whole", **results[-1]}
    tenth, whole = results
    yield {"case": "ratio", **{name: whole[name] / figure for name, figure in tenth.items() if figure}}


class _Stopwatch:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres
        self.spent: Counter[str] = Counter()

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        before_s = meter.cpu_s(self._postgres.pid)
        self._phase = name
        yield
        used_s = meter.cpu_s(self._postgres.pid) - before_s
        self.spent.update({f"{name}_s": used_s, "postgres_cpu_s": used_s})

    def time(self, function, *args):
        """Making and decoding manifests is left out."""
        before_s = time.process_time()
        result = function(*args)
        used_s = time.process_time() - before_s
        self.spent.update({f"{self._phase}_s": used_s, "cpu_s": used_s})
        return result


def _measure(nodes: int, pods: int) -> k.Json:
    logs.configure("warning")
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    empty_mib = meter.memory_mib(os.getpid())["rss_mib"]
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as postgres:
        schema.migrate(postgres.url())
        watch = _Stopwatch(postgres)
        with OfflineLeader(postgres.url()) as leader:
            _drain(leader, watch, nodes, pods)
        del leader
        gc.collect()
        with watch.phase("reload"), watch.time(OfflineLeader, postgres.url()) as leader:
            while (plan := watch.time(leader.cycle)).due_at == plan.now:
                assert not plan.placed, "a placement was lost"
        assert sum(task.allocation.bound_at is not None for task in leader.model.tasks.values()) == pods
        postgres.crash()
    peak_mib = meter.memory_mib(os.getpid())["peak_mib"]
    seconds = sum(watch.spent[f"{phase}_s"] for phase in _PHASES)
    return {"seconds": seconds, **watch.spent, "peak_mib": peak_mib, "growth_mib": peak_mib - empty_mib}


def _drain(leader: OfflineLeader, watch: _Stopwatch, nodes: int, pods: int) -> None:
    with watch.phase("intake"):
        leader.see("nodes", fleet(nodes))
        for first in range(0, pods, _LISTED_AT_ONCE):
            names = (f"pod-{index}" for index in range(first, min(first + _LISTED_AT_ONCE, pods)))
            leader.see("pods", (_pod(name, str(uuid.uuid4())) for name in names))
            watch.time(leader.cycle, "pods")
    binds: list[Bind] = []
    with watch.phase("placement"):
        while len(binds) < pods:
            plan = watch.time(leader.cycle)
            assert plan or plan.due_at == plan.now, "the pods do not fit the nodes"
            binds += [effect for effect in plan.effects if isinstance(effect, Bind)]
    with watch.phase("bound"):
        for first in range(0, pods, _BOUND_AT_ONCE):
            leader.settle(sent := binds[first : first + _BOUND_AT_ONCE])
            leader.see("pods", (_pod(bind.target.name, bind.target.uid, bind.node) for bind in sent))
            watch.time(leader.cycle)


def _pod(name: str, uid: str, node: str = "") -> k.Json:
    pod = k.pod(name, nodeName=node, tolerations=_TOLERATIONS)
    pod["metadata"] |= {"uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return pod
