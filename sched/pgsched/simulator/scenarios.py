"""Variants of a workload: under another configuration, or on other nodes."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from pgsched.integrations.config import UNCONFIGURED, configure
from pgsched.integrations.config_files import read_file
from pgsched.integrations.installation import SETTINGS, VOLCANO, YUNIKORN, Installation
from pgsched.integrations.plugins import catalog, registry
from pgsched.integrations.settings import config as settings
from pgsched.integrations.volcano import config as volcano
from pgsched.integrations.yaml_text import ConfigError, unknown
from pgsched.integrations.yunikorn import config as yunikorn
from pgsched.model.config import Config, PluginConfig
from pgsched.model.constraints import HOSTNAME
from pgsched.model.devices import DeviceClass
from pgsched.model.groups import QueueObject
from pgsched.model.levels import HyperNode
from pgsched.model.nodes import Node
from pgsched.model.objects import ConfigMap, Namespace
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.resources import PODS, is_extended
from pgsched.model.tiers import Tiers
from pgsched.simulator import BadInput, cells, slices
from pgsched.simulator.node_list import equal_nodes
from pgsched.simulator.workload import MOST_NODES, NodeEvent, Workload, without_claims

_MAP_OF = {VOLCANO: volcano.CONFIG_MAP, YUNIKORN: yunikorn.CONFIG_MAPS[-1], SETTINGS: settings.CONFIG_MAP}


def with_defaults(workload: Workload) -> Workload:
    """pgsched's own policy. Queues and their limits stay."""
    sources = {name: source for name, source in workload.config.sources.items() if name == YUNIKORN}
    plain = _configured(dataclasses.replace(workload, config=replace(UNCONFIGURED, sources=sources)), [])
    kept = {name: getattr(workload.config, name) for name in ("queue_settings", "topology", "time_zone")}
    return plain.reconfigured(lambda config: replace(config, **kept))


def with_file(workload: Workload, text: str) -> Workload:
    """The file's ConfigMaps and Queue objects replace their namesakes. The rest of the configuration stays."""
    try:
        maps, queues = read_file(text, Installation.namespace)
    except ConfigError as error:
        raise BadInput(str(error)) from None
    kept = [each for each in workload.setting if not (isinstance(each, QueueObject) and each.key in queues)]
    workload = dataclasses.replace(workload, setting=[*kept, *queues.values()])
    return _configured(workload, maps) if maps else workload


def without(workload: Workload, name: str) -> Workload:
    """Without one action or plugin."""
    config = workload.config
    listed = {
        each.name
        for tier in config.tiers
        for each in tier
        if not getattr(registry().plugins.get(each.name), "ALWAYS", 0)
    }
    if name not in {*config.actions, *listed}:
        raise BadInput(unknown("action or plugin", name, {*config.actions, *listed}))

    def stripped(config: Config) -> Config:
        # Without its memory, the order of queues is still a fair one.
        stand_in = [PluginConfig("fairshare")] if name == "usage-memory" else []
        tiers = [[new for old in tier for new in (stand_in if old.name == name else [old])] for tier in config.tiers]
        actions = tuple(action for action in config.actions if action != name)
        return replace(config, actions=actions, tiers=tuple(map(tuple, tiers)))

    return workload.reconfigured(stripped)


def on_cluster(workload: Workload, dump: Workload) -> Workload:
    """A dump's nodes, queues and configuration, without its own pods but with the other schedulers'.

    A table has no claims, so devices become amounts.
    """
    pods = (each for each in dump.setting if isinstance(each, Pod) and not each.member)
    others = [replace(without_claims(pod, dump.requests(pod)), app="") for pod in pods]
    queues = [each for each in dump.setting if isinstance(each, QueueObject | Namespace | DeviceClass)]
    setting = [*workload.setting, *others, *queues]
    return dataclasses.replace(
        workload,
        nodes=list(map(dump.with_devices, dump.nodes)),
        setting=setting,
        config=_admitting(workload, dump.config),
        notes=[*workload.notes, *dump.notes],
    )


