"""What has happened to every pod, by the API server's account alone, and the rules that hold at every moment."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from chaos.claims import Claims

PLAIN, POD_GROUP, PLACEHOLDERS = "pod", "gang", "spark"
TEMPLATE, SHARED, STANDING, REFUSED = "template", "shared", "standing", "refused"
"""A job's pods have a claim each; share one; share one that outlives them with other jobs; or have a claim each, of
which the last may not be allocated until the gang has been rolled back."""
JOB_LABEL = "chaos/job"


class Moment(NamedTuple):
    """By the observer's clock: when its watch was last known to be whole before an event, and when the event came."""

    earliest: float
    latest: float


@dataclass(eq=False)
class Pod:
    """Whole numbers are steps of the ledger, which follow the API server's order of events."""

    uid: str
    name: str
    job: "Job"
    is_placeholder: bool
    node: str = ""
    bound_at: int | None = None
    bound_version: int | None = None
    """The resourceVersion of its binding, unless the watch missed that."""
    is_reserved: bool = False
    evicted_at: int | None = None
    is_leaving: bool = False
    is_over: bool = False
    """It has ended or gone, and so takes no room."""
    vanished: bool = False
    """It went while the watch was broken, so its last moments are unknown."""
    began: Moment | None = None
    ended: Moment | None = None

    @property
    def is_running(self):
        return bool(self.node) and not self.is_over


@dataclass(eq=False)
class Job:
    name: str
    kind: str
    size: int = 1
    cpu: int = 1
    priority: int = 0
    claim: str = ""
    devices: int = 1
    """In each of its claims."""
    rolled_back: bool = False
    """A claim was reserved for one of its pods, and released while the pod still waited."""
    pods: list[Pod] = field(default_factory=list)
    ended_at: int | None = None
    """When the workload began to remove it."""
    forgotten: bool = False
    """The database lost commits during its life, so room that was kept for it may have gone to others."""
    outranked: bool = False
    """A higher priority waited at the same time, and so had the right to room that was made for this job."""

    @property
    def own_pods(self):
        return [pod for pod in self.pods if not pod.is_placeholder]

    @property
    def is_whole(self):
        return sum(bool(pod.node) for pod in self.own_pods) == self.size

    @property
    def evicted(self):
        return [pod for pod in self.pods if pod.evicted_at is not None]

    @property
    def bound(self):
        """How many have been bound, of the pods that must be bound together."""
        return sum(bool(pod.node) for pod in self.pods if pod.is_placeholder == (self.kind == PLACEHOLDERS))

    def is_half_bound(self):
        return 0 < self.bound < self.size and self.ended_at is None and not self.evicted

    def is_half_reserved(self):
        return 0 < sum(pod.is_reserved for pod in self.pods) < self.size and not self.bound and self.ended_at is None

    def is_half_evicted(self):
        return self.kind == POD_GROUP and 0 < len(self.evicted) < self.size and self.ended_at is None


class Ledger:
    def __init__(self, cpus_by_node):
        self._cpus = cpus_by_node
        self.jobs = {}
        self.pods = {}
        """By UID."""
        self._present = {}
        self.claims = Claims(self)
        self.step = 0
        self.bindings = 0
        self.gaps = 0
        self.violations = []
        self.faults = []
        """When each began, and when pods were being bound again."""
        self.lost_at = 0.0
        """When the database last lost commits."""
        self.broken_at = None
        """When the watch broke, until it has caught up."""

    def see(self, change, found):
        self.step += 1
        self._note(found, gone=change == "DELETED", version=int(found["metadata"]["resourceVersion"]))
        self._judge()

    def see_all(self, listed, _version):
        """After a broken watch: everything that exists now."""
        self.gaps += bool(self.step)
        self.step += 1
        for uid in self._present.keys() - {found["metadata"]["uid"] for found in listed}:
            pod = self._present.pop(uid)
            if not (pod.is_leaving or pod.is_placeholder or pod.job.ended_at is not None):
                pod.evicted_at = self.step  # History will have to account for it.
            pod.vanished = pod.is_leaving = pod.is_over = True
            pod.ended = pod.ended or self._moment()
        for found in listed:
            self._note(found, gone=False)
        self._judge()

    def present(self):
        return list(self._present.values())

    def jobs_where(self, condition):
        return [job for job in {pod.job for pod in self.present()} if condition(job)]

    def _moment(self):
        now = time.time()
        return Moment(self.broken_at or now, now)

    def _note(self, found, gone, version=None):
        metadata, status = found["metadata"], found["status"]
        uid, name = metadata["uid"], metadata["name"]
        if uid not in self.pods:
            job = self.jobs[metadata["labels"][JOB_LABEL]]
            self.pods[uid] = self._present[uid] = Pod(uid, name, job, "ownerReferences" in metadata)
            job.pods.append(self.pods[uid])
        pod = self.pods[uid]
        if not pod.node and (node := found["spec"].get("nodeName")):
            pod.node, pod.bound_at, pod.bound_version, pod.began = node, self.step, version, self._moment()
            self.bindings += 1
        if not pod.is_leaving and (gone or "deletionTimestamp" in metadata):
            pod.is_leaving = True
            if any(condition["type"] == "DisruptionTarget" for condition in status.get("conditions", [])):
                pod.evicted_at = self.step
            elif not pod.is_placeholder and pod.job.ended_at is None:
                self.violations.append(f"pod {name} is lost: it was deleted, neither by its owner nor by eviction")
        if status["phase"] == "Failed" and not (pod.is_leaving and pod.node):  # a kubelet fails the pods that it stops
            self.violations.append(f"pod {name} is lost: it was failed with {status.get('reason')}")
        pod.is_over = gone or status["phase"] in ("Succeeded", "Failed")
        if pod.is_over and not pod.ended:
            pod.ended = self._moment()
        if gone:
            del self._present[uid]

    def _judge(self):
        self.claims.judge()
        waiting = {pod.job for pod in self.present() if not pod.node}
        for job in waiting:
            job.outranked |= any(other.priority > job.priority for other in waiting)
        running = [pod for pod in self.present() if pod.is_running]
        free = Counter(self._cpus)
        for pod in running:
            free[pod.node] -= pod.job.cpu
        for node in -free:
            names = ", ".join(f"{pod.name} ({pod.job.cpu})" for pod in running if pod.node == node)
            self.violations.append(f"node {node} is overfull: its {self._cpus[node]} CPUs hold {names}")
        for job in self.jobs_where(Job.is_half_bound):
            room = sum(cpus // job.cpu for cpus in (+free).values())
            if job.bound + room < job.size and not job.forgotten:
                self.violations.append(
                    f"gang {job.name} is partial: {job.bound} of {job.size} are bound, with room for {room} more"
                )
