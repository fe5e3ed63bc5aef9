"""Regular expressions in Go's syntax, at a bounded cost.

RE2 never backtracks, so a search costs at most the expression's steps times the text's length.
"""

from collections.abc import Collection, Sequence
from typing import Any

_MOST_STEPS, _MOST_BYTES = 1000, 2**16
"""Of one compiled expression."""
_MOST_WORK = 50_000_000
"""Steps times characters, in all searches."""


class PatternError(ValueError):
    pass


def _re2() -> tuple[Any, Any]:
    """The library and its options. Few clusters need it loaded."""
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem, options.never_capture = False, _MOST_BYTES, True
    return re2, options


def check(pattern: str) -> None:
    re2, options = _re2()
    try:
        steps = re2.compile(pattern, options).programsize
    except re2.error as error:
        raise PatternError(error.args[0].decode(errors="replace")[:100]) from None
    if steps > _MOST_STEPS:
        raise PatternError(f"it compiles to {steps:,} steps, and the limit is {_MOST_STEPS:,}")


def is_found(pattern: str, text: str) -> bool:
    """For one expression that has passed `check`."""
    re2, options = _re2()
    return re2.search(pattern, text, options) is not None


class Patterns:
    """Expressions that have passed `check`. Each is tried only on the texts that have its literal parts."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = patterns
        re2, options = _re2()
        self._filter = re2.Filter()
        try:
            self._steps = [self._filter.re(self._filter.Add(each, options)).programsize for each in patterns]
            self._filter.Compile()
        except re2.error:
            raise PatternError("they do not compile together") from None
        self._found: dict[str, list[int]] = {}

    def search(self, texts: Collection[str]) -> dict[str, list[int]]:
        """For each text, the places of the expressions that are found in it. Raises before any costly work."""
        work = 0
        for text in texts:
            work += len(text) * sum(self._steps[each] for each in self._filter.Match(text, potential=True) or ())
            if work > _MOST_WORK:
                raise PatternError("they would take too long to match: give each more of its nodes' names literally")
        known = self._found
        self._found = {text: known[text] if text in known else self._filter.Match(text) or [] for text in texts}
        return self._found
