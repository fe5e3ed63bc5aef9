"""What counts as one job."""

import io

import pytest

from engine.world import START, gang, node, pod
from pgsched.model.owners import OwnerRef
from pgsched.simulator.comparison import compare
from pgsched.simulator.recorded import keep_parallelism
from pgsched.simulator.table import read_table
from pgsched.simulator.workload import Submission, Workload


def owned(name, uid, kind="Job", app="job:train", **fields):
    return pod(name, app=app, controller=uid, owners=(OwnerRef(kind, "train"),), **fields)


def run(workload, cpu):
    workload.nodes = [node("n", cpu)]
    return compare(workload, {"base": workload}, 0, lambda *_: None)


def workload_of(pods, **fields):
    return Workload(START, submissions=[Submission(START, each, 100) for each in pods], **fields)


WAITS = {
    "a Job": ([owned(f"p{i}", "a") for i in range(3)], (1, 0)),
    "a Job that was made again": ([owned("p", "a"), owned("q", "b")], (2, 100)),
    "a ReplicaSet": ([owned(f"p{i}", "a", "ReplicaSet") for i in range(3)], (1, 0)),
    "a driver and its executors": ([pod("d"), *(owned(f"e{i}", "d", "Pod", "pod:d") for i in range(2))], (1, 0)),
    "bare pods that share an app": ([pod(f"p{i}", app="autogen") for i in range(3)], (3, 200)),
}


@pytest.mark.parametrize("name", WAITS)
def test_jobs_and_their_longest_wait(name):
    pods, expected = WAITS[name]
    [result] = run(workload_of(pods), 1).results
    assert (result.waits.jobs, result.waits.longest) == expected


def test_a_group_or_a_row_that_may_start_with_one_pod_is_one_job():
    group, *members = gang("g", 3, min_member=1)
    row = read_table(io.StringIO("submit,duration,cpu,pods,min_pods\n0,100,1,3,1\n"))
    for workload in (workload_of(members, groups=[group]), row):
        [result] = run(workload, 1).results
        assert (result.waits.jobs, result.waits.mean, result.length_s) == (1, 0, 300)


def test_a_job_that_had_started_counts_in_no_wait():
    group, ended, _ = gang("g", 2, node="n", phase="Succeeded")
    pods = [owned("p", "a", node="n", phase="Running"), owned("q", "a"), gang("g", 2)[2]]
    comparison = run(workload_of(pods, groups=[group], setting=[ended]), 4)
    assert comparison.results[0].waits.jobs == 0 and "2 pods of theirs had not" in comparison.notes[-1]


@pytest.mark.parametrize(("recorded_wait_s", "cpu"), [(0, 8), (500, 8), (0, 1)])
def test_a_replayed_job_keeps_its_parallelism(recorded_wait_s, cpu):
    """Two at a time, six in all, and each second later than the pod whose place it takes."""
    starts = [START + recorded_wait_s + 101 * (i // 2) for i in range(6)]
    submissions = [
        Submission(START if i < 2 else at, owned(f"p{i}", "a"), 100, recorded_start=at) for i, at in enumerate(starts)
    ]
    keep_parallelism(submissions)
    assert [each.follows for each in submissions] == [None, None, *((i, 1) for i in range(4))]
    [result] = run(Workload(START, submissions=submissions), cpu).results
    assert (result.waits.jobs, result.length_s) == (1, 302 if cpu == 8 else 600)
