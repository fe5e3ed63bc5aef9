"""Reads the arguments of a plugin or an action, as the types that it declares."""

from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from pgsched.integrations.kubernetes.quantity import duration_s
from pgsched.integrations.yaml_text import Item

_DURATIONS = ("sla-waiting-time",)


def typed_arguments(given: Item, types: Mapping[str, type], on_unknown: Callable[[str, Item], None]) -> dict[str, Any]:
    arguments = {}
    for name, item in _flattened(given, types):
        kind = types.get(name) or next((kind for pattern, kind in types.items() if fnmatchcase(name, pattern)), None)
        if kind is None:
            on_unknown(name, item)
        elif item:
            arguments[name] = _seconds(item) if name in _DURATIONS else _typed(item, kind)
    return arguments


def _flattened(given: Item, types: Mapping[str, type], prefix: str = "") -> Iterator[tuple[str, Item]]:
    """Nested arguments go by their paths, so `sra: {weight: 2}` is `sra.weight`."""
    for key, item in given.mapping().items():
        if item.is_mapping and (prefix or any(name.startswith(f"{key}.") for name in types)):
            yield from _flattened(item, types, f"{prefix}{key}.")
        else:
            yield prefix + key, item


def _seconds(item: Item) -> float:
    try:
        return duration_s(item.text())
    except ValueError as error:
        raise item.error(str(error)) from None


def _typed(item: Item, kind: type) -> Any:
    if kind is list:
        return [part.plain() for part in item.sequence()]
    if kind is bool or kind is str:
        return item.boolean() if kind is bool else item.text()
    return item.integer() if kind is int else item.number()
