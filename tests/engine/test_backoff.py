"""Evictions that would fail a Job for good are the costliest."""

import json

import pytest

from engine.world import GPU, World, gang, node, nodes, pod, queue
from pgsched.integrations.owners.objects import decode_owner
from pgsched.model.objects import PriorityClass
from pgsched.model.owners import GangOwner

HIGH = PriorityClass("high", 100)
DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}
IGNORE = {"action": "Ignore", **DISRUPTED}


def job(hosts, failed=0, failures=0, annotations=None, rules=(), member=None, **spec):
    """A running Job with a pod on each of these nodes."""
    meta = {"namespace": "default", "name": "j", "uid": "j", "annotations": annotations or {}}
    spec |= {"parallelism": len(hosts), "template": {}, "podFailurePolicy": {"rules": rules} if rules else None}
    row = decode_owner("Job", (), json.dumps({"metadata": meta, "spec": spec, "status": {"failed": failed}}).encode())[
        1
    ]
    member = {"owner": GangOwner(row.ref, "j"), "failures": failures, **(member or {})}
    fields = {"app": "job:j", "owners": (row.ref,), "controller": "j", "member": member}
    return [row, *(pod(f"j-{i}", gpus=1, node=host, **fields) for i, host in enumerate(hosts))]


def exits(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": values}}


SURVIVES = {
    "the default limit": ({}, False),
    "a limit that is enough": ({"backoffLimit": 8}, True),
    "earlier failures": ({"backoffLimit": 8, "failed": 1}, False),
    "a gang": ({"annotations": {"pgsched.io/gang": "true"}}, False),
    "a policy that ignores them": ({"rules": [exits("FailJob", "In", 42), IGNORE]}, True),
    "an earlier rule that fails it": ({"backoffLimit": 8, "rules": [exits("FailJob", "NotIn", 42), IGNORE]}, False),
    "both signals ignored": ({"rules": [exits("Ignore", "In", 137, 143)]}, True),
    "one signal ignored": ({"rules": [exits("Ignore", "In", 143)]}, False),
    "an index's first try": ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 1}, True),
    "an index's last try": ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 1, "failures": 1}, False),
}


@pytest.mark.parametrize("name", SURVIVES)
def test_a_higher_priority_goes_before_a_job_that_would_not_survive(name):
    fields, survives = SURVIVES[name]
    running = *job(["n0"] * 8, **fields), pod("dear", gpus=8, node="n1", priority=5)
    world = World(*nodes("n", 2, cpu=64, gpus=8), *running, pod("new", gpus=8, priority=9)).settle()
    assert world.evicted() == ([f"j-{i}" for i in range(8)] if survives else ["dear"])


def test_victims_on_all_nodes_add_up():
    running = *job(["n0", "n1", "n2", "n3"], backoffLimit=2), pod("dear", gpus=1, node="n4", priority=5)
    world = World(HIGH, *nodes("n", 5, gpus=1), *running, *gang("g", 3, gpus=1, priority_class="high")).settle()
    assert [name[0] for name in world.evicted()] == ["d", "j", "j"]


@pytest.mark.parametrize("gpus", [1, 8], ids=["for room", "for quota"])
def test_it_is_still_taken_if_nothing_else_will_do(gpus):
    member = {"dialect": "volcano"}
    running = node("n", gpus=gpus), queue("default", maximum={GPU: 1}), *job(["n"], backoffLimit=0, member=member)
    assert World(*running, pod("new", gpus=1, priority=9, member=member)).settle().evicted() == ["j-0"]
