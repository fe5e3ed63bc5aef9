"""Finds a scheduler's configuration in a file: bare, or as manifests of ConfigMaps and Volcano's Queues."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.volcano import config as volcano
from pgsched.integrations.volcano import objects as volcano_objects
from pgsched.integrations.volcano.queues import decode_queue
from pgsched.integrations.yaml_text import ConfigError, Item, quote, read_all, unknown
from pgsched.integrations.yunikorn import config as yunikorn
from pgsched.integrations.yunikorn import objects as yunikorn_objects
from pgsched.model.groups import QueueObject
from pgsched.model.objects import ConfigMap

_BLOCK_START = re.compile(r": *\|[-+0-9]* *(#.*)?$")
_MAP_BY_KEY = {volcano.KEY: volcano.CONFIG_MAP, "queues.yaml": yunikorn.CONFIG_MAPS[-1]}
_NAMES = (volcano.CONFIG_MAP, *yunikorn.CONFIG_MAPS)
_VOLCANOS = "scheduling.volcano.sh/"
_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_QUEUE_KEYS = (
    "weight", "priority", "parent", "reclaimable", "capability", "deserved", "guarantee", "affinity",
    "dequeueStrategy", "extendClusters", "type",
)  # fmt: skip


class ConfigFile(NamedTuple):
    maps: list[ConfigMap]
    queues: dict[str, QueueObject]


def read_file(text: str, namespace: str) -> ConfigFile:
    """The objects that the file stands for, as if the maps were in this namespace. Raises ConfigError."""
    documents = [document for document in read_all(text) if document.is_mapping]
    keys = {key for document in documents for key in document.mapping()}
    if "kind" not in keys and keys & {"actions", "tiers", "partitions"}:
        key = volcano.KEY if keys & {"actions", "tiers"} else "queues.yaml"
        return ConfigFile([ConfigMap("", namespace, _MAP_BY_KEY[key], data={key: text})], {})
    found, lines = ConfigFile([], {}), text.splitlines()
    for document in documents:
        # YuniKorn's examples give a ConfigMap's `data` alone.
        for name in (name for key, name in _MAP_BY_KEY.items() if document[key]):
            found.maps.append(_config_map(namespace, name, document, {}, lines))
        for manifest in document["items"].sequence() if document["kind"].text().endswith("List") else [document]:
            kind = manifest["kind"].text()
            if kind == "ConfigMap" and (name := manifest["metadata"]["name"].text()) in _NAMES:
                found.maps.append(_config_map(namespace, name, manifest["data"], _texts(manifest["binaryData"]), lines))
            elif kind == "Queue" or (kind != "PodGroup" and manifest["apiVersion"].text().startswith(_VOLCANOS)):
                queue = _queue(manifest)
                found.queues[queue.key] = queue
    if not text.strip():
        raise ConfigError("it is empty")
    if not any(found):
        raise ConfigError(
            "found no `actions` (Volcano), no `partitions` (YuniKorn), no Queue "
            f"and no ConfigMap named one of {', '.join(_NAMES)}"
        )
    return found


def _texts(mapping: Item) -> dict[str, str]:
    return {key: item.text() for key, item in mapping.mapping().items()}


def _config_map(namespace: str, name: str, given: Item, binary: dict[str, str], lines: list[str]) -> ConfigMap:
    manifest = {"metadata": {"name": name, "namespace": namespace}, "data": _texts(given), "binaryData": binary}
    objects = volcano_objects if name == volcano.CONFIG_MAP else yunikorn_objects
    _, record = objects.decode_config_map(wire.encode(manifest))
    assert isinstance(record, ConfigMap)
    data = dict(record.data)
    for key, item in given.mapping().items():
        is_file = data.get(key) == item.text() and key.endswith((".conf", ".yaml"))
        if is_file and _BLOCK_START.search(lines[item.line - 1]):
            # Blank lines in front make messages give the line in the file, not in the key's own text.
            data[key] = "\n" * item.line + data[key]
    return replace(record, data=data)


def _queue(manifest: Item) -> QueueObject:
    spec, name = manifest["spec"], manifest["metadata"]["name"].text()
    # No API server has seen this manifest, and to pass over a misspelling would drop a limit.
    if (kind := manifest["kind"].text()) != "Queue":
        raise manifest.error(unknown("kind", kind, ["Queue"]))
    if not _OBJECT_NAME.fullmatch(name):
        raise manifest.error(f"a Queue's name has lower-case letters, digits, - and ., and {quote(name)} does not")
    if strays := spec.unknown_keys(_QUEUE_KEYS):
        raise ConfigError(strays[0])
    # Scalars are read as text, so those that Kubernetes types are converted here.
    typed = {
        "weight": spec["weight"].integer(1),
        "priority": spec["priority"].integer(),
        "reclaimable": spec["reclaimable"].boolean(True),
    }
    given = {key: item.plain() for key, item in spec.mapping().items() if item}
    metadata = {"name": name, "annotations": _texts(manifest["metadata"]["annotations"])}
    status = {"state": manifest["status"]["state"].text()}
    try:
        _, queue = decode_queue(wire.encode({"metadata": metadata, "spec": given | typed, "status": status}))
    except ValueError as error:
        raise manifest.error(str(error)) from None
    assert isinstance(queue, QueueObject)
    if queue.invalid:
        raise manifest.error(f"Queue {queue.key}: {queue.invalid}")
    return queue
