"""Regular expressions in Go's syntax. RE2 never backtracks, so a search takes time in proportion to the text."""

from collections.abc import Sequence
from typing import Any

_MOST_BYTES = 32 * 2**20
_MOST_STEPS = 2000
"""Of one compiled expression. A node's name has at most 253 characters."""


class PatternError(ValueError):
    pass


def _re2() -> tuple[Any, Any]:
    """The library and its options. Few clusters need it loaded."""
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem = False, _MOST_BYTES
    return re2, options


def check(pattern: str) -> None:
    re2, options = _re2()
    options.max_mem = 2**18
    try:
        steps = re2.compile(pattern, options).programsize
    except re2.error as error:
        raise PatternError(error.args[0].decode(errors="replace")[:100]) from None
    if steps > _MOST_STEPS:
        raise PatternError(f"it compiles to {steps:,} steps, and the limit is {_MOST_STEPS:,}")


class Patterns:
    """Named expressions, all of which are sought in one pass over a text."""

    def __init__(self, named: Sequence[tuple[str, str]]) -> None:
        self._names = [name for name, _ in named]
        if named:
            re2, options = _re2()
            self._set = re2.Set.SearchSet(options)
            try:
                for _, pattern in named:
                    self._set.Add(pattern)
                self._set.Compile()
            except re2.error:
                raise PatternError(f"they do not compile within {_MOST_BYTES // 2**20} MiB") from None

    def found_in(self, text: str) -> list[str]:
        return [self._names[index] for index in self._set.Match(text) or ()] if self._names else []
