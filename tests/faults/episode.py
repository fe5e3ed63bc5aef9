"""One seed: a storm of faults, a standstill in which no job progresses, and then time for every job to finish."""

import asyncio
import random as shared_random
import sys
import time
import traceback
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from random import Random
from unittest.mock import patch

import structlog

from faults import narrator
from faults.administrator import Administrator
from faults.api_server import ApiServer, uid_of
from faults.audit import Audit
from faults.clock import MIDNIGHT, VirtualLoop
from faults.cluster import Cluster
from faults.database import Database
from faults.injector import Injector
from faults.network import Network
from faults.observer import Observer
from faults.replica import Replica, modelled_connections
from faults.trace import Trace
from faults.workload import Workload
from pgsched.model.decisions import Allocation, TaskRow
from pgsched.service.tasks import until_one_ends

_STILL_S = 120
"""Longer than any outage, and than an eviction takes to expire and be taken back."""
_PATIENCE_S = 600
_EVICTIONS_PER_POD = 3


def run(seed, faults):
    """Returns the trace, which has the violation if there was one."""
    trace, loop = Trace(), VirtualLoop(MIDNIGHT - Random(f"{seed} time").choice([40, 40_000]))
    loop.set_exception_handler(lambda _, context: _fail(trace, context["message"], context.get("exception")))
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(time, time=loop.wall_time, monotonic=loop.time))
        stack.enter_context(modelled_connections())
        stack.enter_context(_errors_as_violations(trace))
        stack.callback(shared_random.setstate, shared_random.getstate())
        shared_random.seed(seed)  # pgsched's jitter.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_play(seed, faults, trace))
    return trace


async def _play(seed, faults, trace):
    try:
        episode = Episode(seed, trace)
        await until_one_ends(trace.has_failed.wait(), episode.run(faults), *(each.run() for each in episode.replicas))
    except Exception as error:
        _fail(trace, "a term ended", error)


def _fail(trace, text, error):
    trace.fail("exception", "".join([f"{text}\n", *(traceback.format_exception(error) if error else ())]), "commit")


@contextmanager
def _errors_as_violations(trace):
    def judge(logger, level, event):
        if level != "warning" or event["event"].startswith(("skipping", "configuration")):
            error = event.pop("exc_info", None)
            _fail(trace, f"pgsched logged {event}", sys.exception() if error is True else error)
        raise structlog.DropEvent

    before = structlog.get_config()
    structlog.configure([judge], wrapper_class=structlog.make_filtering_bound_logger("warning"))
    try:
        yield
    finally:
        structlog.configure(**before)


class Episode:
    def __init__(self, seed, trace):
        self._trace, random = trace, Random(seed)
        self._random = random
        self._api = api = ApiServer(random)
        api.listeners.append(partial(narrator.change, trace))
        self._database = database = Database(trace, round_trip_s=random.choice([0.05, 0.2, 0.4]))
        network, cluster = Network(api, trace, random), Cluster(api, trace, random)
        self._workload = workload = Workload(api, cluster, trace, random)
        self._observer = observer = Observer(api, database, cluster, workload, trace)
        self._administrator = Administrator(api, database, cluster, workload, trace, random)
        self.replicas = [Replica(name, database, network, trace, random) for name in ("one", "two")]
        self._injector = Injector(api, network, database, self.replicas, cluster, workload, trace, random)
        network.on_list = observer.listed
        database.on_commit, database.on_loss = self._committed, observer.lost_commits

    def _committed(self, before, entries, withdrawn):
        narrator.commit(self._trace, before, self._database.state, entries, withdrawn)
        self._observer.committed(before, self._database.state, entries)

    async def run(self, faults):
        await self._storm(faults)
        await self._standstill()
        await self._finish()
        Audit(self._database.states, self._observer, self._trace).run()

    async def _storm(self, faults):
        pause_s, commands_per_fault = self._random.choice([0.12, 0.2, 0.35]), self._random.choice([0.05, 0.25])
        await asyncio.sleep(2)
        while self._trace.faults.total() < faults:
            await asyncio.sleep(self._random.expovariate(1 / pause_s))
            await self._injector.inflict()
            if self._random.random() < commands_per_fault:
                self._administrator.act()
        self._injector.disarm()

    async def _standstill(self):
        """Nothing ends by itself, so a partial gang cannot be hidden by room that happens to be freed."""
        self._trace.note("episode", "stands still")
        self._workload.arrives = self._workload.progresses = False
        counts, self._observer.last_move_at = self._trace.counts, time.time()
        most = counts["evictions"] + _EVICTIONS_PER_POD * sum(job.size for job in self._workload.live)
        await _until(lambda: self._is_still() or counts["evictions"] > most)
        if not self._is_still():
            self._trace.fail("endless evictions", "pods are still being evicted and bound", "evicts")
        self._observer.check_gangs()

    def _is_still(self):
        return time.time() > self._observer.last_move_at + _STILL_S

    async def _finish(self):
        self._trace.note("episode", "lets every job finish")
        self._administrator.release_all()
        self._administrator.delete_what_outlived_a_kill()
        self._administrator.raise_budgets()
        self._workload.progresses = True
        if not await _until(lambda: not self._workload.live):
            names = [job.name for job in self._workload.live]
            self._trace.fail("starvation", f"{names} never finish", *names)
        elif not await _until(lambda: not self._leftovers()):
            left = self._leftovers()
            self._trace.fail("leftovers", f"{left} never go", *(name.partition("-")[0] for name in left))

    def _leftovers(self):
        state = self._database.state
        objects = [uid_of(obj) for plural in ("pods", "resourceclaims") for obj in self._api.all(plural)]
        rows = [row.key for kind in (TaskRow, Allocation) for row in state.all(kind)]
        return [*objects, *rows, *state.outbox, *(request.target for request in state.requests)]


async def _until(condition):
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while not condition():
                await asyncio.sleep(2)
    return condition()
