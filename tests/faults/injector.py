"""Chooses faults and inflicts them. One that waits for a call or a commit is counted when it strikes."""

import asyncio
import time

from faults.api_server import has_ended, is_leaving, name_of, node_of
from faults.cluster import RIVAL, requests_of
from faults.database import COMMIT_FAULTS
from faults.network import CALL_FAULTS
from faults.workload import POD

_WRITES = ("/binding", "/binding", "/eviction", "/eviction", "/resourceclaims", "/resourceclaims", "")
_WATCHES = ("pods", "pods", "pods", "resourceclaims", "resourceclaims", "nodes", "podgroups", "jobs", "resourceslices")
_MOST_ARMED = 6
_LOOKS = 10
"""A fault waits a little for something to be under way."""
_ENDING_A_TERM = (
    "crash", "crash-before-call", "crash-after-call", "call-outlives-leader", "outage", "leader-cut-off",
    "database-restart", "database-loses-commits", *COMMIT_FAULTS,
)  # fmt: skip
_RARER = {
    "outage": 0.1, "leader-cut-off": 0.3, "api-server-down": 0.03, "node-loss": 0.08, "stale-watch": 0.2,
    "relist": 0.3, "pod-loss": 0.3, "rival-pod": 0.5,
}  # fmt: skip
"""What lasts is rarer, or little would ever be scheduled."""


class Injector:
    def __init__(self, api, network, database, replicas, cluster, workload, trace, random):
        self._api, self._network, self._database, self._replicas = api, network, database, replicas
        self._cluster, self._workload, self._trace, self._random = cluster, workload, trace, random
        self._at_once = {
            "crash": self._crash,
            "outage": self._outage,
            "leader-cut-off": self._cut_off,
            "database-restart": self._restart_database,
            "database-loses-commits": self._lose_commits,
            "api-server-down": self._stop_api_server,
            "stale-watch": self._delay_watch,
            "broken-watch": self._break_watch,
            "relist": self._compact,
            "node-loss": self._lose_node,
            "pod-loss": self._lose_pod,
            "rival-pod": cluster.add_rival_pod,
            "rival-binding": self._bind_behind_its_back,
        }
        # Each episode leaves out some kinds and favours others, so that no kind always hides another.
        self._kinds = [*CALL_FAULTS, *COMMIT_FAULTS, *self._at_once]
        weights = {kind: random.choice([0, 1, 3]) * _RARER.get(kind, 1) for kind in self._kinds}
        # A new leader starts afresh, which would hide what goes wrong in a long term's memory.
        turnover = random.choice([0.03, 0.1, 0.3])
        weights |= {kind: weights[kind] * turnover for kind in _ENDING_A_TERM} | {"broken-watch": 0.3}
        self._weights = list(weights.values())

    async def inflict(self):
        [kind] = self._random.choices(self._kinds, self._weights)
        if kind in CALL_FAULTS:
            self._network.armed = [*self._network.armed, (kind, self._random.choice(_WRITES))][-_MOST_ARMED:]
        elif kind in COMMIT_FAULTS:
            self._database.armed = [kind]
        else:
            for _ in range(_LOOKS):
                if is_busy := self._database.state.is_busy:
                    break
                await asyncio.sleep(0.1)
            if what := self._at_once[kind]():
                self._trace.fault(kind, what)
                self._trace.counts["faults that met nothing under way"] += not is_busy

    def disarm(self):
        self._network.armed, self._database.armed = [], []

    def _seconds(self, *choices):
        return round(self._random.choice(choices) * self._random.uniform(0.5, 1), 2)

    def _crash(self):
        if leader := self._database.lock_holder:
            leader.crash()
            return leader.holder
        return None

    def _outage(self):
        down_s = self._seconds(5, 20, 100)
        for replica in self._replicas:
            replica.crash(down_s)
        return f"of both replicas for {down_s} s"

    def _cut_off(self):
        if leader := self._database.lock_holder:
            leader.silent_until = time.monotonic() + (silent_s := self._seconds(5, 15))
            return f"{leader.holder} for {silent_s} s"
        return None

    def _restart_database(self):
        self._database.restart(down_s := self._seconds(1, 5))
        return f"takes {down_s} s"

    def _lose_commits(self):
        self._database.restart(self._seconds(0.1, 3))
        self._database.lose(lost_s := self._seconds(0.5, 3, 10))
        return f"of the last {lost_s} s"

    def _stop_api_server(self):
        down_s = self._seconds(2, 5, 15)
        self._network.down_until = max(self._network.down_until, time.monotonic() + down_s)
        for plural in self._api.collections:
            self._network.break_watches(plural)
        return f"for {down_s} s"

    def _delay_watch(self):
        plural, stale_s = self._random.choice(_WATCHES), self._seconds(1, 5, 15)
        collection = self._api.collections[plural]
        collection.stale_until = max(collection.stale_until, time.monotonic() + stale_s)
        return f"of {plural} for {stale_s} s"

    def _break_watch(self):
        self._network.break_watches(plural := self._random.choice(_WATCHES))
        return f"of {plural}"

    def _compact(self):
        plural = self._random.choice(_WATCHES)
        self._api.collections[plural].compacted = self._api.version
        self._network.break_watches(plural)
        return f"of {plural}"

    def _lose_node(self):
        if (node := self._random.choice(list(self._cluster.sizes))) in self._cluster.lost:
            return None
        self._cluster.lose_node(node)
        return node

    def _some_pod(self, is_wanted):
        pods = [pod for pod in self._api.all("pods") if not (has_ended(pod) or is_leaving(pod)) and is_wanted(pod)]
        return self._random.choice(pods) if pods else None

    def _lose_pod(self):
        if not (pod := self._some_pod(lambda pod: node_of(pod) not in self._cluster.lost)):
            return None
        if pod["status"]["phase"] == "Running" and self._random.random() < 0.5:
            self._cluster.end(pod, 1)
        else:
            self._api.delete("pods", pod, "user")
        return name_of(pod)

    def _bind_behind_its_back(self):
        def is_simple(pod):
            return not node_of(pod) and (job := self._workload.job_of(pod)) and job.kind == POD and not job.devices

        if (pod := self._some_pod(is_simple)) and (node := self._cluster.room_for(requests_of(pod))):
            self._api.bind(pod, node, RIVAL)
            return f"of {name_of(pod)} to {node}"
        return None
