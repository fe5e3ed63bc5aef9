"""What has happened to every pod, by the API server's account alone, and the rules that hold at every moment."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import NamedTuple

from chaos.claims import Claims

PLAIN, POD_GROUP, PLACEHOLDERS = "pod", "gang", "spark"
TEMPLATE, SHARED, STANDING, REFUSED = "template", "shared", "standing", "refused"
"""A job's pods have a claim each; share one; share one that outlives them with other jobs; or have a claim each, of
which the last may not be allocated until the gang has been rolled back."""
JOB_LABEL = "chaos/job"
SLACK_S = 3
"""pgsched takes news for prompt for 2 s, the cluster's times are whole seconds, and the watch lags."""
_OTHER_WRITERS = {"kube-scheduler", "kube-controller-manager", "python-urllib3"}
"""As `managedFields` names them. The last is the kubelet's stand-in."""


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
    seen_at: int
    node: str = ""
    bound_at: int | None = None
    bound_version: int | None = None
    """The resourceVersion of its binding, unless the watch missed that."""
    is_reserved: bool = False
    is_rejected: bool = False
    """Both schedulers chose its room at once, and it came later. So the kubelet fails it."""
    has_succeeded: bool = False
    disrupted_at: int | None = None
    """The API server marks a pod before it deletes it, so a link that is cut can part the two by seconds."""
    evicted_at: int | None = None
    over_at: int | None = None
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

    @property
    def ended_before_eviction(self):
        """It ended by itself while its eviction was on the way.

        The kubelet's stand-in may report that only after the deletion, but it fails every pod that a signal reaches.
        """
        return self.has_succeeded or (self.over_at is not None and self.over_at < self.evicted_at)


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
    overtaken: bool = False
    """kube-scheduler, which cannot know what pgsched is holding, bound a pod while this job waited."""
    is_broken: bool = False
    """It lost a pod, or a pod's room, when both schedulers chose that room at once."""
    may_shrink: bool = False
    """Its controller has had reason to delete some of its pods."""
    is_complete: bool = False
    """So says the Job controller."""
    is_owned = is_foreign = False
    """Whether a controller makes its pods, and whether kube-scheduler places them."""

    @property
    def own_pods(self):
        return [pod for pod in self.pods if not pod.is_placeholder]

    @property
    def is_whole(self):
        return sum(bool(pod.node) for pod in self.own_pods) >= self.size

    @property
    def evicted(self):
        return [pod for pod in self.pods if pod.evicted_at is not None]

    @property
    def bound(self):
        """How many have been bound, of the pods that must be bound together."""
        return sum(bool(pod.node) for pod in self.pods if pod.is_placeholder == (self.kind == PLACEHOLDERS))

    @property
    def lacking(self):
        return self.size - self.bound

    @property
    def has_begun(self):
        return self.bound > 0 and not self.evicted

    @property
    def is_losing_pods(self):
        return self.kind == POD_GROUP and 0 < len(self.evicted) < self.size

    def evicted_with(self, _victim):
        return self.evicted

    def is_half_bound(self):
        return self.has_begun and self.lacking > 0 and self.ended_at is None

    def is_half_reserved(self):
        return 0 < sum(pod.is_reserved for pod in self.pods) < self.size and not self.bound and self.ended_at is None

    def is_half_evicted(self):
        return self.is_losing_pods and self.ended_at is None


