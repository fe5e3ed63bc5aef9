"""Turns volcano-scheduler.conf into actions, tiers and rules of eviction."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from pgsched.integrations.volcano.eviction import GANG_ACTIONS, WHOLE_BUNDLES, eviction_rules, with_votes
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

_RUNS_AS = {action: plain for plain, action in GANG_ACTIONS.items()}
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
    **{action: {WHOLE_BUNDLES: bool, "maxDomains": int} for action in _RUNS_AS},
}


def configure(config: Config, data: Mapping[str, str], catalog: Catalog) -> tuple[Config, tuple[str, ...]]:
    """Put Volcano's policy in place of the one in `config`, for the apps of every dialect. Also returns warnings."""
    if KEY not in data:
        raise ConfigError(f"it has no key {KEY}")
    warnings: list[str] = []
    try:
        top = read(data[KEY])
        warnings += top.unknown_keys({"actions", "tiers", "configurations", "metrics"})
        listed = _actions(top["actions"], catalog, warnings)
        tiers = read_tiers(top["tiers"], catalog, warnings)
        arguments = _arguments(top["configurations"], catalog, warnings)
    except ConfigError as error:
        raise ConfigError(f"{KEY}: {error}") from None
    tiers = with_votes(tiers, listed)
    actions = _in_running_order(listed)
    if arguments.get(("reserve", "enable"), True):
        actions = _with_reservations(actions)
    else:
        actions = tuple(action for action in actions if action != "reserve")
    before_admission = arguments.get(("enqueue", "beforeAdmission"), False)
    rules = {
        dialect: replace(eviction_rules(rules, listed, tiers, arguments), before_admission=before_admission)
        for dialect, rules in config.rules.items()
    }
    return replace(config, actions=actions, tiers=tiers, rules=rules), tuple(f"{KEY}: {text}" for text in warnings)


def _actions(listed: Item, catalog: Catalog, warnings: list[str]) -> tuple[str, ...]:
    names = [item.text() for item in listed.sequence()] if listed.is_list else listed.text().split(",")
    actions, known = tuple(filter(None, map(str.strip, names))), {*catalog.actions, *_RUNS_AS}
    for name in actions:
        if name not in known:
            raise listed.error(unknown("action", name, known))
    if not actions:
        raise listed.error('no action is listed, as in actions: "enqueue, allocate, backfill"')
    if "allocate" not in actions:
        warnings.append(listed.say("without allocate, no pod is placed in free room"))
    return actions


def _in_running_order(listed: tuple[str, ...]) -> tuple[str, ...]:
    """Only pods that found no room in this cycle look for victims, so evicting before placing would do nothing."""
    actions = list(dict.fromkeys(_RUNS_AS.get(name, name) for name in listed))
    placed = max((i + 1 for i, action in enumerate(actions) if action in ("allocate", "backfill")), default=0)
    return (*sorted(actions[:placed], key=lambda action: action in GANG_ACTIONS), *actions[placed:])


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
