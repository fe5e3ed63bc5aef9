"""Reads and watches single ConfigMaps, so that pgsched needs no right to read the others."""

from collections.abc import Callable, Iterable

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.model.api import Decoded, Watched
from pgsched.model.objects import ConfigMap


class Body(wire.Object):
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}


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
