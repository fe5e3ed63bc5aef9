"""The small languages inside pgsched.yaml: resources, quantities, durations, and amounts over time."""

from collections.abc import Callable
from difflib import get_close_matches
from fractions import Fraction

from pgsched.integrations.kubernetes.quantity import rounded
from pgsched.integrations.yaml_text import Item, quote, unknown
from pgsched.model import durations
from pgsched.model.quantities import NANO, nanos
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, is_bytes, is_extended

_NATIVE = (CPU, MEMORY, PODS, "ephemeral-storage")
_GPU = "nvidia.com/gpu"
_LONGEST_S = 10**15


def amounts(item: Item, read: Callable[[str, Item], int], warnings: list[str]) -> Resources:
    """A limit on a misspelt resource would limit nothing."""
    for name, entry in item.mapping().items():
        if name.startswith(("requests.", "limits.")):
            raise entry.error(f"name the resource alone, as {quote(name.partition('.')[2])}")
        if name.lower() in ("gpu", "gpus"):
            raise entry.error(f"name the resource as pods do, such as {_GPU}")
        if not (name in _NATIVE or name.startswith("hugepages-") or (is_extended(name) and name.isprintable())):
            raise entry.error(unknown("resource", name, (*_NATIVE, _GPU)))
        if name != _GPU and get_close_matches(name[:100].lower(), [_GPU], 1, 0.9):
            warnings.append(entry.say(f"did you mean {_GPU}?"))
    return {name: read(name, entry) for name, entry in item.mapping().items()}


def quantity(resource: str, item: Item) -> int:
    return _quantity(resource, item.text(), item)


def seconds(item: Item) -> float:
    if (total := _seconds(item.text(), item, "90s, 10m or 1h30m")) > durations.LONGEST_S:
        raise item.error(f"{quote(item.text())} is more than 100 years")
    return float(total)


def amount_seconds(resource: str, item: Item) -> int:
    """From `10000h`, which is one unit for that long, or from `64Gi * 720h`."""
    size, times, time = item.text().rpartition("*")
    if is_bytes(resource) and not times:
        raise item.error(f"write a size times a duration, such as 64Gi * 720h, and not {quote(time)}")
    return round(_quantity(resource, size if times else "1", item) * _seconds(time, item, "10000h or 8 * 30d"))


def _quantity(resource: str, text: str, item: Item) -> int:
    try:
        exact = nanos(text)
    except ValueError as error:
        raise item.error(str(error)) from None
    if exact < 0:
        raise item.error("it may not be negative")
    if is_bytes(resource) and exact and text.strip().endswith("m"):
        raise item.error(f"{quote(text.strip())} is in thousandths of a byte: write Mi")
    if exact % NANO and resource != CPU and not is_bytes(resource):
        raise item.error(f"{quote(text.strip())} is not a whole number")
    return rounded(resource, exact)


def _seconds(text: str, item: Item, examples: str) -> Fraction:
    """A number needs its unit, since some would mean hours by it and others seconds."""
    text = text.strip()
    total = Fraction() if text == "0" else durations.seconds(text)
    if total is None:
        raise item.error(f"{quote(text)} is not a duration with a unit, such as {examples}")
    if total > _LONGEST_S:
        raise item.error(f"{quote(text)} is too long")
    return total
