"""Reads and watches single ConfigMaps, so that pgsched needs no right to read the others."""

from collections.abc import Callable, Iterable

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.model.api import Decoded, Watched
from pgsched.model.objects import ConfigMap


class Body(wire.Object):
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}


def decode_key(key: str, raw: bytes) -> Decoded:
    """Only this key is kept, since the others may hold secrets."""
    found = wire.decode(raw, Body)
    meta, data = found.metadata, {key: found.data[key]} if key in found.data else {}
    # That is where `kubectl create configmap --from-file` puts a file in another encoding.
    unreadable = f"{key} is not UTF-8 text: save it as UTF-8" if key in found.binary_data else ""
    return meta.key, ConfigMap(meta.key, meta.namespace, meta.name, meta.uid, data, unreadable)


def watched(namespaces: Iterable[str], names: tuple[str, ...], decode: Callable[[bytes], Decoded]) -> list[Watched]:
    return [
        Watched(
            f"configmaps/{space}/{name}",
            path("configmaps", space),
            ConfigMap,
            decode,
            owns=f"{space}/{name}".__eq__,
            field_selector=f"metadata.name={name}",
        )
        for space in namespaces
        for name in names
    ]
