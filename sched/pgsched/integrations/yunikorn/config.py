"""The keys of YuniKorn's two ConfigMaps, as pgsched's configuration."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN, YUNIKORN
from pgsched.integrations.kubernetes.quantity import truth
from pgsched.integrations.yaml_text import ConfigError, quote
from pgsched.integrations.yunikorn.queues_yaml import Partition, read_queues
from pgsched.integrations.yunikorn.values import duration_s
from pgsched.model.config import Config, PluginConfig, Rules

CONFIG_MAPS = ("yunikorn-defaults", "yunikorn-configs")
"""The later one's keys win."""

_POLICY_GROUP = "service.policyGroup"
_HOT_REFRESH = "service.enableConfigHotRefresh"
_NO_GANGS = "service.disableGangScheduling"
_VOLUME_TIMEOUT = "service.volumeBindTimeout"
_UNIQUE_IDS = "admissionController.filtering.generateUniqueAppId"
_PLACEHOLDER_IMAGE = "service.placeholderImage"
_PLACEHOLDER_IDS = {
    "service.placeholderRunAsUser": "runAsUser",
    "service.placeholderRunAsGroup": "runAsGroup",
    "service.placeholderFsGroup": "fsGroup",
}
_KEYS = frozenset(
    {_POLICY_GROUP, _HOT_REFRESH, _NO_GANGS, _VOLUME_TIMEOUT, _UNIQUE_IDS, _PLACEHOLDER_IMAGE, *_PLACEHOLDER_IDS}
)

_LIFECYCLE: dict[str, Any] = {"fail_refused": True, "linger_s": 30, "announce": True}
_ITS_POLICY = Rules(
    evicts_as=YUNIKORN,
    preempt=False,
    reclaim="laws",
    whole_gangs=False,
    before_admission=False,
    by_run_time=False,
    **_LIFECYCLE,
)


def keeps(key: str) -> bool:
    """Whether pgsched uses a key. The others may hold secrets, such as an LDAP password."""
    return key in _KEYS or key.endswith(".yaml")


def refreshes(data: Mapping[str, str]) -> bool:
    return _flag(data, _HOT_REFRESH, True)


def configure(config: Config, data: Mapping[str, str] | None, named: bool) -> tuple[Config, tuple[str, ...]]:
    """Add what the ConfigMaps' merged keys say, and return it with any warnings.

    `named` says that pgsched answers to YuniKorn's scheduler name. Under that name or its configuration, YuniKorn's
    rules of preemption and its order of nodes hold.
    """
    if data is None and not named:
        return replace(config, rules=config.rules | {YUNIKORN: replace(config.rules[YUNIKORN], **_LIFECYCLE)}), ()
    data = data or {}
    refreshes(data)  # A malformed value is an error now, not at the next change.
    config = replace(
        config,
        pods_declare_gangs=not _flag(data, _NO_GANGS, False),
        synthetic_pods=_placeholder_settings(data),
        volume_timeout_s=_seconds(data, _VOLUME_TIMEOUT, config.volume_timeout_s),
    )
    key = f"{data.get(_POLICY_GROUP, '').strip() or 'queues'}.yaml"
    warnings: list[str] = []
    rules, partition = {YUNIKORN: _ITS_POLICY}, None
    if data.get(key, "").strip():
        try:
            partition = read_queues(data[key], warnings)
        except ConfigError as error:
            raise ConfigError(f"{key}, {error}") from None
        rules = _rules(partition, key)
    else:
        warnings += [f"{quote(other)} is not read" for other in data if other.endswith(".yaml") and other != key]
    if partition:
        config = replace(
            config,
            queues=partition.queues,
            placement_rules=partition.rules,
            quota_preemption=partition.quota_preemption,
        )
    config = replace(
        config,
        rules=config.rules | rules,
        actions=tuple(dict.fromkeys((*config.actions, "guarantees", "quotas"))),
        tiers=(_plugins(partition, list(rules)), *config.tiers),
    )
    warnings = [f"{key}, {warning}" for warning in warnings]
    if truth(data.get(_UNIQUE_IDS, "")):
        warnings.append(f"{_UNIQUE_IDS} holds only for the pods that YuniKorn's admission controller labels")
    return config, tuple(warnings)


def _rules(partition: Partition | None, key: str) -> dict[str, Rules]:
    rules = replace(_ITS_POLICY, placement="rules")
    if partition is None:
        rules = replace(rules, on_hold=f"{key} has no partition named default")
    elif not partition.preemption:
        rules = replace(rules, reclaim="never")
    return {YUNIKORN: rules, PLAIN: replace(rules, fail_refused=False, linger_s=0, announce=False)}


def _plugins(partition: Partition | None, dialects: list[str]) -> tuple[PluginConfig, ...]:
    sorting: dict[str, object] = {"dialects": dialects}
    if partition:
        sorting["pack"] = partition.packs_nodes
        sorting |= {f"weight.{name}": weight for name, weight in partition.node_weights.items()}
    return PluginConfig("queuetree", {"dialects": dialects}), PluginConfig("nodesort", sorting)


def _placeholder_settings(data: Mapping[str, str]) -> dict[str, str]:
    settings = {"image": image} if (image := data.get(_PLACEHOLDER_IMAGE, "").strip()) else {}
    for key, field in _PLACEHOLDER_IDS.items():
        text = data.get(key, "").strip() or "0"
        if not re.fullmatch(r"[0-9]{1,10}", text):
            raise ConfigError(f"{key}: expected a whole number, found {quote(text)}")
        if int(text):
            settings[field] = text
    return settings


def _flag(data: Mapping[str, str], key: str, default: bool) -> bool:
    text = data.get(key, "").strip()
    value = truth(text) if text else default
    if value is None:
        raise ConfigError(f"{key}: expected true or false, found {quote(text)}")
    return value


def _seconds(data: Mapping[str, str], key: str, default: float) -> float:
    text = data.get(key, "").strip()
    try:
        return duration_s(text) if text else default
    except ValueError:
        raise ConfigError(f"{key}: expected a duration such as 10m, found {quote(text)}") from None
