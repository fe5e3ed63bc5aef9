"""docs/configuration.md names every setting."""

import json
import re
from pathlib import Path

import typer

from pgsched.cli.run import run
from pgsched.integrations.plugins import registry
from pgsched.integrations.settings import config, queues

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/configuration.md").read_text()


def section(title):
    return PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def missing(names, text):
    return [name for name in names if f"`{name}`" not in text]


def test_every_key_and_the_example():
    first_cells = "".join(re.findall(r"^\| [^|]*", section("pgsched.yaml"), re.MULTILINE))
    assert not missing((*config.KEYS, *queues.KEYS, *queues.BUDGET_KEYS), first_cells)
    assert (ROOT / "examples/settings/pgsched.yaml").read_text() in PAGE


def test_every_plugin_with_its_arguments():
    rows = [line.split(" | ") for line in section("Plugins").splitlines() if line.startswith("| `")]
    listed = {name: row for row in rows for name in re.findall("`(.*?)`", row[0])}
    built_in = {name: kind for name, kind in registry().plugins.items() if kind.__module__.startswith("pgsched.")}
    assert listed.keys() == built_in.keys()
    for name, kind in built_in.items():
        assert (listed[name][1] == "always") == kind.ALWAYS, name
        assert not missing((each.replace("*", "NAME") for each in kind.ARGUMENTS), listed[name][-1]), name


def test_every_option_of_run():
    app = typer.Typer(add_completion=False)
    app.command()(run)
    options = {each.opts[0]: each.envvar for each in typer.main.get_command(app).params}
    assert not missing(options, section("Options of `run`"))
    assert options == {name: f"PGSCHED_{name[2:].upper().replace('-', '_')}" for name in options}


def test_every_value_of_the_chart():
    def names(schema, prefix=""):
        for name, each in schema["properties"].items():
            yield from names(each, f"{prefix}{name}.") if "properties" in each else [prefix + name]

    schema = json.loads((ROOT / "deploy/helm/pgsched/values.schema.json").read_text())
    assert missing(names(schema), section("The chart's values")) == ["global"]  # That one is Helm's own.


def test_every_label_and_annotation():
    files = *(ROOT / "sched/pgsched/integrations").rglob("*.py"), *(ROOT / "deploy/helm").rglob("*.yaml")
    names = {name for file in files for name in re.findall(r"pgsched\.io/[a-z-]+", file.read_text())}
    assert names and not missing(names, section("Labels and annotations"))
