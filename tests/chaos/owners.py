"""The part of the workload whose pods Kubernetes' own controllers make, for pgsched and for kube-scheduler."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from chaos.ledger import JOB_LABEL, Job
from chaos.workload import CPUS_BY_NODE, TICK_S, insist, succeed
from pgsched.sandbox import objects as k

JOB, GANG_JOB, DEPLOYMENT, STATEFUL_SET = "job", "gang-job", "deployment", "gang-set"
OTHER_DEPLOYMENT, SERVICE, DAEMON_SET = "other-deployment", "service", "daemon-set"
_LANES = [[GANG_JOB], [JOB, STATEFUL_SET, DEPLOYMENT], [OTHER_DEPLOYMENT, DAEMON_SET, OTHER_DEPLOYMENT], [SERVICE]]
"""Each has one owner at work at a time, and takes its kinds in turn."""
_BACKOFF_S = 10
"""After which a Job replaces the first failed pod of an index. It doubles each time."""
_STALL_S = 45
"""A controller whose watch has missed a pod's whole life makes no other for 5 minutes or more."""
_RUN_S = 1, 3
_SERVICE_S = 20, 40
"""Longer than any fault, so that no race can excuse a pod that pgsched puts in its room."""
_GANG = {"pgsched.io/gang": "true"}


@dataclass(eq=False)
class OwnedJob(Job):
    """Its controller replaces the pods that it loses, so `size` is how many it has at once."""

    is_owned = True

    @property
    def is_gang(self):
        return self.kind in (GANG_JOB, STATEFUL_SET)

    @property
    def is_foreign(self):
        return self.kind in (OTHER_DEPLOYMENT, SERVICE, DAEMON_SET)

    @property
    def completions(self):
        """A Job that is no gang runs in two waves."""
        return {GANG_JOB: self.size, JOB: 2 * self.size}.get(self.kind)

    @property
    def live(self):
        return [pod for pod in self.pods if not (pod.is_leaving or pod.is_over or pod.is_rejected)]

    @property
    def running(self):
        return [pod for pod in self.live if pod.node]

    @property
    def left(self):
        return self.completions - sum(pod.has_succeeded for pod in self.pods) if self.completions else self.size

    @property
    def lacking(self):
        return min(self.size, self.left) - len(self.running)

    @property
    def waiting(self):
        return len(self.live) - len(self.running)

    @property
    def has_begun(self):
        """Since it was last evicted."""
        return self.is_gang and any(pod.seen_at > self._evicted_at for pod in self.running)

    @property
    def is_losing_pods(self):
        spared = any(pod.bound_at < self._evicted_at for pod in self.running)
        return self.is_gang and spared and not self.forgotten

    @property
    def _evicted_at(self):
        return max((pod.evicted_at for pod in self.evicted), default=0)

    def evicted_with(self, victim):
        together = [pod for pod in self.evicted if pod.evicted_at > victim.seen_at and pod.seen_at < victim.evicted_at]
        return together if self.is_gang and together else [victim]


@dataclass(eq=False)
class _Run:
    job: OwnedJob
    manifest: dict
    run_s: float
    change: str | None
    """What is still to be done to a Deployment."""
    due_at: float | None = None
    complete_at: float = field(default_factory=time.monotonic)
    """When it last had all the pods that its controller is to make, bound or not."""

    @property
    def failed(self):
        return [pod for pod in self.job.pods if self.job.completions and pod.is_over and not pod.has_succeeded]

    @property
    def is_backing_off(self):
        is_recent = any(time.time() < pod.ended.latest + _BACKOFF_S for pod in self.failed)
        return is_recent and self.job.lacking > 0 and not self.job.waiting

    @property
    def has_failed_twice(self):
        indexes = [pod.name.rpartition("-")[0] for pod in self.failed]
        return len(set(indexes)) < len(indexes)


