from pathlib import Path
from textwrap import indent

import pytest
from typer.testing import CliRunner

from pgsched.cli.config import app

EXAMPLE = Path(__file__).parents[2] / "examples" / "volcano" / "scheduler-config.yaml"
QUEUES = EXAMPLE.with_name("queues.yaml").read_text()
CONF = 'actions: "enqueue, allocate"\ntiers:\n- plugins:\n  - name: gang\n'


@pytest.fixture
def check(tmp_path):
    def run(content):
        path = tmp_path / "conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(app, [str(path)])

    return run


def test_a_manifest_is_summed_up(check):
    result = check(EXAMPLE.read_text())
    assert (result.exit_code, result.stderr) == (0, "")
    assert "tier 1: priority, gang, conformance" in result.stdout and "evicts: for a higher priority" in result.stdout


def test_it_names_the_actions_that_take_whole_gangs(check):
    text = CONF.replace("allocate", "allocate, gangpreempt, gangreclaim")
    result = check(text + "configurations: [{name: gangreclaim, arguments: {allowWholeBundle: false, maxDomains: 4}}]")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "evicts: for a higher priority, to restore a queue's share, whole gangs to preempt\n" in result.stdout


@pytest.mark.parametrize("text", [CONF, EXAMPLE.read_text()], ids=["bare", "manifest"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(check, text):
    assert check("\ufeff# ours\r\n" + text.replace("\n", "\r\n")).stdout == check(text).stdout != ""


def test_an_error_in_a_manifest_gives_the_line_of_the_file(check):
    text = EXAMPLE.read_text().replace("name: gang", "name: gnag")
    line = text[: text.index("gnag")].count("\n") + 1
    result = check(text)
    assert result.exit_code == 1 and f"line {line}, tiers[0].plugins[1].name: unknown plugin 'gnag'" in result.stderr


def test_a_config_maps_data_alone_is_read_and_filters_show_as_written(check):
    rule = "{name: user, create: true, filter: {users: [a-b, c], groups: ['dev.*']}}"
    result = check(
        f"queues.yaml: |\n  partitions: [{{name: default, queues: [{{name: root}}], placementrules: [{rule}]}}]"
    )
    assert "rule 1: user, may create, for users a-b,c or groups matching 'dev.*'" in result.stdout


def test_volcanos_queues_are_checked(check):
    assert check(QUEUES).stdout == "Valid Volcano Queues: analytics, research.\n"
    as_kubectl_gets_it = "{kind: Queue, metadata: {name: a, generation: 1}, spec: {weight: 2}, status: {running: 3}}"
    assert check(f"kind: List\nitems: [{as_kubectl_gets_it}]").stdout == "Valid Volcano Queues: a.\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONF + "#" * 2**20, "larger than 1 MiB"),
        (CONF + "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "aliases expand"),
        (CONF.encode("utf-16"), "save it as UTF-8"),
        ("kind: Pod\n", "it holds no configuration, but a 'Pod'"),
        ("\n", "it is empty"),
        (QUEUES.replace('cpu: "24"', "cpu: many"), "line 2: Queue analytics: spec.capability: 'many'"),
        (QUEUES.replace("capability", "capabilty"), "line 9, spec.capabilty: unknown key"),
        (QUEUES.replace("kind: Queue", "kind: queue", 1), "unknown kind 'queue'"),
        (QUEUES.replace("analytics", '"a\\e"'), "'a\\x1b' does not"),
    ],
    ids=["size", "aliases", "encoding", "other", "empty", "amount", "key", "kind", "name"],
)
def test_what_cannot_be_a_configuration_is_refused(check, content, message):
    result = check(content)
    assert result.exit_code == 1 and message in result.stderr


OWN = (EXAMPLE.parents[1] / "settings/pgsched.yaml").read_text()
EMBEDDED = {
    "bare": "{}",
    "manifest": "kind: ConfigMap\nmetadata: {{name: pgsched-config}}\ndata:\n  pgsched.yaml: |\n{}",
    "values": "image: ours\nconfig:\n{}",
    "values as text": "image: ours\nconfig: |\n{}",
    "another chart's values": "global: {{}}\npgsched:\n  config:\n{}",
}


@pytest.mark.parametrize("form", EMBEDDED)
def test_pgsched_yaml_is_found_and_its_errors_give_the_line_of_the_file(check, form):
    text = EMBEDDED[form].format(indent(OWN, "    "))
    result = check("\ufeff" + text.replace("\n", "\r\n"))
    assert (result.exit_code, result.stderr, result.stdout) == (0, "", check(OWN).stdout)
    assert "max nvidia.com/gpu 64; minRunTime 600s; budget nvidia.com/gpu 10000h a month, then wait" in result.stdout
    line = text[: text.index("guaranteed")].count("\n") + 1
    message = f"line {line}, queues.research.guarantee: unknown key 'guarantee' (did you mean 'guaranteed'?)"
    assert message in check(text.replace("guaranteed", "guarantee")).stderr


def test_other_schedulers_values_are_read(check):
    volcano = "basic: {image_tag_version: v1}\ncustom:\n  scheduler_config_override: |\n" + indent(CONF, "    ")
    assert check(volcano).stdout == check(CONF).stdout
    assert "line 7, tiers[0]" in check(volcano.replace("gang", "gnag")).stderr
    queues = "partitions: [{name: default, queues: [{name: root}]}]"
    yunikorn = f"embedAdmissionController: true\nyunikornDefaults:\n  log.level: 0\n  queues.yaml: |\n    {queues}"
    assert check(yunikorn).stdout == check(queues).stdout != ""


@pytest.mark.parametrize(
    ("content", "found"),
    [
        ("image: ours\nconfig: {}\nqueus: {a: {}}", "the key 'image', an empty 'config', the key 'queus' (did you"),
        ("kind: ConfigMap\nmetadata: {name: pgsched}\n---\n- a", "a 'ConfigMap' named 'pgsched', a list."),
        ("# queues:", "only comments"),
    ],
)
def test_a_file_without_a_configuration_says_what_it_holds(check, content, found):
    result = check(content)
    assert result.exit_code == 1 and f"it holds no configuration, but {found}" in result.stderr
