import io

import msgspec

from devices.builders import ATTRIBUTES, GPU_CLASS, allocated, device_class, gpu_slice, wanting
from engine.world import START, World, group, members, node, pod
from pgsched.model.constraints import Constraints
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.pods import ClaimRef
from pgsched.model.vgpu import Card, CardNeeds, CardRequest
from pgsched.simulator import scenarios
from pgsched.simulator.comparison import compare
from pgsched.simulator.dumped import read_dump
from pgsched.simulator.slices import vacated
from pgsched.simulator.table import GPU, read_table
from pgsched.simulator.workload import Submission, Workload

RESOURCE = f"deviceclass/{GPU_CLASS}"
RUN_S = 100


def claiming(user, *selectors, holds=(), **fields):
    """The pod, and the claim that its template gave it."""
    claim = DeviceClaim(f"default/{user.name}-gpu", f"uid-{user.name}", wanting(*selectors, **fields), user.key)
    if holds:
        claim = msgspec.structs.replace(claim, devices=allocated(user.node, *holds), reserved_for=(user.key,))
    return msgspec.structs.replace(user, resource_claims=(ClaimRef("gpu", f"{user.name}-gpu", True),)), claim


def holder(name="holder", on="n", **fields):
    return claiming(pod(name, node=on, phase="Running", started_at=START, **fields), count=2, holds=("gpu-0", "gpu-1"))


def dump_of(*records, **class_fields):
    world = World(node("n", 16), gpu_slice("n", 2), device_class(**class_fields), *records)
    world.cycle()
    by_kind = {}
    for record in world.rows.values():
        by_kind.setdefault(type(record).__name__, []).append(record)
    return read_dump(msgspec.json.encode({"format": 1, "at": START, "records": by_kind}).decode(), RUN_S)


def run(workload):
    return compare(workload, {"base": workload}, 0, lambda *_: None).results[0]


def test_claims_of_a_dump_are_allocated_and_freed_in_turn():
    gang = [record for member in members("g", 2) for record in claiming(member)]
    choosy = claiming(pod("choosy"), f"{ATTRIBUTES}.productName == 'B200'")
    result = run(dump_of(*holder(), group("g", 2), *gang, *choosy, *claiming(pod("pair"), count=2)))
    assert (result.waits.jobs, result.waits.unstarted, result.length_s) == (3, 1, 3 * RUN_S)
    assert result.by_size["2-4 GPUs"].mean == 1.5 * RUN_S and result.utilisation[RESOURCE] == 1


def test_an_evicted_holder_gets_devices_again():
    result = run(dump_of(*holder(), *claiming(pod("urgent", priority=9))))
    assert (result.evictions, result.waits.longest, result.length_s) == (1, 30, 30 + 2 * RUN_S)


def test_a_shared_claim_lasts_until_its_last_pod_ends():
    sharers = [pod(f"s{i}", resource_claims=(ClaimRef("gpu", "shared"),), member={"run_time_s": i}) for i in (10, 50)]
    shared = DeviceClaim("default/shared", "uid-shared", wanting(count=2))
    result = run(dump_of(shared, *sharers, *claiming(pod("next", priority=-1))))
    assert (result.waits.p50, result.waits.longest) == (0, 50)


def test_a_class_serves_an_extended_resource():
    result = run(dump_of(*(pod(f"p{i}", gpus=2) for i in range(2)), extended_resource=GPU))
    assert (result.waits.unstarted, result.waits.longest, result.utilisation[GPU]) == (0, RUN_S, 1)


def test_nodes_are_copied_and_taken_away_with_their_devices():
    others = node("m", 16), gpu_slice("m", 2), *holder("other", "m")
    workload = dump_of(*holder(), *others, *claiming(pod("next"), count=2))
    lengths = [run(scenarios.with_nodes(workload, size)).length_s for size in (1, 2, 3)]
    assert lengths == [3 * RUN_S, 2 * RUN_S, RUN_S]


def test_an_administrators_allocation_ends_with_its_node():
    other, claim = holder("other", "m")
    others = node("m", 16), gpu_slice("m", 2), other, msgspec.structs.replace(claim, preallocated=True)
    workload = dump_of(*others)
    kept = msgspec.structs.replace(claim, devices=None, reserved_for=())
    assert kept in vacated(workload, {"m"})


def test_a_class_is_a_column_of_a_table():
    table = read_table(io.StringIO(f"submit,duration,{RESOURCE}\n0,10,2\n0,10,1\n0,10,1"))
    assert run(scenarios.on_cluster(table, dump_of())).length_s == 20
    assert run(scenarios.on_cluster(table, dump_of(*holder(foreign=True)))).waits.unstarted == 3
    table.nodes = scenarios.nodes_of(f"{RESOURCE}=4", 0)
    assert run(table).length_s == 10


def test_shares_of_a_card_are_handed_over_at_once():
    half = Constraints(cards=CardNeeds((CardRequest(memory_percent=50),)))
    submissions = [Submission(START, pod(f"p{i}", constraints=half), RUN_S) for i in range(3)]
    result = run(Workload(START, submissions=submissions, nodes=[node("n", cards=(Card("GPU-0", 10, 1000),))]))
    assert (result.waits.p50, result.waits.longest) == (0, RUN_S)
