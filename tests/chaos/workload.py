"""Keeps a small cluster oversubscribed with plain pods, PodGroups and placeholder gangs, some with claims."""

import contextlib
import itertools
import json
import time
from dataclasses import dataclass, replace
from random import Random

import urllib3

from chaos import devices
from chaos.ledger import JOB_LABEL, PLACEHOLDERS, PLAIN, POD_GROUP, REFUSED, SHARED, STANDING, TEMPLATE, Job
from pgsched.sandbox import objects as k
from pgsched.sandbox import pod_status, volcano
from pgsched.sandbox.client import STRATEGIC_MERGE, ApiError, ignoring

CPUS_BY_NODE = {f"node-{index}": 5 for index in range(4)}
_DEMAND = 1.2 * sum(CPUS_BY_NODE.values())
"""The pods that controllers make come on top."""
_URGENT = 20
"""One job of this priority at a time comes on top of the demand, so that it usually has to evict."""
_FIRST_IN_LINE = 15
"""This priority evicts nobody."""
_RUN_S_BY_PRIORITY = {0: (2, 5), 10: (1, 3), _FIRST_IN_LINE: (0.2, 0.6), _URGENT: (0.2, 0.6)}
GANG = Job("", POD_GROUP, 4, 1, _URGENT)
EVICTING_GANG = Job("", POD_GROUP, 3, 3, _URGENT)
PLACEHOLDER_GANG = Job("", PLACEHOLDERS, 2, 1, _URGENT)
CLAIMING_GANG = Job("", POD_GROUP, 3, 1, _URGENT, TEMPLATE)
REFUSED_GANG = Job("", POD_GROUP, 2, 1, _FIRST_IN_LINE, REFUSED)
"""What a fault can order."""
_IMPATIENT = 0.08
"""The share of jobs that are deleted soon after their creation, whatever has become of them."""
_WITH_CLAIMS = 0.4
"""The share of plain pods and PodGroups."""
_YUNIKORN = "yunikorn.apache.org/"
TICK_S = 0.05


@dataclass(eq=False)
class _Run:
    job: Job
    run_s: float
    succeeds: bool
    """Otherwise its pods are deleted while they run."""
    ends_at: float | None
    created: int = 0
    is_refused: bool = False


class Workload:
    """Like a real gang, a job ends only after all its pods have run together, so a partial one does not go away."""

    def __init__(self, client, ledger, lock, seed):
        self._client, self._ledger, self._lock = client, ledger, lock
        self._ordinary, self._urgent = Random(f"{seed} jobs"), Random(f"{seed} urgent jobs")
        self._numbers = itertools.count(1)
        self._runs = []
        self.draining = False
        """No job arrives, and jobs end only while another waits."""
        self.is_at_rest = False
        self._ordered = self._delivered = None
        volcano.install_crds(client)
        client.create(*(k.node(name, cpu) for name, cpu in CPUS_BY_NODE.items()))
        for value in _RUN_S_BY_PRIORITY:
            policy = "Never" if value == _FIRST_IN_LINE else "PreemptLowerPriority"
            client.create(k.priority_class(f"p{value}", value, preemptionPolicy=policy))
        client.create(*devices.setting(CPUS_BY_NODE))

    def run(self, stopping):
        self._stopping = stopping
        while not stopping.wait(TICK_S):
            draining = self.draining
            with self._lock:
                at_rest = draining and self._is_settled()
                due = [] if at_rest else [run for run in self._runs if self._is_due(run)]
                for run in due:
                    run.job.ended_at = self._ledger.step
                driven = [run for run in self._runs if any(pod.node for pod in run.job.own_pods) and run not in due]
                forgiven = [run for run in self._runs if run.is_refused and self._has_let_go(run.job)]
            self.is_at_rest = at_rest
            for run in forgiven:
                self._insist(devices.allow, self._client, run.job, done=404)
                run.is_refused = False
            for run in due:
                self._end(run)
            for run in driven:
                self._create_pods(run, run.job.size)
            if not draining:
                self._top_up()

    @contextlib.contextmanager
    def ordering(self, job):
        """Meanwhile copies of it come one after another, so that a fault which needs one does not wait for chance."""
        self._ordered, self._delivered = job, None
        yield
        self._ordered = None

    def _is_settled(self):
        are_whole = all(run.job.is_whole and not (run.job.evicted or run.job.is_broken) for run in self._runs)
        return are_whole and all(pod.node or pod.is_leaving for pod in self._ledger.present())

    def _top_up(self):
        ordinary = [run.job for run in self._runs if run.job.priority != _URGENT]
        if (ordered := self._ordered) and self._delivered not in self._runs:
            self._delivered = self._submit(self._urgent, ordered)
        elif sum(job.size * job.cpu for job in ordinary) < _DEMAND:
            self._submit(self._ordinary, _draw(self._ordinary, self._ordinary.choice([0, 0, 0, 10])))
        elif len(ordinary) == len(self._runs):
            self._submit(self._urgent, _draw(self._urgent, _URGENT))

    def _has_let_go(self, job):
        """A gang that keeps anything after its rollback stays refused, so the leak lasts until it is looked for."""
        return (job.rolled_back or self.draining) and not self._ledger.claims.holds_anything(job)

    def _is_due(self, run):
        job, now = run.job, time.monotonic()
        if any(pod.is_rejected and pod.is_over for pod in job.pods):
            return True
        if job.evicted:
            # pgsched must take the rest of a PodGroup, unless the database has lost that decision.
            return job.kind != POD_GROUP or job.forgotten or all(pod.is_leaving for pod in job.pods if pod.node)
        if run.ends_at is None and job.is_whole:
            run.ends_at = now + run.run_s
        return run.ends_at is not None and (run.ends_at <= now or (self.draining and job.is_whole))

    def _submit(self, random, like):
        kind, size, priority = like.kind, like.size, like.priority
        job = replace(like, name=f"{kind}-{next(self._numbers)}", pods=[])
        ends_at = time.monotonic() + random.uniform(0, 0.5) if random.random() < _IMPATIENT else None
        run = _Run(job, random.uniform(*_RUN_S_BY_PRIORITY[priority]), random.random() < 0.5, ends_at)
        run.is_refused = job.claim == REFUSED
        with self._lock:
            self._ledger.jobs[job.name] = job
        self._runs.append(run)
        for each in devices.objects_of(job):
            self._insist(self._client.create, each, done=409)
        if kind == POD_GROUP:
            self._insist(self._client.create, k.pod_group(job.name, size, priorityClassName=f"p{priority}"), done=409)
        # As with Spark, the first pod of a placeholder gang creates the others once it runs.
        self._create_pods(run, 1 if kind == PLACEHOLDERS else size)
        return run

    def _create_pods(self, run, count):
        while run.created < count:
            self._insist(self._client.create, _manifest(run.job, run.created), done=409)
            run.created += 1

    def _end(self, run):
        job, client = run.job, self._client
        for name in (f"{job.name}-{index}" for index in range(run.created)):
            if run.succeeds and job.is_whole and not job.is_broken:
                self._insist(succeed, client, name, done=404)
            self._insist(client.delete, "Pod", name, grace_s=None, done=404)
        if job.kind == POD_GROUP:
            self._insist(client.delete, "PodGroup", job.name, done=404)
        if job.claim:
            self._insist(devices.remove, client, job, done=404)
        self._runs.remove(run)

    def _insist(self, call, *arguments, **options):
        insist(self._stopping, call, *arguments, **options)


