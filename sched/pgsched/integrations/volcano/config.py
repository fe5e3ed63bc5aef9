"""Turns volcano-scheduler.conf into actions, tiers and rules of eviction."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from pgsched.integrations.volcano.tiers import read_arguments, read_tiers
from pgsched.integrations.yaml_text import ConfigError, Item, read, unknown
from pgsched.model.catalog import Catalog
from pgsched.model.config import DEFAULT_ACTIONS, Config

CONFIG_MAP = "volcano-scheduler-configmap"
KEY = "volcano-scheduler.conf"

VOLCANOS_DEFAULT = """
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
"""

_RUNS_AS = {"gangpreempt": "preempt", "gangreclaim": "reclaim"}
# Volcano's arguments here only tune its own search, so they are accepted and change nothing.
_TUNING: dict[str, type] = {"predicateErrorCacheEnable": bool}
_ARGUMENTS: dict[str, dict[str, type]] = {
    "enqueue": {"beforeAdmission": bool},
    "preempt": {
        "wholeGangs": bool,
        "enableTopologyAwarePreemption": bool,
        "topologyAwarePreemptWorkerNum": int,
        "m??CandidateNodes*": int,
    },
    "reserve": {"enable": bool},
}


def configure(config: Config, data: Mapping[str, str], catalog: Catalog) -> tuple[Config, tuple[str, ...]]:
    """Put Volcano's policy in place of the one in `config`, for the apps of every dialect. Also returns warnings."""
    if KEY not in data:
        raise ConfigError(f"it has no key {KEY}")
    warnings: list[str] = []
    try:
        top = read(data[KEY])
        warnings += top.unknown_keys({"actions", "tiers", "configurations", "metrics"})
        actions = _actions(top["actions"], catalog, warnings)
        tiers = read_tiers(top["tiers"], catalog, warnings)
        arguments = _arguments(top["configurations"], catalog, warnings)
    except ConfigError as error:
        raise ConfigError(f"{KEY}: {error}") from None
    if arguments.get(("reserve", "enable"), True):
        actions = _with_reservations(actions)
    else:
        actions = tuple(action for action in actions if action != "reserve")
    rules = {
        dialect: replace(
            rules,
            preempt="preempt" in actions,
            preempt_within_app="preempt" in actions,
            reclaim="shares" if "reclaim" in actions else "never",
            whole_gangs=arguments.get(("preempt", "wholeGangs"), False),
            before_admission=arguments.get(("enqueue", "beforeAdmission"), False),
        )
        for dialect, rules in config.rules.items()
    }
    return replace(config, actions=actions, tiers=tiers, rules=rules), tuple(f"{KEY}: {text}" for text in warnings)


def _actions(listed: Item, catalog: Catalog, warnings: list[str]) -> tuple[str, ...]:
    names = [item.text() for item in listed.sequence()] if listed.is_list else listed.text().split(",")
    actions = []
    for name in filter(None, map(str.strip, names)):
        if name in _RUNS_AS:
            warnings.append(listed.say(f"{name} runs as {_RUNS_AS[name]}, which always places a whole gang"))
        elif name not in catalog.actions:
            raise listed.error(unknown("action", name, catalog.actions))
        actions.append(_RUNS_AS.get(name, name))
    if not actions:
        raise listed.error('no action is listed, as in actions: "enqueue, allocate, backfill"')
    if "allocate" not in actions:
        warnings.append(listed.say("without allocate, no pod is placed in free room"))
    return tuple(dict.fromkeys(actions))


def _arguments(listed: Item, catalog: Catalog, warnings: list[str]) -> dict[tuple[str, str], Any]:
    found: dict[tuple[str, str], Any] = {}
    known = {*catalog.actions, *_ARGUMENTS, *_RUNS_AS}
    for entry in listed.sequence():
        warnings += entry.unknown_keys({"name", "arguments"})
        action = entry["name"].text().strip()
        if action not in known:
            warnings.append(entry["name"].say(f"{unknown('action', action, known)}, ignored"))
            continue
        given = read_arguments(entry["arguments"], _TUNING | _ARGUMENTS.get(action, {}), warnings)
        found |= {(action, name): value for name, value in given.items()}
    return found


def _with_reservations(actions: tuple[str, ...]) -> tuple[str, ...]:
    """A configuration written for Volcano cannot know of them, so leaving them out does not turn them off."""
    if "reserve" not in actions:
        earlier = DEFAULT_ACTIONS[: DEFAULT_ACTIONS.index("reserve")]
        at = max((i + 1 for i, action in enumerate(actions) if action in earlier), default=0)
        actions = (*actions[:at], "reserve", *actions[at:])
    return actions