class Owners:
    def __init__(self, client, ledger, lock, seed):
        self._client, self._ledger, self._lock = client, ledger, lock
        self._random, self._numbers = Random(f"{seed} owners"), itertools.count(1)
        self._lanes = [(kinds, itertools.cycle(kinds)) for kinds in _LANES]
        self._runs = []
        self.done = Counter()
        self.draining = False
        """No owner arrives, and each goes to its end without delay."""
        self.unfinished = ["their first owners"]
        """Their names, except for Jobs that their controller is holding back."""

    def run(self, stopping):
        self._stopping = stopping
        while not stopping.wait(2 * TICK_S):
            for run in self._runs.copy():
                self._advance(run)
            with self._lock:
                busy = [run.job for run in self._runs if not run.is_backing_off]
            free = [turns for kinds, turns in self._lanes if not any(job.kind in kinds for job in busy)]
            busy += [self._submit(next(turns)) for turns in free if not self.draining]
            self.unfinished = [job.name for job in busy]

    def _submit(self, kind):
        random = self._random
        size, cpu = random.choice([(2, 1), (2, 2), (3, 1)] if kind in (GANG_JOB, STATEFUL_SET) else [(2, 1)])
        job = OwnedJob(f"{kind}-{next(self._numbers)}", kind, len(CPUS_BY_NODE) if kind == DAEMON_SET else size, cpu)
        # With the lowest priority, kube-scheduler evicts nobody, and its pods would be pgsched's first victims.
        job.priority = 0 if job.is_foreign else random.choice([0, 0, 10])
        manifest = _manifest(job)
        change = random.choice(["scaled", "rolled"]) if manifest["kind"] == "Deployment" else None
        with self._lock:
            self._ledger.jobs[job.name] = job
        self._runs.append(_Run(job, manifest, random.uniform(*_SERVICE_S if kind == SERVICE else _RUN_S), change))
        insist(self._stopping, self._client.create, manifest, done=409)
        return job

    def _advance(self, run):
        job, now = run.job, time.monotonic()
        with self._lock:
            is_hopeless, left, running = run.has_failed_twice, job.left, job.running
            is_up = job.lacking == job.waiting == 0 and not job.is_losing_pods
            run.complete_at = now if job.lacking <= job.waiting else run.complete_at
        if is_hopeless:
            self._end(run, "Jobs deleted in their second backoff")
        elif now > run.complete_at + _STALL_S:
            self._end(run, "owners deleted because their controller made no pod")
        elif left <= 0:
            if any(each["type"] == "Complete" for each in self._status(run).get("conditions", [])):
                job.is_complete = True
                self._end(run, "Jobs completed")
        elif is_up or (job.kind == JOB and running):
            run.due_at = run.due_at or now + run.run_s
            if run.due_at <= now or self.draining:
                self._finish(run, running)

    def _finish(self, run, running):
        if run.job.completions:
            for pod in running:
                insist(self._stopping, succeed, self._client, pod.name, done=404)
            run.due_at = None
        elif run.change:
            self._change(run)
        elif run.manifest["kind"] != "Deployment" or self._has_rolled_out(run):
            self._end(run, f"{run.manifest['kind']}s that ran whole")

    def _change(self, run):
        job = run.job
        with self._lock:
            job.may_shrink = True
            job.size += self._random.choice([-1, 1]) if run.change == "scaled" else 0
        marks = {"annotations": {"chaos/revision": "2"}} if run.change == "rolled" else {}
        changes = {"spec": {"replicas": job.size, "template": {"metadata": marks}}}
        insist(self._stopping, self._client.patch, "Deployment", job.name, changes)
        self.done[f"Deployments {run.change}"] += 1
        run.change = None

    def _has_rolled_out(self, run):
        status = self._status(run)
        counts = {status.get(field) for field in ("replicas", "updatedReplicas", "availableReplicas")}
        return status.get("observedGeneration", 0) > 1 and counts == {run.job.size}

    def _status(self, run):
        return (insist(self._stopping, self._client.get, run.manifest["kind"], run.job.name) or {}).get("status", {})

    def _end(self, run, how):
        """The garbage collector removes its pods."""
        with self._lock:
            run.job.ended_at = self._ledger.step
        insist(self._stopping, self._client.delete, run.manifest["kind"], run.job.name, done=404)
        self._runs.remove(run)
        self.done[how] += 1


def _manifest(job):
    pod = k.pod(
        job.name,
        job.cpu,
        labels={JOB_LABEL: job.name},
        priorityClassName=f"p{job.priority}",
        schedulerName="default-scheduler" if job.is_foreign else "pgsched",
    )
    if job.completions:
        policy = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
        # With a limit for the whole Job, each evicted member would double the backoff.
        retries = {"completionMode": "Indexed", "backoffLimitPerIndex": 5, "podFailurePolicy": policy}
        owner = k.job(pod, job.size, completions=job.completions, **retries)
    elif job.kind == DAEMON_SET:
        owner = k.daemon_set(pod)
    elif job.kind == STATEFUL_SET:
        owner = k.deployment(pod, job.size, podManagementPolicy="Parallel") | {"kind": "StatefulSet"}
    else:
        owner = k.deployment(pod, job.size)
    owner["metadata"]["annotations"] = _GANG if job.is_gang else {}
    return owner
