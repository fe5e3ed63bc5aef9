"""How fast a waiting backlog is bound, from the start of the scheduler's process to the last binding and event."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks import ceiling, meter
from benchmarks.harness import CEILING, NODE_CPUS, PGSCHED, ZONES, Bench, fleet
from pgsched.sandbox import objects as k
from pgsched.sandbox.process import wait_until

_JOB_SIZE = 50
_LIMIT_S = 900
_QUIET_S = 5


def backlog(bench: Bench, nodes: int, pods: int, images: int, claims: bool) -> Iterator[k.Json]:
    """Bind a backlog of equal pods. The ceiling posts ready-made bindings: it shows what the API server can take."""
    machines, waiting = fleet(nodes), k.pods("pod", pods)
    for index, machine in enumerate(machines):
        machine["status"]["images"] = [_image((index + offset) % (4 * images)) for offset in range(images)]
    if claims:
        bench.client.create(
            *(obj for index, pod in enumerate(waiting) for obj in _give_bound_claim(pod, index % nodes))
        )
    bench.client.create(*machines, *waiting)
    figures = drain(bench, nodes, pods)
    placed = bench.client.placements()
    assert max(Counter(placed.values()).values()) <= NODE_CPUS, "a node is overfull"
    if claims:
        zones_match = (_number(node) % ZONES == _number(pod) % nodes % ZONES for pod, node in placed.items())
        assert all(zones_match), "a pod is outside its volume's zone"
    yield figures


def constrained(bench: Bench, nodes: int, pods: int) -> Iterator[k.Json]:
    """Bind jobs of 50 pods, each job with one pod to a node and even across zones."""
    waiting = []
    for index in range(pods):
        job = {"job": str(index // _JOB_SIZE)}
        rules = {"affinity": k.anti_affinity(job), "topologySpreadConstraints": k.even_spread(job)}
        waiting.append(k.pod(f"pod-{index}", labels=job, **rules))
    bench.client.create(*fleet(nodes), *waiting)
    figures = drain(bench, nodes, pods)
    hosts_of_job = defaultdict(list)
    for pod, node in bench.client.placements().items():
        hosts_of_job[_number(pod) // _JOB_SIZE].append(_number(node))
    for hosts in hosts_of_job.values():
        assert len(hosts) == len(set(hosts)), "two pods of a job share a node"
        per_zone = [sum(host % ZONES == zone for host in hosts) for zone in range(ZONES)]
        assert max(per_zone) - min(per_zone) <= 1, "a job is uneven across zones"
    yield figures


def drain(bench: Bench, nodes: int, pods: int) -> k.Json:
    return _post_ready_made(bench, nodes, pods) if bench.contender == CEILING else _schedule(bench, pods)


def _schedule(bench: Bench, pods: int) -> k.Json:
    clock = _Clock(bench, pods)
    scheduler = bench.start_scheduler()
    scheduler.wait_until(clock.is_drained, "every pod is bound", _LIMIT_S)
    cost = bench.cpu_s(scheduler) | clock.machine_s()
    with_events_s = clock.await_events()
    cost |= {"cpu_with_events_s": meter.cpu_s(scheduler.pid), **bench.memory_mib(scheduler)}
    figures = clock.figures(with_events_s)
    assert bench.contender != PGSCHED or figures["events"] == pods, "an event was dropped"
    return figures | cost


def _post_ready_made(bench: Bench, nodes: int, pods: int) -> k.Json:
    plane = bench.sandbox.control_plane
    bindings, events = ceiling.bindings(plane, nodes, pods), ceiling.events(plane, nodes, pods)
    clock = _Clock(bench, pods)
    ceiling.post(plane, bindings)
    wait_until(clock.is_drained, "every binding is seen")
    cost = clock.machine_s()
    ceiling.post(plane, events)
    return clock.figures(clock.await_events()) | cost


class _Clock:
    """All counts from when it is made."""

    def __init__(self, bench: Bench, pods: int) -> None:
        self._bench, self._pods = bench, pods
        self._earlier_events, self._machine_before = bench.count_events(), meter.machine_s()
        self._started = time.monotonic()

    def is_drained(self) -> bool:
        return len(self._bench.bound_at) == self._pods

    def machine_s(self) -> k.Json:
        return {name: used_s - self._machine_before[name] for name, used_s in meter.machine_s().items()}

    def await_events(self) -> float:
        return _last_event_at(self._bench, self._earlier_events + self._pods) - self._started

    def figures(self, with_events_s: float) -> k.Json:
        first_s, last_s = (pick(self._bench.bound_at.values()) - self._started for pick in (min, max))
        return {
            "seconds": last_s,
            "pods_per_s": self._pods / last_s,
            "pods_per_s_with_events": self._pods / with_events_s,
            "events": len(self._bench.client.list("Event", fields="reason=Scheduled", metadata_only=True)),
            "first_binding_s": first_s,
        }


def _last_event_at(bench: Bench, expected: int) -> float:
    """A scheduler may drop events, so the wait also ends when no more come."""
    count, changed_at = -1, time.monotonic()
    while count < expected and time.monotonic() < changed_at + _QUIET_S:
        asked_at = time.monotonic()
        if (latest := bench.count_events()) > count:
            count, changed_at = latest, asked_at
        # Counting costs etcd time, so it is done seldom until the end is near.
        time.sleep(min(max((expected - count) / 4000, 0.05), 2))
    return changed_at


def _image(number: int) -> k.Json:
    repository = f"registry.example/team/image-{number}"
    return {"names": [f"{repository}@sha256:{number:064x}", f"{repository}:v1"], "sizeBytes": 500_000_000}


def _give_bound_claim(pod: k.Json, node_number: int) -> list[k.Json]:
    """Mount a claim in the pod. Return the claim and its volume, which is in the zone of that node."""
    name = pod["metadata"]["name"]
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    size, common = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    in_zone = {"key": k.ZONE, "operator": "In", "values": [f"zone-{node_number % ZONES}"]}
    volume_spec = common | {
        "capacity": size,
        "csi": {"driver": "disk.example", "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}},
    }
    claim_spec = common | {"volumeName": name, "resources": {"requests": size}}
    claim = k.manifest("v1", "PersistentVolumeClaim", name, "default", spec=claim_spec)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [k.manifest("v1", "PersistentVolume", name, spec=volume_spec), claim]


def _number(name: str) -> int:
    return int(name.rpartition("-")[2])
