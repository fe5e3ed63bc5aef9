"""What tenants write in labels and annotations, and how it is shown."""

import csv
import io
import json
from contextlib import redirect_stdout

import msgspec
import pytest
import yaml
from hypothesis import strategies as st
from starlette.requests import Request

from fuzz.effort import fuzz
from fuzz.inputs import AWKWARD, edited, edits, texts
from pgsched.cli import output
from pgsched.explain.words import printable
from pgsched.integrations.kubernetes import selectors
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.model.constraints import matches
from pgsched.model.pods import Pod
from pgsched.sandbox import objects as k
from pgsched.web import render

TASK_GROUPS = [{"name": "w", "minMember": 2, "minResource": {"cpu": "1"}, "tolerations": [{"key": "a"}]}]
DIALECTS = (
    {
        "yunikorn.apache.org/app-id": "app",
        "yunikorn.apache.org/task-group-name": "w",
        "yunikorn.apache.org/task-groups": json.dumps(TASK_GROUPS),
        "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=9 gangSchedulingStyle=Hard",
        "yunikorn.apache.org/user.info": '{"user": "ann", "groups": ["a", "b"]}',
    },
    {
        "scheduling.k8s.io/group-name": "group",
        "volcano.sh/task-priority": "5",
        "volcano.sh/task-index": "1",
        "volcano.sh/cooldown-time": "90s",
        "volcano.sh/resource-strategy-scoring-type": "MostAllocated",
        "volcano.sh/resource-strategy-weight": '{"cpu": 2}',
        "pgsched.io/run-time": "1h30m",
        "kueue.x-k8s.io/podset-required-topology": "example.com/rack",
    },
)
JSON = ("null", "[" * 3000, '{"a":' * 3000, r"\u0000", r"\ud800", '"name":"x",', "1e999", "]", "}", ":")

names = st.sampled_from(["a", "b", "in", "x.y/z"])
values = st.sampled_from(["", "1", "02", "10", "notin"])
spaces = st.sampled_from(["", " ", "\t "])


@st.composite
def clauses(draw):
    """The text of one, and what it asks of labels."""
    key, value, other, gap = draw(names), draw(values), draw(values), draw(spaces)
    return draw(
        st.sampled_from(
            [
                (key, lambda labels: key in labels),
                (f"!{gap}{key}", lambda labels: key not in labels),
                (f"{key}{gap}={gap}{value}", lambda labels: labels.get(key) == value),
                (f"{key}=={value}", lambda labels: labels.get(key) == value),
                (f"{key}{gap}!={value}", lambda labels: labels.get(key) != value),
                (f"{key} in{gap}({value},{gap}{other})", lambda labels: labels.get(key) in (value, other)),
                (f"{key} notin ({gap}{value})", lambda labels: labels.get(key) != value),
                (f"{key}{gap}>1", lambda labels: labels.get(key) in ("02", "10")),
                (f"{key}<{gap}10", lambda labels: labels.get(key) in ("1", "02")),
            ]
        )
    )


def decoded(annotations):
    pod = k.pod("p")
    pod["metadata"] |= {"uid": "u", "namespace": "n", "creationTimestamp": "2027-01-01T00:00:00Z"}
    pod["metadata"]["annotations"] = annotations
    return decode_pod({"pgsched"}, json.dumps(pod).encode())[1]


def printed(rows, form):
    with redirect_stdout(io.StringIO()) as out:
        output.records(["name", "number"], rows, form)
    return out.getvalue()


@fuzz(st.lists(clauses(), max_size=3), spaces, st.dictionaries(names, values))
def test_a_selector_means_all_its_clauses(parts, gap, labels):
    selector = selectors.parse(f"{gap},{gap}".join(text for text, _ in parts))
    assert matches(selector, labels) == all(holds(labels) for _, holds in parts)


@fuzz(texts("a", "=", "!", " in ", "(", ")", ",", ">", "1", "/"), examples=60)
def test_any_text_is_a_selector_of_real_labels_or_is_refused(text):
    try:
        selector = selectors.parse(text)
    except ValueError as error:
        assert "is not a label selector" in str(error) and len(str(error)) < 1200
    else:
        assert all((each.key + "".join(each.values)).isascii() for each in selector)
        assert bool(selector) == bool(text.strip())


@pytest.mark.parametrize("annotations", DIALECTS, ids=["yunikorn", "volcano"])
def test_the_annotations_are_sound_before_they_are_damaged(annotations):
    member = decoded(annotations).member
    assert not (member.invalid or member.warnings) and (member.user == "ann" or member.task_priority == 5)


@fuzz(
    st.sampled_from([(each, key) for each in DIALECTS for key in each]),
    edits(st.sampled_from(JSON + AWKWARD)),
    examples=80,
)
def test_a_pod_with_a_damaged_annotation_is_still_read_and_can_be_stored(chosen, changes):
    annotations, key = chosen
    pod = decoded(annotations | {key: edited(annotations[key], changes)})
    stored = msgspec.json.encode(pod)
    assert msgspec.json.decode(stored, type=Pod) == pod and pod.requests == decoded(annotations).requests
    assert rb"\u0000" not in stored.replace(b"\\\\", b"")


@pytest.mark.parametrize("text", ["1_0", "\u0661\u0662"], ids=ascii)
def test_a_priority_that_go_would_not_read_is_warned_of(text):
    member = decoded(DIALECTS[1] | {"volcano.sh/task-priority": text}).member
    assert not member.task_priority and "not a whole number" in member.warnings[0]


@fuzz(st.lists(st.tuples(texts().filter(lambda text: "\ud800" not in text), st.integers()), max_size=3))
def test_records_read_back_and_hold_no_formula(rows):
    rows = [(name.encode(errors="replace").decode(), number) for name, number in rows]
    meant = [{"name": name, "number": number} for name, number in rows]
    assert json.loads(printed(rows, output.Format.JSON)) == yaml.safe_load(printed(rows, output.Format.YAML)) == meant
    text = printed(rows, output.Format.CSV)
    assert len(text.splitlines()) == len(rows) + 1
    for (name, number), found in zip(rows, csv.DictReader(io.StringIO(text)), strict=True):
        assert found["name"] in (printable(name), f"'{printable(name)}") and int(found["number"]) == number
        assert not found["name"].lstrip().startswith(tuple("=+-@"))


def page(text):
    request = Request(
        {"type": "http", "path": "/", "headers": [(b"host", b"localhost")], "query_string": b"", "scheme": "http"}
    )
    return render.page(request, "problem", code=404, title=text, text=text, matches=(), sought=text).body.decode()


@fuzz(texts("<b>", "&", "\u2066"))
def test_a_page_holds_nothing_that_a_terminal_would_not_be_given(text):
    html = page(text)
    assert "<b>" not in html and all(each.isprintable() or each in "\t\r\n" for each in html)


def test_a_page_shows_a_bidi_character_as_the_terminal_does():
    assert r"é\u202egpj.exe\x1b" in page("é\u202egpj.exe\x1b")
