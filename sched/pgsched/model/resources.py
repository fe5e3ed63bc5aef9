"""Amounts of resources: millicores for CPU, whole units for the rest. Python's integers never wrap."""

from collections.abc import Iterable, Mapping

Resources = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
INT64_MAX = 2**63 - 1
SIZES = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
SIZES |= {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}


def add(total: Resources, amounts: Mapping[str, int], times: int = 1) -> None:
    """Add to `total` in place. It keeps no zeros, so equal totals compare equal."""
    for name, amount in amounts.items():
        if value := total.get(name, 0) + amount * times:
            total[name] = value
        else:
            total.pop(name, None)


class RunningTotal:
    """A total that is added to more often than it is read. A run of the same amounts is only counted until then."""

    __slots__ = ("_last", "_times", "_total")

    def __init__(self) -> None:
        self._total: Resources = {}
        self._last: Mapping[str, int] = {}
        self._times = 0

    def add(self, amounts: Mapping[str, int], times: int) -> None:
        """`amounts` must never change."""
        if amounts is not self._last:
            self.read()
            self._last = amounts
        self._times += times

    def read(self) -> Resources:
        """Do not keep it beyond the next `add`."""
        if self._times:
            add(self._total, self._last, self._times)
            self._times = 0
        return self._total


def total_of(parts: Iterable[Mapping[str, int]]) -> Resources:
    total: Resources = {}
    for part in parts:
        add(total, part)
    return total


def less(amounts: Mapping[str, int], taken: Mapping[str, int]) -> Resources:
    """What remains of `amounts`, never below zero."""
    return {name: left for name, amount in amounts.items() if (left := amount - taken.get(name, 0)) > 0}


def dominant_share(used: Mapping[str, int], whole: Mapping[str, int]) -> float:
    """The largest fraction of any resource that `whole` has. Pod slots are no one's dominant resource."""
    share = 0.0
    for name, amount in used.items():
        if name != PODS and (available := whole.get(name)) and amount > share * available:
            share = amount / available
    return share


def written(resource: str, value: int) -> str:
    """The shortest exact quantity: 500m, 2, 4Gi."""
    if resource == CPU:
        return f"{value}m" if value % 1000 else str(value // 1000)
    forms = [str(value)]
    if value and is_bytes(resource):
        forms += [f"{value // size}{suffix}" for suffix, size in SIZES.items() if value % size == 0]
    return min(forms, key=len)


def is_bytes(name: str) -> bool:
    """vGPU's memory is in MiB."""
    named_so = name.endswith((MEMORY, "storage")) or name.startswith(("hugepages-", f"{MEMORY}."))
    return named_so and not name.endswith("vgpu-memory")


def is_extended(name: str) -> bool:
    """Whether this is a device or the like, rather than something that every node has."""
    return "/" in name
