"""Finds a scheduler's configuration in a file, bare or inside ConfigMap manifests."""

import re

from msgspec.structs import replace

from pgsched.dialects.kubernetes import wire
from pgsched.dialects.volcano import config as volcano
from pgsched.dialects.volcano import objects as volcano_objects
from pgsched.dialects.yaml_text import ConfigError, Item, read_all
from pgsched.dialects.yunikorn import config as yunikorn
from pgsched.dialects.yunikorn import objects as yunikorn_objects
from pgsched.model.objects import ConfigMap

_BLOCK_START = re.compile(r": *\|[-+0-9]* *(#.*)?$")


def config_maps(text: str, namespace: str) -> list[ConfigMap]:
    """The maps that the file stands for, as if they were in this namespace. Raises ConfigError."""
    documents = read_all(text)
    keys = {key for document in documents if document.is_mapping for key in document.mapping()}
    if "kind" not in keys and keys & {"actions", "tiers"}:
        return [ConfigMap("", namespace, volcano.CONFIG_MAP, data={volcano.KEY: text})]
    if "kind" not in keys and "partitions" in keys:
        return [ConfigMap("", namespace, yunikorn.CONFIG_MAPS[-1], data={"queues.yaml": text})]
    manifests = [each for document in documents if document.is_mapping for each in _manifests(document)]
    if found := [each for manifest in manifests if (each := _config_map(manifest, text, namespace))]:
        return found
    names = ", ".join((volcano.CONFIG_MAP, *yunikorn.CONFIG_MAPS))
    raise ConfigError(f"found no `actions` (Volcano), no `partitions` (YuniKorn) and no ConfigMap named one of {names}")


def _manifests(document: Item) -> list[Item]:
    listed = document["items"].sequence() if document["kind"].text().endswith("List") else [document]
    return [each for each in listed if each["kind"].text() == "ConfigMap"]


def _config_map(manifest: Item, text: str, namespace: str) -> ConfigMap | None:
    name = manifest["metadata"]["name"].text()
    if name != volcano.CONFIG_MAP and name not in yunikorn.CONFIG_MAPS:
        return None
    body = {
        part: {key: item.text() for key, item in manifest[part].mapping().items()} for part in ("data", "binaryData")
    }
    objects = volcano_objects if name == volcano.CONFIG_MAP else yunikorn_objects
    _, record = objects.decode_config_map(wire.encode({"metadata": {"name": name, "namespace": namespace}, **body}))
    assert isinstance(record, ConfigMap)
    lines, data = text.splitlines(), dict(record.data)
    for key, item in manifest["data"].mapping().items():
        if (
            data.get(key) == item.text()
            and key.endswith((".conf", ".yaml"))
            and _BLOCK_START.search(lines[item.line - 1])
        ):
            # Blank lines in front make messages give the line in the file, not in the key's own text.
            data[key] = "\n" * item.line + data[key]
    return replace(record, data=data)
