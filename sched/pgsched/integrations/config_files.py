"""Finds a scheduler's configuration in a file: bare, in a chart's values, or as manifests of ConfigMaps and Queues."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.settings import config as settings
from pgsched.integrations.settings.integration import decode_config_map
from pgsched.integrations.volcano import config as volcano
from pgsched.integrations.volcano import objects as volcano_objects
from pgsched.integrations.volcano.queues import decode_queue
from pgsched.integrations.yaml_text import ConfigError, Item, quote, read_all, unknown
from pgsched.integrations.yunikorn import config as yunikorn
from pgsched.integrations.yunikorn import objects as yunikorn_objects
from pgsched.model.groups import QueueObject
from pgsched.model.objects import ConfigMap

_BLOCK_START = re.compile(r": *\|[-+0-9]* *(#.*)?$")
_MAP_BY_KEY = {
    volcano.KEY: volcano.CONFIG_MAP,
    "queues.yaml": yunikorn.CONFIG_MAPS[-1],
    settings.KEY: settings.CONFIG_MAP,
}
_DECODERS = {
    settings.CONFIG_MAP: decode_config_map,
    volcano.CONFIG_MAP: volcano_objects.decode_config_map,
    **dict.fromkeys(yunikorn.CONFIG_MAPS, yunikorn_objects.decode_config_map),
}
_TOP_KEYS = {volcano.KEY: ("actions", "tiers"), "queues.yaml": ("partitions",), settings.KEY: settings.KEYS}
_OWN_VALUE, _VOLCANOS_VALUE, _YUNIKORNS_VALUE = "config", "scheduler_config_override", "yunikornDefaults"
_VALUES_DEPTH = 4
_MOST_NAMED = 8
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
    everything = read_all(text)
    documents = [document for document in everything if document.is_mapping]
    keys = {key for document in documents for key in document.mapping()}
    bare = next((key for key, top in _TOP_KEYS.items() if keys.intersection(top)), "")
    if bare and "kind" not in keys:
        return ConfigFile([ConfigMap("", namespace, _MAP_BY_KEY[bare], data={bare: text})], {})
    found, lines = ConfigFile([], {}), text.splitlines()
    for document in documents:
        # YuniKorn's examples give a ConfigMap's `data` alone.
        for name in (name for key, name in _MAP_BY_KEY.items() if document[key]):
            found.maps.append(_config_map(namespace, name, document.mapping(), {}, lines))
        if not document["kind"]:
            found.maps.extend(_config_map(namespace, name, data, {}, lines) for name, data in _in_values(document))
        for manifest in _manifests(document):
            kind = manifest["kind"].text()
            if kind == "ConfigMap" and (name := manifest["metadata"]["name"].text()) in _DECODERS:
                data, binary = manifest["data"].mapping(), _texts(manifest["binaryData"])
                found.maps.append(_config_map(namespace, name, data, binary, lines))
            elif kind == "Queue" or (kind != "PodGroup" and manifest["apiVersion"].text().startswith(_VOLCANOS)):
                queue = _queue(manifest)
                found.queues[queue.key] = queue
    if not text.strip():
        raise ConfigError("it is empty")
    if not any(found):
        seen = list(dict.fromkeys(each for document in everything for each in _contents(document)))
        raise ConfigError(
            f"it holds no configuration, but {_some(seen) or 'only comments'}. Expected `queues` or `plugins` "
            f"(pgsched), `actions` (Volcano) or `partitions` (YuniKorn); a chart's values with `{_OWN_VALUE}`, "
            f"`custom.{_VOLCANOS_VALUE}` or `{_YUNIKORNS_VALUE}`; a Queue; or a ConfigMap named {', '.join(_DECODERS)}"
        )
    return found


def _manifests(document: Item) -> list[Item]:
    return document["items"].sequence() if document["kind"].text().endswith("List") else [document]


def _in_values(values: Item, name: str = "pgsched", depth: int = 0) -> Iterator[tuple[str, dict[str, Item]]]:
    """The ConfigMaps that the three charts would make, also as parts of another chart."""
    for key, item in values.mapping().items():
        if not (item.mapping() if item.is_mapping else item.is_list or item.text()):
            continue
        if key == _OWN_VALUE and name == "pgsched":
            yield settings.CONFIG_MAP, {settings.KEY: item}
        elif key == _VOLCANOS_VALUE:
            yield volcano.CONFIG_MAP, {volcano.KEY: item}
        elif key == _YUNIKORNS_VALUE:
            yield yunikorn.CONFIG_MAPS[0], item.mapping()
        elif item.is_mapping and depth < _VALUES_DEPTH:
            yield from _in_values(item, key, depth + 1)


def _contents(document: Item) -> Iterator[str]:
    """What a document without a configuration does hold."""
    if not document.is_mapping:
        yield "a list" if document.is_list else f"the text {quote(document.text())}"
    elif document["kind"]:
        for manifest in _manifests(document):
            kind, name = manifest["kind"].text(), manifest["metadata"]["name"].text()
            yield f"a {quote(kind)}" + (f" named {quote(name)}" if name else "")
    else:
        known = [_OWN_VALUE, _YUNIKORNS_VALUE, *(key for top in _TOP_KEYS.values() for key in top)]
        for key in document.mapping():
            yield f"an empty {quote(key)}" if key in known else unknown("key", key, known).replace("unknown", "the", 1)


def _some(texts: list[str]) -> str:
    more = len(texts) - _MOST_NAMED
    return ", ".join(texts[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _texts(mapping: Item) -> dict[str, str]:
    return {key: item.text() for key, item in mapping.mapping().items()}


def _config_map(
    namespace: str, name: str, given: dict[str, Item], binary: dict[str, str], lines: list[str]
) -> ConfigMap:
    data = {key: _in_place(key, item, lines) for key, item in given.items()}
    manifest = {"metadata": {"name": name, "namespace": namespace}, "data": data, "binaryData": binary}
    _, record = _DECODERS[name](wire.encode(manifest))
    assert isinstance(record, ConfigMap)
    return record


def _in_place(key: str, item: Item, lines: list[str]) -> str:
    """A key's text, laid out so that messages give the line in the file, and not in that text."""
    if item.is_mapping and item.path.rpartition(".")[2] == _OWN_VALUE:
        return _flow(item)
    is_block = key.endswith((".conf", ".yaml")) and _BLOCK_START.search(lines[item.line - 1])
    return "\n" * item.line + item.text() if is_block else item.text()


def _flow(top: Item) -> str:
    """As JSON, with each key on the line where it was."""
    parts, line = [], 1

    def write(item: Item, key: str | None = None) -> None:
        nonlocal line
        parts.append("\n" * (item.line - line) + ("" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "))
        line = max(line, item.line)
        if not (item.is_mapping or item.is_list):
            parts.append(json.dumps(item.plain(), ensure_ascii=False))
            return
        parts.append("[" if item.is_list else "{")
        for name, child in [(None, each) for each in item.sequence()] if item.is_list else item.mapping().items():
            write(child, name)
            parts.append(",")
        parts.append("]" if item.is_list else "}")

    write(top)
    return "".join(parts)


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
