"""Any file is refused with a message, or gives a workload that can be simulated."""

import io
from contextlib import suppress
from math import isfinite

from hypothesis import strategies as st

from fuzz.effort import fuzz
from pgsched.model.resources import INT64_MAX
from pgsched.simulator import BadInput, scenarios
from pgsched.simulator.comparison import compare
from pgsched.simulator.node_list import read_node_list
from pgsched.simulator.report import page
from pgsched.simulator.swf import read_swf
from pgsched.simulator.table import JOBS, read_table
from pgsched.simulator.workload import Workload

NODES = scenarios.nodes_of("count=2,cpu=4,memory=8Gi,gpu=2", 0)
ROOMS = Workload(0, nodes=NODES).rooms()
ODD = [
    *("", "-1", "0", "0.5", "1,5", "1.200", "1e9", "1e99", "1e-9", "nan", "inf", "9" * 30, ".", "1..2", "\u0663", "\0"),
    *("3Gi", "9Ei", "500m", "2d", "1:30:00", "2026-01-31 14:30", "9999-12-31", "1767225600", "None", "root.", "a.b"),
    *('"', '"a,b"', "cpu=2,mem=1G,node=1", "mem=", "a|b", "<script>", "\x1b[2J", "\r"),
]
COLUMNS = sorted({*JOBS.names.values(), "count", "a.b/c", "other"} - {"submit"})
small = st.integers(1, 9).map(str)
cell = st.one_of(small, st.sampled_from(ODD), st.text(max_size=6))


@st.composite
def tables(draw):
    headers = ["submit", *draw(st.sampled_from([["duration"], ["start", "end"]]))]
    headers += [
        each for each in draw(st.lists(st.sampled_from(COLUMNS), max_size=4, unique=True)) if each not in headers
    ]
    rows = [[draw(small) + "Gi" * ("memory" in header) for header in headers] for _ in range(draw(st.integers(1, 3)))]
    return spoilt(draw, [headers, *rows], draw(st.sampled_from(",;\t|")))


@st.composite
def swf_files(draw):
    header = [[";", "MaxNodes:", draw(small)], [";", "MaxProcs:", draw(small)], [";", "UnixStartTime:", draw(small)]]
    fields = st.lists(st.integers(-1, 9).map(str), min_size=18, max_size=18)
    return spoilt(draw, [*header, *draw(st.lists(fields, min_size=1, max_size=4))], " ")


def spoilt(draw, rows, delimiter):
    for _ in range(draw(st.integers(0, 2))):
        row = rows[draw(st.integers(0, len(rows) - 1))]
        row[draw(st.integers(0, len(row) - 1))] = draw(cell)
    return io.StringIO("\n".join(map(delimiter.join, rows)))


def check(workload):
    for at, pod, run_s, *_ in workload.submissions:
        assert 0 < workload.start <= at and isfinite(at + run_s) and run_s >= 0
        assert all(0 < amount <= INT64_MAX for amount in pod.requests.values())
    if len(workload.submissions) < 50:
        workload.nodes = workload.nodes[:9] or NODES
        comparison = compare(workload, {"base": workload}, None, lambda *_: None)
        assert comparison.results[0].waits.jobs == len({each.pod.app for each in workload.submissions})
        assert "<script" not in page(comparison, "")


@fuzz(tables(), st.sampled_from([[], ["submit=submit:ms"], ["duration=duration:d"], ["total_memory=memory:Ti"]]))
def test_any_table(file, columns):
    with suppress(BadInput):
        check(read_table(file, JOBS.mapping(columns), ROOMS))


@fuzz(tables())
def test_any_node_list(file):
    with suppress(BadInput):
        assert all(amount > 0 for node in read_node_list(file, {}).nodes for amount in node.allocatable.values())


@fuzz(swf_files(), st.sampled_from([[], ROOMS]))
def test_any_swf_file(file, rooms):
    with suppress(BadInput):
        check(read_swf(file, rooms))
