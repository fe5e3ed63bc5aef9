"""How fast a waiting backlog is bound, from the start of the scheduler's process to the last binding."""

import asyncio
import ssl
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import aiohttp

from benchmarks.harness import CEILING, NODE_CPUS, ZONES, Bench, fleet
from pgsched.sandbox import objects as k
from pgsched.sandbox.process import wait_until

_JOB_SIZE = 50
_LIMIT_S = 900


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
    started, cost = time.monotonic(), {}

    def drained() -> bool:
        return len(bench.bound_at) == pods

    if bench.contender == CEILING:
        asyncio.run(_post_bindings(bench, nodes, pods))
        wait_until(drained, "every binding is seen")
    else:
        scheduler = bench.start_scheduler()
        scheduler.wait_until(drained, "every pod is bound", _LIMIT_S)
        cost = bench.cpu_s(scheduler) | bench.memory_mib(scheduler)
    first_s, last_s = (pick(bench.bound_at.values()) - started for pick in (min, max))
    return {"seconds": last_s, "pods_per_s": pods / last_s, "first_binding_s": first_s, **cost}


async def _post_bindings(bench: Bench, nodes: int, pods: int) -> None:
    plane = bench.sandbox.control_plane
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate))
    headers = {"Authorization": f"Bearer {plane.token}"}
    indexes = iter(range(pods))

    async def lane(http: aiohttp.ClientSession) -> None:
        for index in indexes:
            binding = {"metadata": {"name": f"pod-{index}"}, "target": {"name": f"node-{index % nodes}"}}
            async with http.post(f"{bench.client.path('Pod', f'pod-{index}')}/binding", json=binding) as reply:
                await reply.read()

    async with aiohttp.ClientSession(plane.url, connector=connector, headers=headers, raise_for_status=True) as http:
        await asyncio.gather(*(lane(http) for _ in range(64)))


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
