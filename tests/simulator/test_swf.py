import gzip
import io
import json
from pathlib import Path

import pytest

from pgsched.simulator import BadInput
from pgsched.simulator.swf import is_swf, read_swf
from pgsched.simulator.workload import Room

EXAMPLE = Path(__file__).parents[2] / "examples/simulate/jobs.swf"
HEADER = "; MaxNodes: 4 (3 1)\n; MaxProcs: 32\n"


def record(job=1, submit=0, run=100, allocated=1, used_kb=-1, requested=-1, limit=-1, kb=-1, status=1, queue=-1):
    return (
        f"{job} {submit} 5 {run} {allocated} -1 {used_kb} {requested} {limit} {kb} {status} 7 1 -1 {queue} -1 -1 -1\n"
    )


def read(*records, header=HEADER, rooms=()):
    return read_swf(io.StringIO(header + "".join(records)), rooms)


def test_a_job_of_many_processors_is_a_gang_on_the_headers_machine():
    workload = read(record(allocated=17, requested=16, limit=600, queue=0), record(2, 30, allocated=-1, requested=2))
    assert [node.allocatable["cpu"] for node in workload.nodes] == [8000] * 4
    assert [each.pod.requests["cpu"] for each in workload.submissions] == [6000, 6000, 5000, 2000]
    assert [(group.queue, group.min_member) for group in workload.groups] == [("root.queue-0", 3)]
    first, last = workload.submissions[0].pod.member, workload.submissions[-1].pod.member
    assert (first.user, first.run_time_s, last.queue, last.run_time_s) == ("user-7", 600, "root.default", None)


def test_memory_is_for_each_processor_and_counts_if_the_nodes_have_any():
    records = record(allocated=4, kb=1024, used_kb=1), record(2, allocated=2, used_kb=512)
    workload = read(*records, rooms=[Room({"cpu": 8000, "memory": 1 << 30, "pods": 110})])
    assert [each.pod.requests["memory"] for each in workload.submissions] == [4 << 20, 1 << 20]
    assert not workload.nodes and "memory was left out" in read(*records).notes[0]


def test_a_suspended_job_counts_once():
    parts = record(run=30, status=2), record(submit=-1, run=70, status=3)
    for records in (parts, (record(run=100), *parts)):
        workload = read(*records)
        assert [each.run_s for each in workload.submissions] == [100] and not workload.notes


def test_skipped_jobs_are_counted_by_reason():
    ran = record(1, status=5), record(2, run=0, status=0)
    flawed = record(3, run=0, status=5), record(4, run=-1, status=5), record(5, run=-1), record(6, allocated=-1)
    workload = read(*ran, *flawed, record(7, submit=-1))
    assert len(workload.submissions) == 2
    assert workload.notes == [
        "Skipped 2 rows, first row 5: the job was cancelled before it ran.",
        "Skipped 1 row, first row 7: the job's run time is unknown.",
        "Skipped 1 row, first row 8: the job has no number of processors.",
        "Skipped 1 row, first row 9: the job's submit time is unknown.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (record(), "the header has no MaxProcs: give --node"),
        ("; MaxNodes: 2\n; MaxProcs: 1,024\n" + record(), "row 2, MaxProcs: write '1,024' as up to ten digits"),
        ("; MaxProcs: 163840\n" + record(), "the header has 163,840 nodes"),
        (HEADER + "1 0 0 5 1\n", "row 3 has 5 fields"),
        (HEADER + record(run="nan"), "row 3, field 4: 'nan' is not a number"),
        (HEADER + record(run="1e99"), "more than ten years"),
        (HEADER + record(allocated=10**12), "more than 1,000,000 pods"),
    ],
)
def test_what_is_wrong_is_named(text, message):
    with pytest.raises(BadInput, match=message):
        read(text, header="")


def test_it_is_told_from_a_table():
    assert is_swf(EXAMPLE.read_text()) and is_swf("\n\t" + record())
    assert not any(map(is_swf, ("", ";;;\nsubmit;duration\n0;1\n", "2026\nsubmit\tduration\n")))


def test_a_compressed_file_needs_no_option(pgsched, tmp_path):
    (file := tmp_path / "jobs.swf.gz").write_bytes(gzip.compress(EXAMPLE.read_bytes()))
    [result] = json.loads(pgsched("simulate", file, "-o", "json").stdout)["results"]
    assert (result["nodes"], result["waits"]["jobs"], result["waits"]["longest"]) == (4, 5, 3480)
    file.write_bytes(file.read_bytes()[:-20])
    assert "not a whole gzip file" in pgsched("simulate", file, check=False).stderr
