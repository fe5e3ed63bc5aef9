"""YAML, and the files that are written in it."""

import json
import re
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import strategies as st

from fuzz.effort import fuzz
from fuzz.inputs import AWKWARD, edited, edits, places, texts
from pgsched.integrations.config import configure
from pgsched.integrations.config_files import read_file
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.settings import drawing as settings
from pgsched.integrations.yaml_text import ConfigError, read
from pgsched.integrations.yunikorn import drawing as yunikorn
from pgsched.integrations.yunikorn.name_filters import listed_names, read_filter, selects
from pgsched.integrations.yunikorn.values import USER_NAME
from pgsched.model.config import Config

CATALOG = catalog()
EXAMPLES = [
    (Path(__file__).parents[2] / "examples" / name).read_text()
    for name in (
        "settings/pgsched.yaml",
        "volcano/scheduler-config.yaml",
        "volcano/queues.yaml",
        "yunikorn/queues.yaml",
    )
]
QUEUES_YAML = """
partitions:
- name: default
  nodesortpolicy: {type: fair, resourceweights: {vcore: 2}}
  placementrules:
  - {name: user, create: true, filter: {type: deny, users: [a, b], groups: ['^c']}, parent: {name: fixed, value: top}}
  queues:
  - name: top
    parent: true
    submitacl: a,b c
    maxapplications: 9
    properties: {priority.offset: 1, preemption.delay: 1m}
    childtemplate: {maxapplications: 2, resources: {max: {memory: 1Gi}}}
    limits: [{limit: some, users: [a], groups: [c], maxapplications: 1, maxresources: {vcore: 1}}]
"""
VALUES = "config: {queues: {a: {namespaces: [a], minRunTime: 1m, budget: {per: day, resources: {cpu: 1h}}}}}"
FILES = [*EXAMPLES, QUEUES_YAML, VALUES]
SYNTAX = (
    "a",
    ": ",
    "- ",
    "\n",
    "  ",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    "!!null ",
    "!!merge ",
    "!%c0%80 ",
    "|\n",
    "---\n",
    "]",
    "}",
)

storable = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
trees = st.recursive(
    storable | st.sampled_from(["no", "007", "null", "~", "<<", "1e3", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(storable, inner, max_size=3),
    max_leaves=6,
)


def loaded(text):
    """What `config check` does. Raises ConfigError."""
    config, _ = configure(None, read_file(text, "pgsched").maps, Installation(), CATALOG)
    for source in config.sources.values():
        if source.error:
            raise ConfigError(source.error)
    return config


def check(text):
    """What is accepted can be shown and stored, and what is not is told why."""
    try:
        config = loaded(text)
    except ConfigError as error:
        assert re.search(r"line \d+|holds no configuration|is empty|has no key|not valid YAML|expected", str(error))
        assert len(str(error)) < 2000 and "\0" not in str(error)
    else:
        stored = msgspec.json.encode(config)
        assert msgspec.json.decode(stored, type=Config) == config and rb"\u0000" not in stored
        assert all([*settings.draw(config), *yunikorn.draw(config)])


def slots(value):
    """Every place that holds a value, also within the files of a ConfigMap."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from slots(each)


def unwrapped(text):
    first = next(yaml.load_all(text, yaml.CSafeLoader))
    inner = [each for each in first.get("data", {}).values() if "\n" in each]
    return json.dumps(yaml.load(inner[0], yaml.CSafeLoader) if inner else first)


DOCUMENTS = [unwrapped(text) for text in FILES]


@fuzz(trees, st.sampled_from([None, '"', "'", "|"]), st.booleans())
def test_what_another_writer_wrote_reads_back(tree, style, flow):
    assert read(yaml.safe_dump({"key": tree}, default_style=style, default_flow_style=flow)).plain() == {"key": tree}


@fuzz(texts(*SYNTAX), texts(*SYNTAX), examples=60)
def test_any_text_is_yaml_or_is_refused_as_not(first, second):
    try:
        found = read(first + second).plain()
    except ConfigError as error:
        assert re.match(r"line \d+|not valid YAML", str(error))
    else:
        assert read(yaml.safe_dump([found], default_style='"' if found else None)).plain() == [found]


@pytest.mark.parametrize("text", FILES + DOCUMENTS, ids=range(2 * len(FILES)))
def test_the_files_are_valid_before_they_are_damaged(text):
    assert loaded(text).version


@fuzz(st.sampled_from(FILES), edits(st.sampled_from(SYNTAX + AWKWARD)))
def test_a_file_with_slips_of_the_hand(text, changes):
    check(edited(text, changes))


@fuzz(st.sampled_from(DOCUMENTS), places, st.sampled_from(AWKWARD) | trees | st.none(), st.booleans(), examples=60)
def test_a_file_with_any_value_or_key_in_any_place(text, place, value, as_key):
    document = json.loads(text)
    holders = list(slots(document))
    holder, key = holders[place % len(holders)]
    if as_key and isinstance(holder, dict):
        holder[str(value)] = holder.pop(key)
    else:
        holder[key] = value
    check(json.dumps(document, indent=1))


@fuzz(st.lists(storable | st.sampled_from(["|", "\\", "a.b", ")\\Z", "\n"]), min_size=2, max_size=4), storable)
def test_a_filters_list_selects_its_names_and_no_other(names, other):
    pattern = read_filter(read(yaml.safe_dump(names)), USER_NAME)
    assert listed_names(pattern) == tuple(names)
    assert all(selects(pattern, name) == (name in names) for name in (*names, other, f"{names[0]}\n"))


@pytest.mark.parametrize(
    ("pattern", "name", "selected"),
    [
        ("^(a+)+$", "a" * 200 + "!", False),
        ("^admin$", "admin\n", False),
        (r"^\d+$", "\u0661", False),
        (r"^[[:alpha:]]+\z", "ann", True),
    ],
    ids=["no backtracking", "no newline before the end", "only ASCII digits", "Go's syntax"],
)
def test_a_filters_expression_is_gos(pattern, name, selected):
    assert selects(read_filter(read(json.dumps([pattern])), USER_NAME), name) == selected


def test_a_tag_that_is_not_utf_8_is_refused():
    with pytest.raises(ConfigError, match="not UTF-8"):
        read("a: !%c0%80 b")


def test_a_whole_number_is_exact_and_in_ascii():
    assert read("9007199254740993").integer() == 2**53 + 1
    with pytest.raises(ConfigError, match="expected a number"):
        read("\u0661\u0662").integer()


def test_durations_are_shown_as_they_could_be_written():
    shown = "".join(settings.draw(loaded("queues: {a: {minRunTime: 14d}}")))
    assert "minRunTime 1209600s" in shown
