"""Reads the `tiers` of volcano-scheduler.conf against the plugins that are installed."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pgsched.integrations.arguments import typed_arguments
from pgsched.integrations.yaml_text import Item, quote, unknown
from pgsched.model.catalog import Catalog
from pgsched.model.config import PluginConfig

Tiers = tuple[tuple[PluginConfig, ...], ...]

HOOKS_BY_FLAG: dict[str, tuple[str, ...]] = {
    "enableJobOrder": ("job_order",),
    "enableQueueOrder": ("queue_order",),
    "enableTaskOrder": ("task_order",),
    "EnabledClusterOrder": ("cluster_order",),
    "enabledClusterOrder": ("cluster_order",),
    "enablePreemptable": ("preemptable",),
    "enableReclaimable": ("reclaimable",),
    "enabledVictim": ("victim_tasks",),
    "enabledOverused": ("overused",),
    "enablePreemptive": ("preemptive",),
    "enabledAllocatable": ("allocatable",),
    "enableJobReady": ("job_ready",),
    "enableJobPipelined": ("job_pipelined",),
    "enableJobEnqueued": ("job_enqueueable", "job_enqueued"),
    "enableJobStarving": ("job_starving",),
    "enablePredicate": ("pre_predicate", "predicate"),
    "enableNodeOrder": ("node_order", "batch_node_order", "node_map", "node_reduce"),
    "enableBestNode": ("best_node",),
    "enableTargetJob": ("target_job",),
    "enableReservedNodes": ("reserved_nodes",),
    # These steer subgroups and network topology, which no flag turns off.
    "enabledHyperNodeOrder": (),
    "enabledHyperNodeGradient": (),
    "enabledSubJobReady": (),
    "enabledSubJobPipelined": (),
    "enabledSubJobOrder": (),
}
HIERARCHY = "enableHierarchy"
# Arguments whose own defaults would evict what Volcano leaves alone.
_AS_IN_VOLCANO = {"strictGuarantees": True, "ancestorReclaimLevel": 0}

# What would go wrong without each of the plugins that pgsched lacks.
_NEEDED = {
    "extender": "its filters would not be asked",
    "tdm": "pods would be placed on revocable nodes at any hour",
    "usage": "pods would be placed on overloaded nodes",
}
_DISPENSABLE = {
    "network-topology-aware": "its arguments are ignored: a networkTopology holds without it",
    "rescheduling": "no pod is moved to even out load",
    "task-topology": "roles are not drawn together or apart",
}
_FILTER_SWITCHES = frozenset({"predicate.GPUSharingEnable", "predicate.GPUNumberEnable"})


def read_tiers(listed: Item, catalog: Catalog, warnings: list[str]) -> Tiers:
    tiers, lines = [], dict[str, int]()
    for tier in listed.sequence():
        warnings += tier.unknown_keys({"plugins"})
        plugins = []
        for entry in tier["plugins"].sequence():
            name = entry["name"].text().strip()
            if name in lines:
                raise entry["name"].error(f"the plugin {quote(name)} is already listed on line {lines[name]}")
            lines[name] = entry.line
            if name in catalog.plugins:
                plugins.append(_plugin(entry, name, catalog.plugins[name], warnings))
            else:
                warnings.append(_lacking(entry, name, catalog))
        shares_by_hierarchy = any(plugin.name == "drf" and plugin.arguments.get(HIERARCHY) for plugin in plugins)
        if shares_by_hierarchy and any(plugin.name == "proportion" for plugin in plugins):
            raise tier.error(f"drf with {HIERARCHY} and proportion divide the cluster differently: keep one of them")
        if plugins:
            tiers.append(tuple(plugins))
    return tuple(tiers)


def read_arguments(given: Item, types: Mapping[str, type], warnings: list[str]) -> dict[str, Any]:
    def ignore(name: str, item: Item) -> None:
        if (name in _FILTER_SWITCHES or fnmatchcase(name, "deviceshare.Ascend*Enable")) and item.boolean():
            raise item.error("pgsched lacks this filter, and ignoring it could place a pod wrongly")
        warnings.append(item.say(f"{unknown('argument', name, types)}, ignored"))

    return typed_arguments(given, types, ignore)


def _plugin(entry: Item, name: str, types: Mapping[str, type], warnings: list[str]) -> PluginConfig:
    warnings += entry.unknown_keys({"name", "arguments", HIERARCHY, *HOOKS_BY_FLAG})
    arguments = {key: value for key, value in _AS_IN_VOLCANO.items() if key in types}
    arguments |= read_arguments(entry["arguments"], types, warnings)
    if entry[HIERARCHY].boolean() and HIERARCHY in types:
        arguments[HIERARCHY] = True
    off = {hook for flag, hooks in HOOKS_BY_FLAG.items() if not entry[flag].boolean(True) for hook in hooks}
    return PluginConfig(name, arguments, tuple(sorted(off)))


def _lacking(entry: Item, name: str, catalog: Catalog) -> str:
    """The warning for a plugin that can be done without. Any other is an error."""
    place = entry["name"]
    if not name:
        raise place.error("a plugin needs a name")
    if name in _NEEDED:
        raise place.error(f"pgsched lacks the plugin {name!r}, and without it {_NEEDED[name]}")
    if name not in _DISPENSABLE:
        raise place.error(unknown("plugin", name, {*catalog.plugins, *_NEEDED, *_DISPENSABLE}))
    return place.say(f"pgsched lacks the plugin {name!r}, so {_DISPENSABLE[name]}")
