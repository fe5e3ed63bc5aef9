"""What the readers of DRA's objects share. A field that is added to those may change what the others mean."""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec.structs import astuple

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import Quantity, nanos
from pgsched.model.caching import shared
from pgsched.model.device_requests import Quantities
from pgsched.model.resources import INT64_MAX

T = TypeVar("T")

API = "/apis/resource.k8s.io/v1"
_LONGEST_PATH = 200


class _Cel(wire.Wire):
    expression: str = ""


class Selector(wire.Wire):
    cel: _Cel | None = None


def expressions(selectors: tuple[Selector, ...]) -> tuple[str, ...]:
    return tuple(shared(each.cel.expression) for each in selectors if each.cel)


def decode_noting_unknown(raw: bytes, kind: type[T]) -> tuple[T, str]:
    """Also returns the path to the first field that `kind` lacks, if there is one."""
    read = wire.decode(raw, kind)
    return read, _unknown(wire.decode(raw, object), read)[:_LONGEST_PATH]


def _unknown(written: Any, read: object) -> str:
    if isinstance(read, tuple):
        return next(filter(None, map(_unknown, written or (), read)), "")
    if isinstance(read, wire.Wire):
        read = dict(zip(read.__struct_encode_fields__, astuple(read), strict=True))
    if isinstance(read, dict):
        for name, value in written.items():
            if name not in read:
                return str(name)
            if below := _unknown(value, read[name]):
                return f"{name}.{below}"
    return ""


def thousandths(quantity: Quantity) -> int:
    """Rounded up, and into the range from 0 to the largest int64."""
    return max(0, min(-(-nanos(quantity) // 10**6), INT64_MAX))


def quantities(written: Mapping[str, Quantity]) -> Quantities:
    return tuple((shared(name), thousandths(quantity)) for name, quantity in sorted(written.items()))


def written(amount: int) -> str:
    """The inverse of `thousandths`. The API server shortens it, within the same system of units."""
    mebi, rest = divmod(amount, 1000 * 2**20)
    return f"{mebi}Mi" if mebi and not rest else f"{amount}m"
