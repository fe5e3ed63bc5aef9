"""Times, amounts and lists, as people read them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from pgsched.explain.zones import local
from pgsched.model.resources import CPU, MEMORY, PODS, is_bytes, is_extended, written
from pgsched.model.taints import Taint
from pgsched.model.viewers import OTHER_TENANTS

_UNITS_S = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def printable(text: object) -> str:
    """Tenants write some of what is shown, and must not be able to steer a terminal, or to reorder a line of a page."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def moment(at: datetime | float) -> str:
    if not isinstance(at, datetime):
        at = datetime.fromtimestamp(at, UTC)
    return f"{local(at):%Y-%m-%d %H:%M:%S %Z}"


def span(seconds: float) -> str:
    """Its two largest units: 45s, 3m12s, 2d4h."""
    if 0 < seconds < 0.9995:
        return f"{max(1, round(seconds * 1000))}ms"
    left, parts = max(0, round(seconds)), list[str]()
    for unit, size in _UNITS_S:
        whole, left = divmod(left, size)
        if whole or parts:
            parts.append(f"{whole}{unit}" if whole else "")
    return "".join(parts[:2]) or "0s"


def between(start: datetime, end: datetime) -> str:
    return span((end - start).total_seconds())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(parts: Iterable[str], total: int = 0) -> str:
    """`a, b and c`, or `a, b and 4 more` if there are that many in all."""
    items = list(parts)
    if total > len(items):
        items.append(f"{total - len(items):,} more")
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def of_others(number: int, noun: str = "pod") -> str:
    return f"{count(number, noun)} of {'another tenant' if number == 1 else OTHER_TENANTS}"


def listed_if_seen(names: Sequence[str], most: int, noun: str = "pod") -> str:
    """The first few. An empty name is another tenant's, and those are only counted."""
    seen = [name for name in names if name]
    if len(seen) == len(names):
        return listed(seen[:most], len(seen))
    more = [f"{len(seen) - most:,} more"] * (len(seen) > most)
    return listed((*seen[:most], *more, of_others(len(names) - len(seen), noun)))


def taint(its: Taint) -> str:
    """As kubectl writes one."""
    return f"{its.key}{f'={its.value}' * bool(its.value)}:{its.effect}"


def rough(resource: str, amount: float) -> str:
    """To about three digits: 2.5 cores, 13.4Gi."""
    suffix = ""
    if resource == CPU:
        amount /= 1000
    elif is_bytes(resource):
        for larger in ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"):
            if amount >= 1024:
                amount, suffix = amount / 1024, larger
    return f"{amount:.3g}{suffix}" if amount < 100 else f"{amount:,.0f}{suffix}"


def in_order(resources: Iterable[str]) -> list[str]:
    """cpu, memory, devices, then the rest."""
    return sorted(set(resources), key=lambda name: (name != CPU, name != MEMORY, not is_extended(name), name))


def amounts(resources: Mapping[str, int]) -> str:
    """Exactly, and without the pod's own slot."""
    return listed(f"{written(name, resources[name])} {name}" for name in in_order(resources) if name != PODS)


def rough_amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{rough(name, resources[name])} {name}" for name in in_order(resources) if name != PODS)
