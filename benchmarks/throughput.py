"""How fast a waiting backlog is bound, from the start of the scheduler's process to the last binding and event."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks import ceiling, meter
from benchmarks.harness import CEILING, NODE_CPUS, ZONES, Bench, fleet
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
    plane, is_ceiling = bench.sandbox.control_plane, bench.contender == CEILING
    if is_ceiling:
        bindings, events = ceiling.bindings(plane, nodes, pods), ceiling.events(plane, nodes, pods)
    earlier_events, machine_before = bench.count_events(), meter.machine_s()
    started, cost = time.monotonic(), {}

    def drained() -> bool:
        return len(bench.bound_at) == pods

    if is_ceiling:
        ceiling.post(plane, bindings)
        wait_until(drained, "every binding is seen")
    else:
        scheduler = bench.start_scheduler()
        scheduler.wait_until(drained, "every pod is bound", _LIMIT_S)
        cost = bench.cpu_s(scheduler)
    cost |= {name: used_s - machine_before[name] for name, used_s in meter.machine_s().items()}
    if is_ceiling:
        ceiling.post(plane, events)
    with_events_s = _last_event_at(bench, earlier_events + pods) - started
    if not is_ceiling:
        cost |= {"cpu_with_events_s": meter.cpu_s(scheduler.pid), **bench.memory_mib(scheduler)}
    first_s, last_s = (pick(bench.bound_at.values()) - started for pick in (min, max))
    return {
        "seconds": last_s,
        "pods_per_s": pods / last_s,
        "pods_per_s_with_events": pods / with_events_s,
        "events": len(bench.client.list("Event", fields="reason=Scheduled", metadata_only=True)),
        "first_binding_s": first_s,
        **cost,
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
