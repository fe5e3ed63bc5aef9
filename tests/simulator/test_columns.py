"""Traces under their own headers. All rows are made up."""

import io
from pathlib import Path

import pytest
from msgspec.structs import replace

from pgsched.simulator import BadInput, scenarios
from pgsched.simulator.comparison import compare
from pgsched.simulator.node_list import NODES, read_node_list
from pgsched.simulator.table import GPU, JOBS, read_table
from pgsched.simulator.workload import GPU_MODEL, Workload

PHILLY = """timestamp,duration,num_gpus,gpu_time,cluster
2017-10-09 07:00:00,60.0,12,720.0,6214e9
2017-10-09 06:00:00,10.0,1,10.0,11cb48
"""
ALIBABA = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
a,1500,1024,1,1000,T4|P100,LS,Running,0,110,10
b,500,0,1,250,T4,BE,Failed,20,50,20
c,4000,2048,0,0,,BE,Pending,30,90,
"""
ALIBABA_COLUMNS = (
    "submit=creation_time,start=scheduled_time,end=deletion_time,queue=qos,"
    "cpu=cpu_milli:m,memory=memory_mib:Mi,gpu=num_gpu,gpu_model=gpu_spec"
)
ALIBABA_NODES = "sn,cpu_milli,memory_mib,gpu,model\nx,8000,4096,0,\ny,8000,4096,1,T4\nz,8000,4096,8,G2\n"
SACCT = """JobID|User|Account|Submit|Start|End|Timelimit|AllocTRES
7|ann|lab|2026-01-05T09:00:00|2026-01-05T09:10:00|2026-01-05T10:10:00|1-00:00:00|cpu=16,gres/gpu=4,mem=62.50G,node=2
7.batch||lab|2026-01-05T09:10:00|2026-01-05T09:10:00|2026-01-05T10:10:00||cpu=8,mem=32G,node=1
8_1|bob|web|2026-01-05T09:01:00|2026-01-05T09:01:00|2026-01-05T09:02:00|UNLIMITED|billing=1,cpu=1,mem=500M,node=1
9|bob|web|2026-01-05T09:02:00|None|2026-01-05T09:03:00|Partition_Limit|
10|bob|web|2026-01-05T09:02:00|2026-01-05T09:02:00|Unknown|00:30:00|cpu=1,mem=1G,node=1
"""
SACCT_COLUMNS = (
    "queue=Account,declared=Timelimit,pods=AllocTRES,total_cpu=AllocTRES,total_memory=AllocTRES,total_gpu=AllocTRES"
)


def read(text, columns="", *kinds):
    rooms = [room for kind in kinds for room in Workload(0, nodes=scenarios.nodes_of(kind, 0)).rooms()]
    return read_table(io.StringIO(text), JOBS.mapping([columns] if columns else []), rooms)


def pods(workload):
    return [(each.at - workload.start, each.run_s, each.pod.requests) for each in workload.submissions]


def test_philly_has_dates_out_of_order_and_jobs_wider_than_a_node():
    workload = read(PHILLY, "submit=timestamp,total_gpu=num_gpus,queue=cluster", "count=2,gpu=8")
    assert pods(workload) == [(3600, 60, {GPU: 6, "pods": 1})] * 2 + [(0, 10, {GPU: 1, "pods": 1})]
    assert [(group.queue, group.min_member) for group in workload.groups] == [("root.6214e9", 2)]
    assert workload.notes == ["These columns were not read: gpu_time."]


def test_a_note_points_to_totals_for_jobs_wider_than_any_node():
    notes = read(PHILLY, "submit=timestamp,gpu=num_gpus", "count=2,gpu=8").notes
    assert notes[-1].startswith("No node has the gpu for 1 job.") and "--columns total_gpu=HEADER" in notes[-1]


def test_the_philly_file_is_refused_with_its_headers_and_the_option(pgsched):
    trace = Path(__file__).parents[2] / "benchmarks/philly-2017/philly.csv.gz"
    assert pgsched("simulate", trace, "--node=gpu=8", check=False).stderr.endswith(
        "no column submit. It has timestamp, duration, num_gpus, gpu_time, cluster. "
        "Say which is which with --columns submit=HEADER\n"
    )


def test_alibaba_has_units_end_times_models_and_a_node_list():
    workload = read(ALIBABA, ALIBABA_COLUMNS, "cpu=8,gpu=1,gpu_model=T4")
    assert pods(workload) == [
        (0, 100, {"cpu": 1500, "memory": 1 << 30, GPU: 1, "pods": 1}),
        (20, 30, {"cpu": 500, GPU: 1, "pods": 1}),
    ]
    assert workload.notes[0] == "Skipped 1 row, first row 4: the job has no start, so its run time is unknown."
    mapping = NODES.mapping(["cpu=cpu_milli:m,memory=memory_mib:Mi", "gpu_model=model"])
    workload = scenarios.on_cluster(workload, read_node_list(io.StringIO(ALIBABA_NODES), mapping))
    assert workload.nodes[0].allocatable == {"cpu": 8000, "memory": 4 << 30, "pods": 110}
    [result] = compare(workload, {"base": workload}, 0, lambda *_: None).results
    assert result.by_queue["root.be"].longest == 80, "it waits for the only T4"


def test_sacct_has_steps_unfinished_jobs_and_lists_of_amounts():
    workload = read(SACCT, SACCT_COLUMNS)
    wide = (0, 3600, {"cpu": 8000, "memory": 125 << 28, GPU: 2, "pods": 1})
    assert pods(workload) == [wide, wide, (60, 60, {"cpu": 1000, "memory": 500 << 20, "pods": 1})]
    members = [each.pod.member for each in workload.submissions[1:]]
    assert [(each.user, each.run_time_s) for each in members] == [("ann", 86400), ("bob", None)]
    assert [note.split(": ")[1][:20] for note in workload.notes] == [
        "it is a step of a Sl",
        "the job has no start",
        "the job has no end, ",
    ]


@pytest.mark.parametrize(
    ("cells", "kinds", "shares"),
    [
        ("9,,", ["count=2,gpu=8"], [5, 4]),
        ("32,,", ["gpu=16", "count=4,gpu=8"], [8] * 4),
        ("16,,", ["gpu=16", "count=4,gpu=8"], [16]),
        ("4,,4", ["gpu=8"], [1] * 4),
        ("2,3Gi,", ["count=2,gpu=8,memory=2Gi"], [1, 1]),
        ("24,,", ["gpu=8"], [8] * 3),
    ],
)
def test_totals_are_divided_among_the_fewest_pods_that_fit(cells, kinds, shares):
    workload = read(f"submit,duration,total_gpu,total_memory,pods\n0,1,{cells}", "", *kinds)
    assert [each.pod.requests[GPU] for each in workload.submissions] == shares


def test_ids_with_a_point_are_steps_only_of_a_job_that_is_listed():
    assert len(read("job_id,submit,duration\n12.0,0,1\n12.1,0,1\n13,0,1\n13.0,0,1\n").submissions) == 3


def test_sacct_may_count_gpus_only_by_type_and_give_a_cancelled_job_a_start():
    rows = "JobID|Submit|Start|End|AllocTRES\n1|0|0|60|gres/gpu:t4=1,gres/gpu:a100=2\n2|0|30|30|\n"
    workload = read(rows + "3|0|0|0|gres/gpu:t4=2,gres/gpu=2\n", "total_gpu=AllocTRES")
    assert pods(workload) == [(0, 60, {GPU: 3, "pods": 1}), (0, 0, {GPU: 2, "pods": 1})]
    assert workload.notes[0].startswith("Skipped 1 row, first row 3: the job has no run time and no amounts")


@pytest.mark.parametrize(
    ("models", "shares", "notes"),
    [
        (["Tesla-T4", "Tesla-T4", "A100"], [2, 2], []),
        (["", "", ""], [4], ["The jobs' gpu_model was left out, since the nodes have none."]),
    ],
)
def test_a_job_is_divided_for_the_nodes_of_its_model_in_any_letter_case(models, shares, notes):
    nodes = [*scenarios.nodes_of("count=2,gpu=2", 0), *scenarios.nodes_of("gpu=8", 2)]
    cluster = Workload(0)
    for node, model in zip(nodes, models, strict=True):
        cluster.nodes.append(replace(node, labels={GPU_MODEL: model} if model else {}))
    table = read_table(io.StringIO("submit,duration,total_gpu,gpu_model\n0,60,4,Tesla-T4\n"), {}, cluster.rooms())
    workload = scenarios.on_cluster(table, cluster)
    assert ([each.pod.requests[GPU] for each in workload.submissions], workload.notes) == (shares, notes)
    assert compare(workload, {"base": workload}, 0, lambda *_: None).results[0].waits.unstarted == 0


def test_a_unit_is_for_the_numbers_that_have_none():
    workload = read(
        "at,Run (min),duration\n1767225600000,1.5,x\n1767225660000,2h,x\n", "submit=AT:ms,duration=run (min):m"
    )
    assert [(each.at, each.run_s) for each in workload.submissions] == [(1767225600, 90), (1767225660, 7200)]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (ALIBABA, "", "It has name, cpu_milli, memory_mib, "),
        (PHILLY, "submit=time", "has no column time. It has timestamp, "),
        (PHILLY, "submit=timestamp", "unknown column 'num_gpus': read it with --columns 'gpu=num_gpus'"),
        ("submit,duration,AllocCPUS\n0,1,8\n", "", "unknown column 'AllocCPUS': read it with --columns 'cpu="),
        ("submit,duration\n1767225600000,1\n", "", "if it counts from 1970, map it as HEADER:ms"),
        (PHILLY, "submitted=timestamp", "is not COLUMN=HEADER"),
        (PHILLY, "submit=a,submit=b", "submit is given twice"),
        (PHILLY, "memory=a:h", "'h' is no unit of memory"),
        (ALIBABA, ALIBABA_COLUMNS.replace(":Mi", ""), "row 2, memory_mib: '1024' has no unit"),
        (ALIBABA, "submit=creation_time,end=deletion_time", "no column start"),
        ("submit,start,end\n0,5,4\n", "", "no job to simulate. Skipped 1 row, first row 2: the job ends before"),
        ("submit,start,end\n0,5,2026-01-01\n", "", "row 2: one of start and end is a date"),
        ("submit,duration,gpu,total_gpu\n0,1,8,16\n", "", "both gpu and total_gpu are given"),
        ("submit,duration\n0001-01-01,1\n", "", "not in the years"),
    ],
)
def test_nothing_is_guessed(text, columns, message):
    with pytest.raises((BadInput, ValueError)) as raised:
        read(text, columns)
    assert message in str(raised.value)


def test_a_column_can_be_left_out():
    assert pods(read(PHILLY, "submit=timestamp,gpu="))[0] == (3600, 60, {"pods": 1})