def insist(stopping, call, *arguments, done=0, **options):
    """Through any outage of the API server. The status `done` means that an earlier try has worked."""
    while not stopping.is_set():
        try:
            with ignoring(done):
                return call(*arguments, **options)
            break
        except (ApiError, urllib3.exceptions.HTTPError):
            stopping.wait(0.2)
    return None


def succeed(client, name):
    """Unless it has ended already."""
    while (pod := client.get("Pod", name)) and pod["status"]["phase"] in ("Pending", "Running"):
        version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "status": pod_status.ended(pod, time.time(), 0)}
        with ignoring(409):
            client.request("PATCH", f"{client.path('Pod', name)}/status", patch, content_type=STRATEGIC_MERGE)
            return


def _draw(random, priority):
    kind = random.choices([PLAIN, POD_GROUP, PLACEHOLDERS], [6, 3, 1.5])[0]
    size, cpu = (1, random.randint(1, 3)) if kind == PLAIN else random.choice([(2, 2), (3, 1), (3, 2), (4, 1)])
    job = Job("", kind, size, cpu, priority)
    if kind != PLACEHOLDERS and random.random() < _WITH_CLAIMS:
        _give_claims(job, random)
    return job


def _give_claims(job, random):
    """It takes little CPU, so that what it waits and evicts for is devices."""
    if job.kind == PLAIN:
        job.claim = random.choice([TEMPLATE, STANDING])
    else:
        # Evictions for a gang that is then refused would look needless.
        job.claim = random.choice([TEMPLATE, SHARED] if job.priority else [TEMPLATE, SHARED, REFUSED, REFUSED])
    job.cpu, job.devices = 1, 1 if job.claim == STANDING or job.size > 3 else random.randint(1, devices.PER_NODE)


def _manifest(job, index):
    labels, annotations = {JOB_LABEL: job.name}, {}
    if job.kind == PLACEHOLDERS:
        resources = {"cpu": str(job.cpu), "memory": "64Mi"}
        groups = [{"name": "all", "minMember": job.size, "minResource": resources, "labels": labels.copy()}]
        labels[_YUNIKORN + "app-id"] = job.name
        annotations = {_YUNIKORN + "task-groups": json.dumps(groups), _YUNIKORN + "task-group-name": "all"}
    return k.pod(
        f"{job.name}-{index}",
        job.cpu,
        labels=labels,
        annotations=annotations,
        group=job.name if job.kind == POD_GROUP else None,
        priorityClassName=f"p{job.priority}",
        resourceClaims=devices.entries_of(job, index),
    )
