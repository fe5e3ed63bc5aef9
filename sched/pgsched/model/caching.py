"""Remembers what was worked out from tenants' text, which can be of any size."""

from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KEPT_BYTES = 2**20
_BYTES_PER_ENTRY = 64


def bounded_cache(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `lru_cache`, but bounded by the size of the arguments instead of their number. When full it starts again."""
    kept = 0

    @cache
    def cached(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        nonlocal kept
        result = function(*arguments, **named)
        size = len(repr((arguments, named))) + _BYTES_PER_ENTRY
        kept += size
        if kept > _KEPT_BYTES:
            cached.cache_clear()
            kept = size
        return result

    return cast(Callable[Arguments, Result], cached)


@bounded_cache
def shared(text: str) -> str:
    """One copy of a text that recurs. Python 3.12 never frees what `sys.intern` is given."""
    return text
