"""Reading YuniKorn's configuration."""

import base64
import gzip
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from pgsched.cli.config import app
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.plugins import catalog
from pgsched.integrations.yaml_text import ConfigError
from pgsched.integrations.yunikorn.objects import decode_config_map
from pgsched.integrations.yunikorn.queues_yaml import read_queues
from pgsched.model.queue_specs import Acl
from yunikorn.builders import configured, queues_yaml

EXAMPLE = Path(__file__).parents[2] / "examples/yunikorn/queues.yaml"


def tree(children, root="", partition=""):
    return f"partitions: [{{name: default, queues: [{{name: root, queues: [{children}], {root}}}], {partition}}}]"


def specs(text):
    return {spec.path: spec for spec in read_queues(text, []).queues}


def config_map(name="yunikorn-configs", packed=None, **data):
    binary = {key: base64.b64encode(content).decode() for key, content in (packed or {}).items()}
    found = {"metadata": {"name": name, "namespace": "pgsched"}, "data": data, "binaryData": binary}
    return decode_config_map(wire.encode(found))[1]


def queues(names, name="yunikorn-configs", **more):
    return config_map(name, **{"queues.yaml": tree(", ".join(f"{{name: {each}}}" for each in names))}, **more)


def load(*maps, previous=None, starting=False):
    return configure(previous, maps, Installation(), catalog(), starting=starting)


def leaves(config):
    return "".join(spec.path.removeprefix("root.") for spec in config.queues[1:])


LIMIT = "maxapplications: 1"
INVALID = {
    "unknown key 'maxx' (did you mean 'max'?)": tree("{name: a, resources: {maxx: {vcore: 1}}}"),
    "'a.b' is not a queue name": tree("{name: a.b}"),
    "two queues named root.a": tree("{name: a}, {name: A}"),
    "two partitions named 'default'": "partitions: [{name: default, queues: [{name: a}]}, {name: DEFAULT}]",
    "root may not set resources": tree("", root="resources: {max: {vcore: 1}}"),
    "queue[root.a].resources.max.vcore: '1.5' is not a quantity": tree("{name: a, resources: {max: {vcore: 1.5}}}"),
    "'5m' is not a quantity": tree("{name: a, resources: {max: {memory: 5m}}}"),
    "'9999Ei' is too large": tree("{name: a, resources: {max: {memory: 9999Ei}}}"),
    "vcore 2 is more than the queue's max": tree("{name: a, resources: {guaranteed: {vcore: 2}, max: {vcore: 1}}}"),
    "queue[root.a.b.c].resources.max: vcore 2 is more than the max of a queue above": tree(
        "{name: a, resources: {max: {vcore: 1}}, queues: "
        "[{name: b, queues: [{name: c, resources: {max: {vcore: 2}}}]}]}"
    ),
    "vcore 4 is more than its guaranteed": tree(
        "{name: a, resources: {guaranteed: {vcore: 3}}, queues: "
        "[{name: b, resources: &two {guaranteed: {vcore: 2}}}, {name: c, resources: *two}]}"
    ),
    "between 1 and that of root.a": tree("{name: a, maxapplications: 2, queues: [{name: b}]}"),
    "needs users or groups": tree(f"{{name: a, limits: [{{{LIMIT}}}]}}"),
    "needs maxresources or maxapplications": tree("{name: a, limits: [{users: [u]}]}"),
    "'u' has two limits": tree(f"{{name: a, limits: [{{users: [u, u], {LIMIT}}}]}}"),
    "comes after '*'": tree(f"{{name: a, limits: [{{users: ['*', u], {LIMIT}}}]}}"),
    "needs a limit for a named group": tree(f"{{name: a, limits: [{{groups: ['*'], {LIMIT}}}]}}"),
    "the limit for 'u' in a queue above": tree(
        "{name: a, limits: [{users: [u], maxapplications: 2}]}", root=f"limits: [{{users: [u], {LIMIT}}}]"
    ),
    "they must be equal": tree("", f"limits: [{{users: [u], {LIMIT}}}]", f"limits: [{{users: [v], {LIMIT}}}]"),
    "has a space too many": tree("{name: a, submitacl: 'u, v g'}"),
    "a weight may not be negative": tree("", partition="nodesortpolicy: {resourceweights: {vcore: -1}}"),
    "root.b does not exist": tree("{name: a}", partition="placementrules: [{name: fixed, value: b}]"),
    "root.a is a parent": tree("{name: a, parent: true}", partition="placementrules: [{name: fixed, value: a}]"),
    "unknown rule 'users'": tree("", partition="placementrules: [{name: users}]"),
    "not a regular expression": tree("", partition="placementrules: [{name: user, filter: {users: ['a(']}}]"),
    "nested more than 32 deep": tree("{name: a, queues: [" * 33 + "]}" * 33),
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_file_is_refused_with_its_cause(message):
    with pytest.raises(ConfigError) as refusal:
        read_queues(INVALID[message], [])
    assert message in str(refusal.value)


def test_a_file_as_people_type_it_reads_like_a_clean_one():
    clean = tree(
        "{name: a, maxapplications: 3, resources: {max: {vcore: 2, memory: 1Gi}}}, "
        "{name: b, resources: {max: {vcore: 2, memory: 1Gi}}}"
    )
    typed = """\ufeff---
partitions:
  - name: Default  # The root is left out.
    queues:
      - name: A
        maxapplications: "3"
        resources: &size
          max: {vcore: "2000m", memory: '1024Mi'}
      - {name: B, resources: *size}
""".replace("\n", "\r\n")
    assert specs(typed) == specs(clean)
    assert specs(clean)["root.a"].maximum == {"cpu": 2000, "memory": 2**30}


def test_children_inherit_properties_but_not_offsets_and_fences():
    given = (
        "application.sort.policy: fair, preemption.delay: 1m30s, priority.offset: 5, "
        "priority.policy: fence, preemption.policy: fence"
    )
    _, parent, child = specs(tree(f"{{name: a, properties: {{{given}}}, queues: [{{name: b}}]}}")).values()
    assert (parent.priority_offset, parent.priority_fence, parent.preemption) == (5, True, "fence")
    assert (child.priority_offset, child.priority_fence, child.preemption) == (0, False, "default")
    assert (child.app_order, child.preemption_delay_s) == ("fair", 90)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("*", Acl(("*",))), ("", Acl()), ("a,b g", Acl(("a", "b"), ("g",))), (" g,h", Acl((), ("g", "h")))],
)
def test_acls(text, expected):
    assert specs(tree(f"{{name: a, submitacl: '{text}'}}"))["root.a"].acl == expected


