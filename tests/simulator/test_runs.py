import io
from dataclasses import replace

import msgspec
import pytest

from engine.world import START, World, gang, node, pod
from pgsched.model.queue_specs import Budget, QueueSettings
from pgsched.model.workload import PodSet
from pgsched.simulator import BadInput, scenarios
from pgsched.simulator.comparison import compare
from pgsched.simulator.dumped import read_dump
from pgsched.simulator.report import page
from pgsched.simulator.table import GPU, read_table
from pgsched.simulator.workload import Submission, Workload
from yunikorn import builders as yunikorn


def workload_of(rows, nodes="gpu=4"):
    workload = read_table(io.StringIO("submit,duration,pods,gpu,queue,priority\n" + "\n".join(rows)))
    workload.nodes = scenarios.nodes_of(nodes, 0)
    return workload


def run(workload, **variants):
    return compare(workload, {"base": workload, **variants}, 0, lambda *_: None)


def test_waits_and_utilisation_are_what_arithmetic_gives():
    [result] = run(workload_of(["0,100,1,2,a,", "10,50,2,2,b,", "200,10,1,1,a,", "200,10,1,9,a,"])).results
    assert (result.waits.jobs, result.waits.unstarted, result.length_s) == (4, 1, 210)
    assert {queue: waits.longest for queue, waits in result.by_queue.items()} == {"root.a": 0, "root.b": 90}
    assert result.by_size["2-4 GPUs"].p50 == 45
    assert result.utilisation[GPU] == (2 * 100 + 4 * 50) / (4 * 200)


def test_a_note_says_why_pods_never_started():
    notes = run(workload_of(["0,9,1,1,a,", "0,9,1,9,a,", "5,9,2,9,a,"])).notes
    assert notes[0] == "base: 3 pods never started: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
    refusing = scenarios.with_file(workload_of(["0,9,1,1,a,"]), "partitions: [{name: default, queues: [{name: root}]}]")
    refusing.submissions = [Submission(refusing.start, pod("p", 0, member={"dialect": "yunikorn"}), 9)]
    assert "1 pod never started: ApplicationRejected: " in run(refusing).notes[0]


def test_an_evicted_pod_starts_again_after_its_grace_period():
    [result] = run(workload_of(["0,1000,1,4,a,0", "100,50,1,4,a,9"])).results
    assert (result.evictions, result.lost_s, result.waits.longest, result.length_s) == (1, 100, 30, 1180)


def test_a_budget_holds_jobs_until_it_renews_and_counts_what_came_before_it():
    workload = workload_of(["0,1800,1,4,a,", "2000,10,1,1,a,"])
    queues = (QueueSettings("root.a", ("a",), budget=Budget("day", {GPU: 7200})),)
    budgeted = workload.reconfigured(lambda config: msgspec.structs.replace(config, queue_settings=queues))
    set_later = replace(workload, later_configs=[(workload.start + 1900, budgeted.config)])
    results = run(workload, budgeted=budgeted, set_later=set_later).results
    until_midnight = 86400 - workload.start % 86400 - 2000
    assert [each.waits.longest for each in results] == [0, until_midnight, until_midnight]


def test_variants_stand_side_by_side():
    workload = workload_of([*(f"{5 * i},20,1,1,a," for i in range(100)), "22,10,4,1,a,"])
    variants = {"off": scenarios.without(workload, "reserve"), "more": scenarios.with_nodes(workload, 2)}
    base, off, more = (result.by_size["2-4 GPUs"].longest for result in run(workload, **variants).results)
    assert more == 0 and 60 <= base <= 80 and off > 480


def test_a_file_replaces_queues_or_configuration():
    workload = workload_of(["0,100,1,1,a,"] * 2)
    queue = "kind: Queue\nmetadata: {name: a}\nspec: {weight: 2, reclaimable: false, capability: {nvidia.com/gpu: 1}}"
    queues = (
        "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: a, maxapplications: 1}]}]}]"
    )
    variants = {name: scenarios.with_file(workload, text) for name, text in [("queue", queue), ("queues", queues)]}
    assert [result.waits.longest for result in run(workload, **variants).results] == [0, 100, 100]
    with pytest.raises(BadInput, match=r"line 1.*alocate"):
        scenarios.with_file(workload, "actions: alocate")


def test_placeholders_are_made_and_handed_over():
    workers = PodSet("w", 2, {"cpu": 2000, "pods": 1}, {"minResource": {"cpu": "2"}})
    declared = PodSet(children=(workers,), template={"spec": {}, "annotations": {}})
    member = {"dialect": "yunikorn", "role": "w", "gang": declared}
    pods = [pod("first", 1), *(pod(f"w{i}", 2, app="spark", member=member) for i in range(2))]
    submissions = [Submission(START + bool(i), each, 100) for i, each in enumerate(pods)]
    [result] = run(Workload(START, submissions=submissions, nodes=[node("n", 4)])).results
    assert (result.waits.jobs, result.waits.unstarted, result.waits.longest, result.length_s) == (2, 0, 99, 200)


def test_a_dump_runs_on_from_its_moment():
    world = World(node("n", 4), pod("known", 2, member={"run_time_s": 500}), pod("unknown", 2)).settle()
    world.put(*gang("g", 2, 2, member={"run_time_s": 10}))
    records = {}
    for record in world.wait_for(100).rows.values():
        records.setdefault(type(record).__name__, []).append(record)
    text = msgspec.json.encode({"format": 1, "at": world.now, "records": records}).decode()
    comparison = run(read_dump(text, unknown_run_s=1000))
    assert (comparison.results[0].waits.longest, comparison.results[0].length_s) == (1100, 1010)
    assert "the end of 1 pod" in comparison.notes[0]
    with pytest.raises(BadInput, match="in Node"):
        read_dump('{"format": 1, "at": 0, "records": {"Node": [{}]}}', 0)


def test_the_report_needs_no_other_file_and_keeps_text_as_text():
    workload = workload_of(["0,100,1,4,a,", "10,50,2,2,b,"])
    html = page(run(workload, **{"<script>": workload}), "<b>.csv")
    assert html.count("<svg") == 5 and "<polyline" in html and "root.b" in html
    assert not any(text in html for text in ("<script", "<b>", "http:", "https:", "nan"))


def test_a_gangs_member_that_ends_early_leaves_its_room_at_once():
    workload = workload_of(["0,9,1,1,a,"], nodes="cpu=2,memory=1Gi")
    workload.config, start = yunikorn.configured(), workload.start
    early, late = yunikorn.pods("g", 2, gang=[yunikorn.task_group("w", 2)], at=start)
    next_job = Submission(start + 10, yunikorn.pod("next", at=start + 10), 9)
    workload.submissions = [Submission(start, early, 100), Submission(start, late, 1000), next_job]
    assert run(workload).results[0].waits.longest == 90
