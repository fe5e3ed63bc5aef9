"""Reading pgsched.yaml."""

from io import StringIO

import pytest

from pgsched.integrations.config import UNCONFIGURED
from pgsched.integrations.plugins import catalog
from pgsched.integrations.settings.config import KEY, configure
from pgsched.integrations.volcano import config as volcano
from pgsched.integrations.yaml_text import ConfigError
from pgsched.model.queue_specs import Budget
from pgsched.simulator import scenarios
from pgsched.simulator.table import read_table


def read(text, base=UNCONFIGURED):
    return configure(base, {KEY: text}, catalog())[0]


def plugins(config):
    return {plugin.name: plugin.arguments for tier in config.tiers for plugin in tier}


def test_amounts_over_time_and_anchors():
    config = read("""
        timeZone: Europe/Paris
        queues:
          a: &usual
            minRunTime: 1d 2h
            budget: {per: Week, whenSpent: idle, resources: {cpu: 20s, memory: 2Gi * 1.5h, x.io/gpu: 8*5000000h}}
          B: {<<: *usual, maxApps: 3}
          c:
    """)
    first, second, third = config.queue_settings
    resources = {"cpu": 20_000, "memory": 2**31 * 5400, "x.io/gpu": 40_000_000 * 3600}
    assert first.budget == second.budget == Budget("week", resources, "idle")
    assert (second.path, second.min_run_time_s, second.max_apps, third.path) == ("root.b", 93_600, 3, "root.c")
    assert config.time_zone == "Europe/Paris"


def test_plugins_change_the_policy_in_force_and_nothing_else():
    text = "plugins: {reservations: off, proportion: true, usage-memory: no, binpack: {binpack.cpu: 2}, estimates: off}"
    config, before = read(text), plugins(UNCONFIGURED)
    assert before.keys() - plugins(config).keys() == {"capacity", "usage-memory"} and "reserve" not in config.actions
    added = {name: arguments for name, arguments in plugins(config).items() if name not in before}
    assert added == {"proportion": {}, "fairshare": {}, "binpack": {"binpack.cpu": 2}, "estimates": {"enable": False}}
    theirs, _ = volcano.configure(UNCONFIGURED, {volcano.KEY: volcano.VOLCANOS_DEFAULT}, catalog())
    config = read("plugins: {capacity: {ancestorReclaimLevel: 2}}", theirs)
    assert plugins(config)["capacity"] == {"strictGuarantees": True, "ancestorReclaimLevel": 2}
    assert (config.rules, config.actions) == (theirs.rules, theirs.actions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone: UTC", "line 1, timezone: unknown key 'timezone' (did you mean 'timeZone'?)"),
        ("timeZone: Europe/Pariss", "(did you mean 'Europe/Paris'?)"),
        ("topology: [a, a]", "'a' is listed twice"),
        ("topology: rack", "expected a list"),
        ("queues:\n  a: {}\n  a: {}", "line 3, queues.a: duplicate key, first given on line 2"),
        ("queues:\n  a: {}\n  A: {}", "already on line 2"),
        ("queues:\n\ta: {}", "indent with spaces"),
        ("queues:\n  a:\n  max: {cpu: 1}", "check the indentation"),
        ("queues: {root: {}}", "begins below the root"),
        ("queues: {a.b: {}}", "under `queues` of its parent"),
        ("queues: {a: {namespaces: [Lab]}}", "neither a namespace's name nor a pattern"),
        ("queues: {a: {weight: 0}}", "from 1 to"),
        ("queues: {a: {max: {gpu: 1}}}", "such as nvidia.com/gpu"),
        ("queues: {a: {max: {cpus: 1}}}", "(did you mean 'cpu'?)"),
        ("queues: {a: {max: {cpu: }}}", "'' is not a quantity"),
        ("queues: {a: {max: {cpu: -1}}}", "negative"),
        ("queues: {a: {max: {memory: 512m}}}", "write Mi"),
        ("queues: {a: {max: {cpu: 1}, queues: {b: {guaranteed: {cpu: 2}}}}}", "2 is more than the max"),
        ("queues: {a: {minRunTime: 10}}", "not a duration with a unit"),
        ("queues: {a: {budget: {per: monthly, resources: {cpu: 1h}}}}", "(did you mean 'month'?)"),
        ("queues: {a: {budget: {per: day}}}", "it needs `resources`"),
        ("queues: {a: {budget: {per: day, resources: {memory: 5h}}}}", "64Gi * 720h"),
        ("plugins: {reservation: {}}", "(did you mean 'reservations'?)"),
        ("plugins: {reservations: {afterSecs: 1}}", "(did you mean 'afterSeconds'?)"),
        ("plugins: {reservations: {afterSeconds: 2m}}", "expected a number"),
        ("plugins: {limits: false}", "cannot be turned off"),
        ("plugins: {capacity: true, proportion: true}", "keep one of them"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ConfigError) as raised:
        read(text)
    assert message in str(raised.value)


def test_a_tables_jobs_may_use_the_queues_that_they_name():
    table = read_table(StringIO("submit,duration,cpu,queue\n0,60,1,speech\n0,60,1,web\n"))
    tried = scenarios.with_file(table, "queues: {research: {namespaces: [lab], queues: {speech: {}}}}")
    for workload in (tried, scenarios.with_defaults(tried)):
        assert [each.namespaces for each in workload.config.queue_settings] == [("lab",), ("speech",)]
