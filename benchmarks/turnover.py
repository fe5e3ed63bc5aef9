"""An endless workload of a steady size, in which no name, label or shape comes twice."""

import itertools
import json
import random
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.harness import NODE_CPUS, ZONES
from pgsched.sandbox import objects as k

_RUN_S, _JOB_LIFE_S = 5, 20
_NEW_TEAM_EVERY_S, _NEW_NODE_EVERY_S = 20, 5
_JOB_SIZE = 4


def node(number: int) -> k.Json:
    labels = {k.ZONE: f"zone-{number % ZONES}", "rack": f"rack-{number // 4}"}
    machine = k.node(f"node-{number}", NODE_CPUS, "256Gi", labels=labels)
    machine["status"]["images"] = [{"names": [f"image-{number}:v1"], "sizeBytes": 500_000_000}]
    return machine


def seconds(nodes: int, rate: int) -> Iterator[tuple[list[k.Json], list[k.Json]]]:
    """What to create and what to delete in each second, on a cluster that starts with the first `nodes` nodes.

    `rate` pods come a second. Those that fit run for 5 s, and each is deleted after 20 s. Every 20 s a new namespace
    and Queue take over the work, and every 5 s a new node replaces the oldest.
    """
    draw, numbers, owed = random.Random(1), itertools.count(), 0
    expiring: defaultdict[int, list[k.Json]] = defaultdict(list)
    for second in itertools.count():
        team, new = f"team-{second // _NEW_TEAM_EVERY_S}", []
        if second % _NEW_TEAM_EVERY_S == 0:
            new += [k.namespace(team), k.queue(team)]
            expiring[second + _NEW_TEAM_EVERY_S + 2 * _JOB_LIFE_S] += new
        if second % _NEW_NODE_EVERY_S == 0:
            new.append(node(nodes + second // _NEW_NODE_EVERY_S))
            expiring[second].append(node(second // _NEW_NODE_EVERY_S))
        owed += rate
        while owed > 0:
            number = next(numbers)
            name = f"job-{number}"
            spec = {"cpu": "100m", "memory": 2**26 + number, "namespace": team, "run_s": _RUN_S}
            job = draw.choice(_SORTS)(name, spec | {"labels": {"job": name}})
            for pod in (pods := [each for each in job if each["kind"] == "Pod"]):
                pod["spec"]["containers"][0]["image"] = f"image-{number}:v1"
            owed -= len(pods)
            new += job
            expiring[second + _JOB_LIFE_S] += reversed(job)
        yield new, expiring.pop(second, [])


def _lone(name: str, spec: k.Json) -> list[k.Json]:
    return [k.pod(name, tolerations=[{"key": name, "operator": "Exists"}], **spec)]


def _too_big(name: str, spec: k.Json) -> list[k.Json]:
    return [k.pod(f"waits-{name}", **spec | {"cpu": NODE_CPUS + 1})]


def _nowhere(name: str, spec: k.Json) -> list[k.Json]:
    return [k.pod(f"waits-{name}", nodeSelector={"pool": name}, **spec)]


def _spread(name: str, spec: k.Json) -> list[k.Json]:
    own = spec["labels"]
    pods = k.pods(name, _JOB_SIZE, affinity=k.anti_affinity(own), topologySpreadConstraints=k.even_spread(own), **spec)
    for pod in pods:
        # No such Job exists, so the scheduler asks for it once, and has the answer to forget as well.
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
    return pods


def _pod_group(name: str, spec: k.Json) -> list[k.Json]:
    team = spec["namespace"]
    return [k.pod_group(name, _JOB_SIZE, team, namespace=team), *k.pods(name, _JOB_SIZE, group=name, **spec)]


def _task_group(name: str, spec: k.Json) -> list[k.Json]:
    group = {"name": "all", "minMember": 2, "minResource": {"cpu": spec["cpu"], "memory": str(spec["memory"])}}
    notes = {"task-groups": json.dumps([group]), "task-group-name": "all", "user.info": json.dumps({"user": name})}
    annotations = {f"yunikorn.apache.org/{key}": text for key, text in notes.items()}
    return k.pods(name, 2, annotations=annotations, **spec | {"labels": {"applicationId": name}})


_SORTS = (_lone, _lone, _lone, _too_big, _nowhere, _spread, _spread, _pod_group, _pod_group, _task_group)