def test_the_maps_merge_by_whole_key_and_a_packed_key_wins():
    defaults = queues("ab", "yunikorn-defaults", **{"service.disableGangScheduling": "true"})
    config, _ = load(defaults, queues("c"))
    assert (leaves(config), config.pods_declare_gangs) == ("c", False)
    assert leaves(load(defaults, previous=config)[0]) == "ab"
    assert leaves(load(queues("c", packed={"queues.yaml.gz": gzip.compress(tree("{name: z}").encode())}))[0]) == "z"
    assert leaves(load(config_map(**{"service.policyGroup": "mine", "mine.yaml": tree("{name: m}")}))[0]) == "m"


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (queues(["a, maxapplications: many"]), "queue[root.a].maxapplications"),
        (config_map(packed={"queues.yaml.gz": b"plain"}), "queues.yaml.gz cannot be read"),
        (config_map(packed={"queues.yaml.gz": gzip.compress(b" " * 2**21)}), "larger than 1 MiB"),
    ],
)
def test_the_last_valid_file_stays_in_force_even_after_a_restart(broken, cause):
    config, (notice,) = load(broken, previous=load(queues("ab"))[0])
    assert (leaves(config), notice.warning) == ("ab", True)
    assert cause in notice.note
    assert leaves(load(broken, previous=config, starting=True)[0]) == "ab"


def test_without_hot_refresh_a_change_waits_for_a_restart():
    frozen = {"service.enableConfigHotRefresh": "false"}
    config, _ = load(queues("a", **frozen))
    assert leaves(load(queues("b", **frozen), previous=config)[0]) == "a"
    assert leaves(load(queues("b", **frozen), previous=config, starting=True)[0]) == "b"


def test_keys_that_pgsched_does_not_use_are_not_kept():
    assert config_map(**{"ldap.BindPassword": "secret"}).data == {}


def test_config_check_draws_the_tree_bare_or_as_a_config_map(tmp_path):
    bare = tmp_path / "queues.yaml"
    bare.write_text(yaml.safe_load(EXAMPLE.read_text())["data"]["queues.yaml"])
    drawn, again = (CliRunner().invoke(app, [str(path)]) for path in (EXAMPLE, bare))
    assert (drawn.exit_code, drawn.output) == (0, again.output)
    assert "│   ├── spark  guaranteed vcore 6, memory 24Gi; at most 10 apps\n" in drawn.output
    assert "rule 2: tag namespace, may create, under (fixed root.sandboxes)" in drawn.output


def test_a_tag_that_no_app_can_have_is_warned_of():
    rule = "placementrules: [{name: tag, value: namespaces}]"
    (warning,) = configured(queues_yaml("{name: a}", partition=rule)).sources["yunikorn"].warnings
    assert "did you mean 'namespace'" in warning
