"""A call as it travels, and the checks of its arguments."""

import re
from typing import Annotated, Any, TypeVar, cast

import msgspec

from pgsched.api import LONGEST_TEXT
from pgsched.api.call import Call, Refused
from pgsched.explain.zones import Zone

C = TypeVar("C", bound=Call[Any])

PATH = "/api/v1/calls/"
"""The call's name follows."""
REFUSED = 422
"""The status of what the call itself refuses, which a command would say with a database URL too."""
TOKEN = re.compile(r"[!-~]{1,16384}")
"""What a caller may show as one."""


class Envelope(msgspec.Struct, forbid_unknown_fields=True):
    arguments: Annotated[dict[str, Any], msgspec.Meta(max_length=100)] = {}
    zone: Zone | None = None
    """In which the caller writes and reads times."""


def arguments_of(call: Call[Any]) -> dict[str, Any]:
    """Raises Refused for those that a server would refuse."""
    arguments: dict[str, Any] = msgspec.to_builtins(call)
    checked(type(call), arguments)
    return arguments


def checked(kind: type[C], arguments: dict[str, Any]) -> C:
    """Raises Refused."""
    for name, value in arguments.items():
        if not _is_storable(value):
            raise Refused(f"{name[:40]}: a text is at most {LONGEST_TEXT} characters of UTF-8, without NUL")
    try:
        return cast(C, msgspec.convert(arguments, kind))
    except msgspec.ValidationError as error:
        raise Refused(f"bad arguments for {kind.__name__}: {error}") from None


def _is_storable(value: object, depth: int = 4) -> bool:
    if isinstance(value, str):
        return len(value) <= LONGEST_TEXT and not any(each == "\0" or "\ud800" <= each <= "\udfff" for each in value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return not isinstance(value, list | tuple) or (depth > 0 and all(_is_storable(each, depth - 1) for each in value))