def with_nodes(workload: Workload, size: int) -> Workload:
    """Nodes are taken away or copied evenly, so the mix of kinds stays.

    A copy changes when its original does. Pods on a node that goes start again.
    """
    nodes = sorted(workload.nodes, key=lambda node: (sorted(workload.with_devices(node).allocatable.items()), node.key))
    chosen: dict[str, Node] = {}
    originals: dict[str, str] = {}
    for number in range(size):
        node = nodes[(2 * number + 1) * len(nodes) // (2 * size)]
        name = f"{node.key}-copy-{number}" if node.key in chosen else node.key
        if name != node.key:
            originals[name] = node.key
        chosen[name] = _renamed(node, name)
    gone = {node.key for node in nodes} - chosen.keys()
    submissions = [
        each._replace(pod=replace(each.pod, node="", phase="Pending", started_at=None, extended_claim=""))
        if each.pod.node in gone
        else each
        for each in workload.submissions
    ]
    names = defaultdict(list)
    for name, original in originals.items():
        names[original].append(name)
    events = [
        NodeEvent(event.at, name, event.node and _renamed(event.node, name))
        for event in workload.node_events
        if event.name not in gone
        for name in (event.name, *names[event.name])
    ]
    left = [each for each in slices.vacated(workload, gone) if not (isinstance(each, Pod) and each.node in gone)]
    kept = _with_copies_in_hyper_nodes(left, {name: chosen[original] for name, original in originals.items()})
    return dataclasses.replace(
        workload,
        nodes=list(chosen.values()),
        node_events=events,
        setting=[*kept, *slices.copies(workload.setting, originals)],
        submissions=submissions,
    )


def _with_copies_in_hyper_nodes(setting: list[Record], originals: dict[str, Node]) -> list[Record]:
    hyper_nodes = {each.key: each for each in setting if isinstance(each, HyperNode)}
    tiers = Tiers(hyper_nodes, {each.key for each in originals.values()})
    grown = {each.key: each for each in tiers.with_copies(originals)}
    return [grown.get(each.key, each) if isinstance(each, HyperNode) else each for each in setting]


def _renamed(node: Node, name: str) -> Node:
    return node if name == node.key else replace(node, key=name, labels=node.labels | {HOSTNAME: name})


def nodes_of(description: str, first: int) -> list[Node]:
    """From such as `count=10,cpu=64,memory=512Gi,gpu=8`."""
    allocatable, size, model = {}, 1, ""
    for part in filter(None, map(str.strip, description.lower().split(","))):
        name, _, text = map(str.strip, part.partition("="))
        try:
            if name == "count":
                size = cells.whole(text, 1, MOST_NODES)
            elif name == "gpu_model":
                model = text
            elif name in cells.RESOURCES or name == PODS or is_extended(name):
                resource = cells.RESOURCES.get(name, name)
                allocatable[resource] = cells.quantity(resource, cells.Cell(text).number)
            else:
                raise ValueError("write such as count=10,cpu=64,memory=512Gi,gpu=8")
        except ValueError as error:
            raise BadInput(f"{name[:40]}: {error}") from None
    return equal_nodes(first, size, allocatable, model)


def _configured(workload: Workload, maps: list[ConfigMap]) -> Workload:
    installation = Installation(namespace_given=True)
    kept = [
        ConfigMap("", installation.namespace, _MAP_OF[dialect], data=source.valid)
        for dialect, source in workload.config.sources.items()
        if source.valid is not None and all(each.name != _MAP_OF[dialect] for each in maps)
    ]
    config, _ = configure(None, [*kept, *maps], installation, catalog())
    if errors := [source.error.partition(": ")[2] for source in config.sources.values() if source.error]:
        raise BadInput("; ".join(errors))
    return dataclasses.replace(workload, config=_admitting(workload, config), later_configs=[])


def _admitting(workload: Workload, config: Config) -> Config:
    """A table names queues and no namespaces, so each of its queues may use its namesake in pgsched.yaml."""
    added: defaultdict[str, set[str]] = defaultdict(set)
    for namespace, asked in workload.queue_by_namespace.items():
        paths = [each.path for each in config.queue_settings if each.path.endswith(f".{asked.lower()}")]
        if paths:
            added[min(paths, key=len)].add(namespace)
    queues = (replace(each, namespaces=(*each.namespaces, *sorted(added[each.path]))) for each in config.queue_settings)
    return replace(config, queue_settings=tuple(queues))
