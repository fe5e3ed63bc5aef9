"""YuniKorn's ConfigMaps, and its annotations on namespaces and priority classes."""

import base64
import gzip
import io
import re
import zlib

from msgspec.structs import replace

from pgsched.integrations.kubernetes import config_maps, quantity, wire
from pgsched.integrations.yaml_text import MAX_BYTES
from pgsched.integrations.yunikorn import names
from pgsched.integrations.yunikorn.config import keeps
from pgsched.integrations.yunikorn.values import resource_name
from pgsched.model.api import Decoded
from pgsched.model.objects import ConfigMap, Namespace, PriorityClass
from pgsched.model.resources import CPU, MEMORY, Resources


def decode_config_map(raw: bytes) -> Decoded:
    found = wire.decode(raw, config_maps.Body)
    meta, unreadable = found.metadata, ""
    data = {key: text for key, text in found.data.items() if keeps(key)}
    room = MAX_BYTES
    for packed_key, packed in found.binary_data.items():
        if packed_key.endswith(".gz") and keeps(key := packed_key.removesuffix(".gz")):
            try:
                data[key] = _unpacked(packed, room)
            except (ValueError, OSError, EOFError, zlib.error) as error:
                unreadable = f"{packed_key} cannot be read: {error}"
                break
            room -= len(data[key])
    return meta.key, ConfigMap(meta.key, meta.namespace, meta.name, meta.uid, data, unreadable)


def _unpacked(packed: str, room: int) -> str:
    content = gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(packed))).read(room + 1)
    if len(content) > room:
        raise ValueError("unpacked, the configuration is larger than 1 MiB")
    if b"\0" in content:
        raise ValueError("it is not UTF-8 text")
    return content.decode("utf-8-sig")


def namespace(meta: wire.ObjectMeta, record: Namespace) -> Namespace:
    """As in YuniKorn, a value that cannot be read is ignored."""
    given = meta.annotations
    old = {name: given[key] for name in (CPU, MEMORY) if (key := names.OLD_MAXIMUM + name) in given}
    apps, parent = given.get(names.MAX_APPS, "").strip(), given.get(names.PARENT_QUEUE, "").strip()
    return replace(
        record,
        maximum=_amounts(given.get(names.QUOTA) or wire.encode(old)),
        guaranteed=_amounts(given.get(names.GUARANTEED, "{}")),
        max_apps=int(apps) if re.fullmatch("[0-9]{1,18}", apps) else 0,
        tags={names.PARENT_TAG: parent} if parent else {},
    )


def _amounts(text: str | bytes) -> Resources:
    try:
        given = wire.decode(text, wire.Quantities)
        if any(quantity.nanos(amount) < 0 for amount in given.values()):
            return {}
        amounts = quantity.resources({resource_name(name): amount for name, amount in given.items()}, keep_zeros=True)
    except ValueError:
        return {}
    return amounts if any(amounts.values()) else {}


def priority_class(meta: wire.ObjectMeta, record: PriorityClass) -> PriorityClass:
    return replace(record, last_choice=quantity.truth(meta.annotations.get(names.ALLOW_PREEMPTION, "")) is False)
