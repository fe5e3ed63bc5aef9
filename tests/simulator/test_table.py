import io

import pytest

from pgsched.simulator import BadInput
from pgsched.simulator.table import read_table

CLEAN = (
    "name,queue,submit,duration,pods,cpu,memory,gpu\ntrain,red,0,5400,4,1.5,16Gi,8\nsmall,blue,90,30,1,500m,512Mi,\n"
)


def read(text):
    return read_table(io.StringIO(text, newline=None))


def test_a_row_is_a_gang_or_a_pod():
    workload = read(CLEAN)
    assert [(group.queue, group.min_member) for group in workload.groups] == [("root.red", 4)]
    assert [(each.at - workload.start, each.run_s) for each in workload.submissions] == [(0, 5400)] * 4 + [(90, 30)]
    assert workload.submissions[0].pod.requests == {"cpu": 1500, "memory": 16 << 30, "nvidia.com/gpu": 8, "pods": 1}
    assert workload.submissions[4].pod.requests == {"cpu": 500, "memory": 512 << 20, "pods": 1}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("5400", '"5,400.0"'),
        CLEAN.replace(",", ";").replace("5400", "5.400,0"),
        CLEAN.replace("5400", "5\xa0400"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n,,,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "Jobs, week 3\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
        CLEAN.replace("5400", "1:30:00").replace(",90,", ",1m 30s,").replace("16Gi", "16 GiB").replace(",4,", ",4.0,"),
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_the_same(text):
    assert read(text) == read(CLEAN)


def test_dates_and_columns_that_are_not_read():
    workload = read("submit,duration,owner\n2026-01-31 14:30,2d,ann\n2026-01-31T15:31:00+01:00,1,bob\n")
    assert [(each.at - workload.start, each.run_s) for each in workload.submissions] == [(0, 172800), (60, 1)]
    assert workload.notes == ["These columns were not read: owner."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column submit or duration"),
        ("title\nname,submit,gpu\n", "the header in row 2 has no column duration"),
        ("submit,duration\n", "no job"),
        ("submit,duration,Memory (GB)\n", "row 1: unknown column 'Memory (GB)': read it with --columns 'memory="),
        ("submit,duration,gpu,GPUs\n", "more than one column"),
        ("submit,duration\n\n0,soon\n", "row 3, duration: 'soon' is not a duration"),
        ("submit,duration\n0,1:30\n", "row 2, duration"),
        ("submit,duration\n0,-5\n", "row 2, duration"),
        ("submit,duration\n0,\n", "row 2, duration: it is empty"),
        ("submit;duration\n0;1.200\n", "could be a fraction or thousands"),
        ('submit,duration\n0,"1,200"\n', "could be a fraction or thousands"),
        ("submit,duration\n0,1,200\n", "row 2 has 3 cells"),
        ("submit,duration,gpu\n0,1\n", "row 2 has 2 cells"),
        ("submit,duration\n01/02/2026 10:00,1\n", "year first"),
        ("submit,duration\n2026-01-02,1\n5,1\n", "row 3, submit: dates and times from the start are mixed"),
        ("submit,duration\n46035.5,1\n46035.41667,1\n", "row 3, submit: '46035.41667' could be a spreadsheet's date"),
        ("submit,duration,memory\n0,1,16\n", "has no unit"),
        ("submit,duration,gpu\n0,1,0.5\n", "row 2, nvidia.com/gpu"),
        ("submit,duration,pods,min pods\n0,1,2,3\n", "row 2, min_pods"),
        ("submit,duration,pods\n0,1,900000\n0,1,900000\n", "row 3: the workload has more than 1,000,000 pods"),
        ('submit,duration\n0,"1\n', "row 2"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(BadInput) as raised:
        read(text)
    assert message in str(raised.value)
