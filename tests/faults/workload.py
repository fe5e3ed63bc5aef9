"""Jobs and the controllers that remake their pods. A job makes progress only while its minimum of pods runs."""

import itertools
import json
from dataclasses import dataclass, field

from devices import api_objects as dra
from faults.api_server import PGSCHED, has_ended, is_leaving, merged, name_of, node_of, uid_of
from faults.clock import later
from faults.cluster import owned_by
from pgsched.sandbox import objects as k

POD, JOB, POD_GROUP, PLACEHOLDERS = "pod", "job", "group", "spark"
JOB_LABEL = "job"
NAMESPACES = ("a", "b", "c")
PRIORITIES = (0, 10, 20)
_YUNIKORN = "yunikorn.apache.org/"


@dataclass(eq=False)
class Job:
    name: str
    namespace: str
    kind: str
    priority: int
    left_s: float
    grace_s: int
    size: int = 1
    minimum: int = 1
    cpu: int = 1
    gpus: int = 0
    devices: int = 0
    shares_claim: bool = False
    declared_s: int | None = None
    remake_s: float = 0
    reuses_names: bool = False
    outcome: str = ""
    objects: dict = field(default_factory=dict)
    """By collection: its Job or PodGroup, and its shared claim."""
    pods: dict = field(default_factory=dict)
    """By UID: those that exist, without placeholders."""
    slots: dict = field(default_factory=dict)
    """By index: the UID of its latest pod, or None while one is about to be made."""

    @property
    def app(self):
        return {POD: f"pod:{self.name}-0", JOB: f"job:{self.name}"}.get(self.kind, self.name)


def is_placeholder(pod):
    return f"internal.{_YUNIKORN}placeholder" in pod["metadata"]["annotations"]