class Ledger:
    def __init__(self, cpus_by_node):
        self._cpus = cpus_by_node
        self.jobs = {}
        self.pods = {}
        """By UID."""
        self._present = {}
        self.claims = Claims(self)
        self.step = 0
        self.moments = {}
        """By step."""
        self.bindings = 0
        """pgsched's."""
        self.gaps = 0
        self.violations = []
        self.faults = []
        """When each began, and when pods were being bound again, which is infinity until they are."""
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
            if not (pod.is_leaving or _may_be_deleted(pod)):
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

    def fault_began(self, moment):
        """Of the fault that may have hidden this moment from pgsched. Infinity if there is none."""
        hiding = (began for began, over in self.faults if began - SLACK_S <= moment.latest and moment.earliest <= over)
        return min(hiding, default=inf)

    def _moment(self):
        now = time.time()
        return Moment(self.broken_at or now, now)

    def _note(self, found, gone, version=None):
        metadata, status = found["metadata"], found["status"]
        uid, name = metadata["uid"], metadata["name"]
        if uid not in self.pods:
            job = self.jobs[metadata["labels"][JOB_LABEL]]
            is_placeholder = "ownerReferences" in metadata and not job.is_owned
            self.pods[uid] = self._present[uid] = Pod(uid, name, job, is_placeholder, self.step)
            job.pods.append(self.pods[uid])
            # A controller repeats a creation whose answer it lost, and then deletes the extra pod.
            job.may_shrink |= job.is_owned and len(job.live) > job.size
        pod = self.pods[uid]
        if not pod.node and (node := found["spec"].get("nodeName")):
            pod.node, pod.bound_at, pod.bound_version, pod.began = node, self.step, version, self._moment()
            self.bindings += not pod.job.is_foreign
            for other in self.present():
                other.job.overtaken |= pod.job.is_foreign and not other.node
        is_disrupted = any(condition["type"] == "DisruptionTarget" for condition in status.get("conditions", []))
        pod.disrupted_at = (pod.disrupted_at or self.step) if is_disrupted else None
        if not pod.is_leaving and (gone or "deletionTimestamp" in metadata):
            pod.is_leaving = True
            if is_disrupted:
                pod.evicted_at = self.step
            elif not _may_be_deleted(pod):
                self.violations.append(f"pod {name} is lost: it was deleted, neither by its owner nor by eviction")
        # A kubelet fails the pods that it stops, and the pod garbage collector a Job's deleted pods that have no node.
        is_stopped = pod.is_leaving and (pod.node or pod.job.is_owned)
        if status["phase"] == "Failed" and not (is_stopped or pod.is_rejected):
            self.violations.append(f"pod {name} is lost: it was failed with {status.get('reason')}")
        if pod.job.is_foreign:
            writers = {entry["manager"] for entry in metadata.get("managedFields", [])} - _OTHER_WRITERS
            if pod.evicted_at is not None or writers:
                self.violations.append(f"kube-scheduler's pod {name} was {'written to' if writers else 'evicted'}")
        pod.has_succeeded = status["phase"] == "Succeeded"
        pod.is_over = gone or status["phase"] in ("Succeeded", "Failed")
        if pod.is_over and not pod.ended:
            # A busy kubelet reports an end late.
            seen = self._moment()
            pod.over_at, pod.ended = self.step, Moment(min([seen.earliest, *_finished_at(status)]), seen.latest)
        if gone:
            del self._present[uid]

    def _judge(self):
        self.moments[self.step] = self._moment()
        self.claims.judge()
        waiting = {pod.job for pod in self.present() if not pod.node}
        for job in waiting:
            job.outranked |= any(other.priority > job.priority for other in waiting)
        for node in -self._free():
            self._judge_overfull(node)
        for job in self.jobs_where(Job.is_half_bound):
            if not (job.forgotten or job.is_broken):
                self._judge_half_bound(job)

    def _admitted(self):
        return [pod for pod in self.present() if pod.is_running and not pod.is_rejected]

    def _free(self, without=()):
        free = Counter(self._cpus)
        for pod in self._admitted():
            free[pod.node] -= 0 if pod in without else pod.job.cpu
        return free

    def _rivals(self, pod):
        """The other scheduler's pods of which this pod's scheduler may not have known when it chose."""
        others = [other for other in self._admitted() if other.job.is_foreign != pod.job.is_foreign]
        if pod.job.is_foreign:
            return others  # How well kube-scheduler keeps up is no promise of pgsched's.
        chosen = Moment(pod.began.earliest - SLACK_S, pod.began.latest)
        unaware_since = min(chosen.earliest, self.fault_began(chosen) - SLACK_S)
        return [other for other in others if other.began.latest >= unaware_since]

    def _judge_overfull(self, node):
        while self._free()[node] < 0:
            pods = [pod for pod in self._admitted() if pod.node == node]
            last = max(pods, key=lambda pod: (pod.bound_at, pod.job.is_foreign))
            if self._free(without=self._rivals(last))[node] < 0:
                names = ", ".join(f"{pod.name} ({pod.job.cpu})" for pod in pods)
                self.violations.append(f"node {node} is overfull: its {self._cpus[node]} CPUs hold {names}")
                return
            last.is_rejected = last.job.is_broken = True

    def _judge_half_bound(self, job):
        def room(without=()):
            return sum(cpus // job.cpu for cpus in (+self._free(without)).values())

        if job.is_owned and job.waiting < job.lacking:
            self.violations.append(f"gang {job.name} is partial: it began before all its pods were made")
        elif room() < job.lacking:
            rivals = [rival for pod in job.pods if pod.is_running for rival in self._rivals(pod)]
            job.is_broken = room(without=rivals) >= job.lacking
            if not job.is_broken:
                self.violations.append(f"gang {job.name} is partial: it lacks {job.lacking}, with room for {room()}")


def _finished_at(status):
    for container in status.get("containerStatuses", []):
        if stamp := container["state"].get("terminated", {}).get("finishedAt"):
            yield datetime.fromisoformat(stamp).timestamp()


def _may_be_deleted(pod):
    job = pod.job
    return pod.is_placeholder or job.ended_at is not None or job.may_shrink or (job.is_owned and pod.is_rejected)
