"""The CEL environment of selectors, with Kubernetes' quantities and semantic versions. Importing this loads CEL.

The library has no custom types, so both travel as tagged bytes. Their form is canonical, which keeps `==` right.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from pgsched.model.devices import Attribute, Capacity
from pgsched.model.quantities import NANO, nanos
from pgsched.model.resources import INT64_MAX

_QUANTITY, _VERSION = b"quantity ", b"semver "
_WHOLE = "(0|[1-9][0-9]{0,18})"
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"({_WHOLE}\.{_WHOLE}\.{_WHOLE}(?:-({_LABELS}))?)(?:\+{_LABELS})?")


def attribute_value(attribute: Attribute) -> int | bool | str | bytes:
    return _semver(str(attribute.value)) if attribute.kind == "version" else attribute.value


def capacity_value(capacity: Capacity) -> bytes:
    return _tagged(capacity.amount * (NANO // 1000))


def _tagged(amount_nanos: int) -> bytes:
    return _QUANTITY + b"%d" % amount_nanos


def _quantity(text: str) -> bytes:
    if text != text.strip():
        raise ValueError(f"{text[:40]!r} is not a quantity")
    return _tagged(nanos(text))


def _nanos(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * NANO
    if not value.startswith(_QUANTITY):
        raise ValueError("a quantity is expected")
    return int(value.removeprefix(_QUANTITY))


def _is_integer(value: bytes) -> bool:
    whole, fraction = divmod(_nanos(value), NANO)
    return not fraction and -INT64_MAX - 1 <= whole <= INT64_MAX


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _nanos(value) // NANO


def _semver(text: str, normalize: bool = False) -> bytes:
    found = _SEMVER.fullmatch(_normalized(text) if normalize else text)
    if not found or any(re.fullmatch("0[0-9]+", label) for label in (found[5] or "").split(".")):
        raise ValueError(f"{text[:40]!r} is not a semantic version")
    return _VERSION + found[1].encode()


def _normalized(text: str) -> str:
    """Without a leading v or leading zeros, and with three numbers."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])


def _precedence(value: bytes) -> tuple[Any, ...]:
    """The three numbers come first. A release follows its pre-releases, in which numbers precede words."""
    if not value.startswith(_VERSION):
        raise ValueError("a semantic version is expected")
    numbers, _, pre_release = value.removeprefix(_VERSION).decode().partition("-")
    labels = [(0, len(label), label) if label.isdigit() else (1, 0, label) for label in pre_release.split(".")]
    return *map(int, numbers.split(".")), not pre_release, labels


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _precedence if one.startswith(_VERSION) else _nanos
    left, right = key(one), key(other)
    return int(left > right) - int(left < right)


def _parses(parse: Callable[..., bytes], *arguments: Any) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


def _contains(whole: list[Any], part: list[Any]) -> bool:
    return all(item in whole for item in part)


def _declared(name: str, result: Any, function: Callable[..., Any], *signatures: list[Any]) -> list[tuple[str, Any]]:
    """Overloads by their function's name. A name that starts with a dot is a method."""
    short_name, is_member = name.removeprefix("."), name.startswith(".")
    return [
        (short_name, cel.Overload(f"{name}/{number}", result, parameters, is_member=is_member, impl=function))
        for number, parameters in enumerate(signatures)
    ]


def _environment() -> Any:
    types = cel.Type
    tagged, text, whole, truth, items = types.BYTES, types.STRING, types.INT, types.BOOL, types.LIST
    declarations = [
        _declared("quantity", tagged, _quantity, [text]),
        _declared("isQuantity", truth, lambda value: _parses(_quantity, value), [text]),
        *(_declared(name, whole, lambda value: _compare(value, _tagged(0)), [tagged]) for name in ("sign", ".sign")),
        _declared(".add", tagged, lambda a, b: _tagged(_nanos(a) + _nanos(b)), [tagged, tagged], [tagged, whole]),
        _declared(".sub", tagged, lambda a, b: _tagged(_nanos(a) - _nanos(b)), [tagged, tagged], [tagged, whole]),
        _declared(".isInteger", truth, _is_integer, [tagged]),
        _declared(".asInteger", whole, _as_integer, [tagged]),
        _declared(".asApproximateFloat", types.DOUBLE, lambda value: _nanos(value) / NANO, [tagged]),
        _declared("semver", tagged, _semver, [text], [text, truth]),
        _declared("isSemver", truth, lambda *arguments: _parses(_semver, *arguments), [text], [text, truth]),
        _declared(".major", whole, lambda value: _precedence(value)[0], [tagged]),
        _declared(".minor", whole, lambda value: _precedence(value)[1], [tagged]),
        _declared(".patch", whole, lambda value: _precedence(value)[2], [tagged]),
        _declared(".compareTo", whole, _compare, [tagged, tagged]),
        _declared(".isGreaterThan", truth, lambda a, b: _compare(a, b) > 0, [tagged, tagged]),
        _declared(".isLessThan", truth, lambda a, b: _compare(a, b) < 0, [tagged, tagged]),
        _declared("sets.contains", truth, _contains, [items, items]),
        _declared("sets.equivalent", truth, lambda a, b: _contains(a, b) and _contains(b, a), [items, items]),
        _declared("sets.intersects", truth, lambda a, b: any(item in a for item in b), [items, items]),
    ]
    overloads: dict[str, list[Any]] = {}
    for name, overload in chain(*declarations):
        overloads.setdefault(name, []).append(overload)
    return cel.NewEnv(
        variables={"device": types.DYN},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            ext_lists.ExtLists(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


ENVIRONMENT = _environment()
ERROR, BOOL = cel.Type.ERROR, cel.Type.BOOL