class Workload:
    def __init__(self, api, cluster, trace, random):
        self._api, self._cluster, self._trace, self._random = api, cluster, trace, random
        self.jobs, self.live = {}, []
        self.arrives = self.progresses = True
        self._numbers = itertools.count(1)
        self._demand = random.uniform(1.1, 1.5) * sum(size["cpu"] for size in cluster.sizes.values())
        self._weights = [random.choice([1, 2]), random.choice([1, 3]), random.choice([1, 3]), random.choice([0, 1])]
        self._with_devices = random.choice([0.1, 0.3, 0.6])
        api.listeners.append(self._changed)
        for name in NAMESPACES:
            api.create(k.namespace(name), "admin")
        for value in PRIORITIES:
            api.create(k.priority_class(f"p{value}", value), "admin")
        self._tick(0)

    def job_of(self, pod):
        return self.jobs.get(pod["metadata"]["labels"].get(JOB_LABEL))

    def _changed(self, plural, old, new, by):
        if plural == "jobs" and by == PGSCHED:
            later(0.1, self.end, self.jobs[name_of(old)], "killed")
        if plural != "pods" or not (job := self.job_of(new or old)) or is_placeholder(new or old):
            return
        if new:
            job.pods[uid_of(new)] = new
        else:
            del job.pods[uid_of(old)]
        if by == PGSCHED and (not new or is_leaving(new)) and job.kind != JOB:
            later(0.1, self.end, job, "killed")

    def _tick(self, passed_s):
        for job in list(self.live):
            self._control(job, passed_s)
        while self.arrives and sum(job.size * job.cpu for job in self.live) < self._demand:
            self._submit(self._draw(self._random.choice(PRIORITIES[:2])))
        running = [job for job in self.live if job.priority < PRIORITIES[-1] and any(map(node_of, job.pods.values()))]
        if self.arrives and running and sum(job.priority == PRIORITIES[-1] for job in self.live) < 2:
            urgent = self._draw(PRIORITIES[-1])
            # Priority preempts only within a queue.
            urgent.namespace, urgent.left_s = self._random.choice(running).namespace, self._random.uniform(0, 1)
            self._submit(urgent)
        later(pause_s := self._random.uniform(0.1, 1.5), self._tick, pause_s)

    def _draw(self, priority):
        """Every job fits in the smallest cluster, and within the lowest maximum."""
        random = self._random
        kind = random.choices([POD, JOB, POD_GROUP, PLACEHOLDERS], self._weights)[0]
        name, namespace = f"{kind}{next(self._numbers)}", random.choice(NAMESPACES)
        job = Job(name, namespace, kind, priority, random.uniform(1, 10), random.choice([1, 1, 3]))
        job.size, job.cpu = (
            (1, random.randint(1, 4)) if kind == POD else random.choice([(2, 2), (3, 2), (4, 1), (6, 1), (8, 1)])
        )
        job.minimum = job.size if kind == PLACEHOLDERS else random.choice([job.size, job.size, max(job.size - 1, 1)])
        if kind != PLACEHOLDERS and random.random() < self._with_devices:
            job.cpu, job.shares_claim = 1, kind != POD and random.random() < 0.3
            job.devices = random.randint(1, 2) if job.size <= 2 or job.shares_claim else 1
        elif kind != PLACEHOLDERS and job.size <= 2 and random.random() < 0.3:
            job.gpus = 1
        job.declared_s = random.choice([None, None, 15])
        job.remake_s, job.reuses_names = random.choice([0, 0, 1, 10]), random.random() < 0.3
        return job

    def _submit(self, job):
        self.jobs[job.name] = job
        self.live.append(job)
        self._trace.counts[f"jobs: {job.kind}"] += 1
        self._trace.note("workload", repr(job).partition(", outcome")[0])
        create = self._api.create
        if job.kind == POD_GROUP:
            group = k.pod_group(job.name, job.minimum, namespace=job.namespace, priorityClassName=f"p{job.priority}")
            job.objects["podgroups"] = create(group, "user")
        if job.kind == JOB:
            owner = k.job(_manifest(job, job.name), job.size, backoffLimit=1000)
            owner["metadata"]["annotations"] = {"pgsched.io/gang": str(job.minimum)}
            job.objects["jobs"] = create(owner, "user")
        if job.shares_claim:
            claim = dra.claim(job.name, dra.request(count=job.devices), namespace=job.namespace)
            job.objects["resourceclaims"] = create(claim, "user")
        self._control(job, 0)

    def _control(self, job, passed_s):
        staying = {uid: pod for uid, pod in job.pods.items() if not (has_ended(pod) or is_leaving(pod))}
        running = [pod for pod in staying.values() if pod["status"]["phase"] == "Running"]
        # As with Spark, the first pod of a placeholder gang makes the others once it runs.
        for index in range(1 if job.kind == PLACEHOLDERS and not running else job.size):
            is_lost = job.slots.get(index) and job.slots[index] not in staying
            if is_lost and job.kind in (POD, PLACEHOLDERS):
                self.end(job, "gave up")
                return
            if is_lost or index not in job.slots:
                job.slots[index] = None
                self._trace.counts["pods that a controller remade"] += bool(is_lost)
                later(job.remake_s * bool(is_lost) + self._random.uniform(0, 0.2), self._make_pod, job, index)
        if len(running) >= job.minimum and self._cluster.lost.isdisjoint(map(node_of, running)) and self.progresses:
            job.left_s -= passed_s
            if job.left_s <= 0:
                self.end(job, "succeeded", running)

    def _make_pod(self, job, index):
        if job.outcome:
            return
        name = f"{job.name}-{index}"
        if job.kind in (JOB, POD_GROUP) and not job.reuses_names:
            name += f"-{next(self._numbers)}"
        if namesake := self._api.get("pods", job.namespace, name):
            self._api.delete("pods", namesake, "controller")
            later(0.3, self._make_pod, job, index)
            return
        pod = merged(_manifest(job, name), owned_by(job.objects["jobs"]) if job.kind == JOB else {})
        job.slots[index] = uid_of(self._api.create(pod, "controller"))

    def end(self, job, outcome, finishing=()):
        if job.outcome:
            return
        job.outcome = outcome
        self.live.remove(job)
        self._trace.note("workload", f"{job.name} ends: {outcome}")
        for pod in finishing:
            self._cluster.end(pod, 0)
        for pod in [pod for pod in job.pods.values() if not has_ended(pod)]:
            self._api.delete("pods", pod, "controller")
        if finishing and job.kind == JOB:
            verdict = {"succeeded": job.size, "conditions": [{"type": "Complete", "status": "True"}]}
            self._api.patch("jobs", job.objects["jobs"], {"status": verdict}, "controller")
        later(self._random.choice([0, 2, 10]), self._clean_up, job)

    def _clean_up(self, job):
        for plural, obj in (*job.objects.items(), *(("pods", pod) for pod in job.pods.values())):
            self._api.delete(plural, obj, "user")


def _manifest(job, name):
    labels, annotations, spec = {JOB_LABEL: job.name}, {}, {}
    if job.declared_s:
        annotations["pgsched.io/run-time"] = f"{job.declared_s}s"
    if job.kind == PLACEHOLDERS:
        resources = {"cpu": str(job.cpu), "memory": "64Mi"}
        groups = [{"name": "all", "minMember": job.size, "minResource": resources, "labels": labels.copy()}]
        labels[_YUNIKORN + "app-id"] = job.name
        annotations |= {_YUNIKORN + "task-groups": json.dumps(groups), _YUNIKORN + "task-group-name": "all"}
    if job.shares_claim:
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": job.name}]
    elif job.devices:
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": f"gpus-{job.devices}"}]
    return k.pod(
        name, job.cpu, gpus=job.gpus, namespace=job.namespace, labels=labels, annotations=annotations,
        group=job.name if job.kind == POD_GROUP else None, priorityClassName=f"p{job.priority}",
        terminationGracePeriodSeconds=job.grace_s, **spec,
    )  # fmt: skip
