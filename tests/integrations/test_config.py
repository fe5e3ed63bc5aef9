import pytest

from pgsched.engine.plugin import Plugin
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.volcano.tiers import HOOKS_BY_FLAG
from pgsched.model.catalog import Catalog
from pgsched.model.config import DEFAULT_ACTIONS, DEFAULT_TIERS
from pgsched.model.objects import ConfigMap

CONF = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
    enablePreemptable: false
- plugins:
  - name: overcommit
    arguments:
      overcommit-factor: 1.5
  - name: proportion
"""
PREEMPTING = CONF.replace("backfill", "backfill, preempt, reclaim")
QUEUES = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: team}]}]}]"


def volcano(text, namespace="pgsched"):
    return ConfigMap("", namespace, "volcano-scheduler-configmap", "uid", {"volcano-scheduler.conf": text})


def yunikorn(data, namespace="pgsched", name="yunikorn-configs"):
    return ConfigMap("", namespace, name, "uid", data)


def load(*maps, previous=None, names=("pgsched",), given=False, starting=False):
    installation = Installation(names, namespace_given=given)
    return configure(previous, maps, installation, catalog(), starting=starting)


def plugin(config, name):
    return next(each for tier in config.tiers for each in tier if each.name == name)


def evicts(config, dialect):
    rules = config.rules[dialect]
    return rules.preempt, rules.reclaim, rules.whole_gangs, rules.before_admission


def held(config):
    return {dialect for dialect, rules in config.rules.items() if rules.on_hold}


def test_without_configuration_the_default_policy_holds_in_silence():
    config, notices = load()
    assert (config.actions, config.tiers, notices, held(config)) == (DEFAULT_ACTIONS, DEFAULT_TIERS, [], set())
    assert evicts(config, "volcano") == (True, "shares", True, True)
    assert config.rules["volcano"].placement == "object"


def test_flags_and_arguments_reach_the_plugins():
    config, (notice,) = load(volcano(CONF))
    assert plugin(config, "gang").off == ("preemptable",)
    assert plugin(config, "overcommit").arguments == {"overcommit-factor": 1.5}
    assert (notice.reason, notice.target.name) == ("ConfigLoaded", "volcano-scheduler-configmap")


def test_arguments_default_to_what_volcano_does():
    config, _ = load(volcano(CONF + "  - {name: capacity}\n  - {name: sla, arguments: {sla-waiting-time: 1h30s}}\n"))
    assert plugin(config, "capacity").arguments == {"strictGuarantees": True, "ancestorReclaimLevel": 0}
    assert plugin(config, "sla").arguments == {"sla-waiting-time": 3630}


def test_every_flag_names_real_hooks():
    assert all(hasattr(Plugin, hook) for hooks in HOOKS_BY_FLAG.values() for hook in hooks)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CONF, (False, "never", False, False)),
        (PREEMPTING, (True, "shares", False, False)),
        (
            PREEMPTING + "configurations:\n- {name: preempt, arguments: {wholeGangs: true}}\n"
            "- {name: enqueue, arguments: {beforeAdmission: true}}\n",
            (True, "shares", True, True),
        ),
    ],
)
def test_nothing_is_evicted_that_volcano_would_leave(text, expected):
    config, _ = load(volcano(text))
    assert evicts(config, "volcano") == evicts(config, "plain") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONF.replace("backfill", "bakfill"), "line 1, actions: unknown action 'bakfill' (did you mean 'backfill'?)"),
        (CONF.replace("gang", "gnag"), "line 5, tiers[0].plugins[1].name: unknown plugin 'gnag'"),
        (CONF.replace("1.5", "1,5"), "line 10, tiers[1].plugins[0].arguments.overcommit-factor: expected a number"),
        (CONF.replace("false", "nope"), "line 6, tiers[0].plugins[1].enablePreemptable: expected true or false"),
        (CONF + "  - name: tdm\n", "line 12, tiers[1].plugins[2].name: pgsched lacks the plugin 'tdm'"),
        (CONF + "  - name: gang\n", "already listed on line 5"),
        (CONF + "  - {name: drf, enableHierarchy: true}\n", "keep one of them"),
        (CONF + "  - {name: predicates, arguments: {predicate.GPUSharingEnable: true}}\n", "place a pod wrongly"),
        (CONF + "  - {name: sla, arguments: {sla-waiting-time: soon}}\n", "'soon' is not a duration"),
        ("", "no action is listed"),
        ("actions: [", "not valid YAML"),
    ],
)
def test_invalid_text_leaves_the_last_valid_in_force(text, message):
    good, _ = load(volcano(PREEMPTING))
    config, (notice,) = load(volcano(text), previous=good)
    assert message in notice.note and notice.warning
    assert (config.version, config.actions, config.tiers, config.rules) == (
        good.version, good.actions, good.tiers, good.rules,
    )  # fmt: skip
    assert load(volcano(text), previous=config, starting=True) == (config, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONF.replace("overcommit-factor", "overcommit_factor"), "unknown argument 'overcommit_factor'"),
        (CONF.replace("enablePreemptable", "enabledPreemptable"), "did you mean 'enablePreemptable'?"),
        (CONF + "  - name: task-topology\n", "pgsched lacks the plugin 'task-topology'"),
        (CONF + "configurations: [{name: allocate, arguments: {x: 1}}]\n", "unknown argument 'x'"),
        (CONF + "tier: []\n", "line 12, tier: unknown key"),
    ],
)
def test_what_is_skipped_is_named(text, message):
    config, notices = load(volcano(text))
    assert message in notices[-1].note and not held(config)


def test_configuration_that_was_never_valid_holds_its_pods():
    assert held(load(volcano("actions: nope"))[0]) == {"volcano", "plain", "yunikorn"}
    assert held(load(volcano("actions: nope"), yunikorn({}))[0]) == {"volcano", "plain"}
    assert held(load(yunikorn({"queues.yaml": "partitions: ["}))[0]) == {"yunikorn", "plain"}
    assert held(load(ConfigMap("", "pgsched", "yunikorn-configs", unreadable="too large"))[0]) == {"yunikorn", "plain"}


def test_a_plugin_that_was_uninstalled_holds_the_pods():
    before, _ = load(volcano(CONF))
    fewer = Catalog(catalog().actions, {name: types for name, types in catalog().plugins.items() if name != "gang"})
    config, _ = configure(before, [volcano(CONF)], Installation(), fewer)
    assert "unknown plugin 'gang'" in config.rules["volcano"].on_hold


@pytest.mark.parametrize("name", ["volcano", "yunikorn"])
def test_under_the_old_name_a_missing_map_holds_its_pods_unless_the_namespace_was_given(name):
    config, (notice,) = load(names=(name,))
    assert held(config) == {name} and notice.reason == "ConfigMissing"
    config, _ = load(names=(name,), given=True)
    assert not held(config) and not config.rules[name].preempt


def test_the_usual_namespace_counts_only_under_the_old_name_and_after_our_own():
    theirs = volcano(PREEMPTING, "volcano-system")
    assert load(theirs)[0].tiers == DEFAULT_TIERS
    assert "preempt" in load(theirs, names=("volcano",))[0].actions
    assert "preempt" not in load(theirs, volcano(CONF), names=("volcano",))[0].actions


def test_both_dialects_keep_their_own_rules():
    config, _ = load(volcano(CONF), yunikorn({"queues.yaml": QUEUES}))
    assert "reclaim" not in config.actions
    assert [config.rules[name].reclaim for name in ("volcano", "yunikorn", "plain")] == ["never", "laws", "laws"]


def test_without_hot_refresh_a_change_waits_for_a_restart():
    frozen = yunikorn({"service.enableConfigHotRefresh": "false"}, name="yunikorn-defaults")
    first, _ = load(frozen, yunikorn({"queues.yaml": QUEUES}))
    edited = yunikorn({"queues.yaml": QUEUES.replace("team", "other")})
    assert load(frozen, edited, previous=first) == (first, [])
    assert load(frozen, edited, previous=first, starting=True)[0].queues[-1].path == "root.other"


def test_deleting_the_map_restores_the_defaults():
    config, (notice,) = load(previous=load(volcano(CONF))[0])
    assert config == load()[0] and notice.reason == "ConfigRemoved"
