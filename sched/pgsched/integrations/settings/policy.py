"""The `plugins` of pgsched.yaml: changes to whichever policy is in force."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.registry import NOMINATIONS
from pgsched.integrations.arguments import typed_arguments
from pgsched.integrations.yaml_text import Item, unknown
from pgsched.model.catalog import Catalog
from pgsched.model.config import Config, PluginConfig

_RESERVATIONS, _RESERVE = "reservations", "reserve"
_ENABLE = "enable"
# Each pair does one job in two ways.
_INSTEAD_OF = {
    "proportion": "capacity",
    "capacity": "proportion",
    "fairshare": "usage-memory",
    "usage-memory": "fairshare",
}


def with_plugins(config: Config, listed: Item, catalog: Catalog) -> Config:
    turned_on = set()
    for name, entry in listed.mapping().items():
        if name not in catalog.plugins:
            raise entry.error(unknown("plugin", name, catalog.plugins))
        if not entry or entry.is_list:
            raise entry.error("expected true, false, or its arguments as keys and values")
        if entry.is_mapping or entry.boolean():
            if _INSTEAD_OF.get(name) in turned_on:
                raise entry.error(f"{name} runs instead of {_INSTEAD_OF[name]}: keep one of them")
            turned_on.add(name)
            config = _turned_on(config, name, _arguments(entry, name, catalog), catalog)
        else:
            config = _turned_off(config, name, entry, catalog)
    return config


def _arguments(entry: Item, name: str, catalog: Catalog) -> dict[str, Any]:
    types = catalog.plugins[name]

    def refuse(argument: str, item: Item) -> None:
        raise item.error(f"{unknown('argument', argument, types)}: {name} takes {', '.join(types) or 'none'}")

    return typed_arguments(entry, types, refuse) if entry.is_mapping else {}


def _turned_on(config: Config, name: str, arguments: dict[str, Any], catalog: Catalog) -> Config:
    if name == _RESERVATIONS and _RESERVE not in config.actions:
        config = replace(config, actions=(*config.actions, _RESERVE))
    listed = {plugin.name: plugin for plugin in _plugins(config)}
    if old := listed.get(name):
        return _replaced(config, name, replace(old, arguments=old.arguments | arguments))
    if other := listed.get(_INSTEAD_OF.get(name, "")):
        kept = {key: value for key, value in other.arguments.items() if key in catalog.plugins[name]}
        return _replaced(config, other.name, PluginConfig(name, kept | arguments, other.off))
    if name in catalog.always:
        # It runs as if it were still unlisted: after the others, and with no say in who is a victim.
        return replace(config, tiers=(*config.tiers, (PluginConfig(name, arguments, tuple(sorted(NOMINATIONS))),)))
    tiers = [list(tier) for tier in config.tiers]
    deciding = [tier for tier in tiers if any(plugin.name not in catalog.always for plugin in tier)]
    if not deciding:
        tiers.append([])
    (deciding or tiers)[-1].append(PluginConfig(name, arguments))
    return replace(config, tiers=tuple(map(tuple, tiers)))


def _turned_off(config: Config, name: str, entry: Item, catalog: Catalog) -> Config:
    if name == _RESERVATIONS:
        return replace(config, actions=tuple(action for action in config.actions if action != _RESERVE))
    if name in catalog.always:
        if _ENABLE not in catalog.plugins[name]:
            raise entry.error(f"{name} always runs, and cannot be turned off")
        return _turned_on(config, name, {_ENABLE: False}, catalog)
    # Without its memory, the order of queues is still a fair one.
    return _replaced(config, name, PluginConfig("fairshare") if name == "usage-memory" else None)


def _plugins(config: Config) -> Iterator[PluginConfig]:
    return (plugin for tier in config.tiers for plugin in tier)


def _replaced(config: Config, name: str, new: PluginConfig | None) -> Config:
    tiers = (tuple(filter(None, (new if old.name == name else old for old in tier))) for tier in config.tiers)
    return replace(config, tiers=tuple(filter(None, tiers)))
