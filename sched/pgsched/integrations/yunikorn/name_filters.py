"""The users or groups of a placement rule's filter: a list of names, or one regular expression in Go's syntax."""

import re

from pgsched.integrations.yaml_text import Item, quote
from pgsched.integrations.yunikorn.values import texts
from pgsched.model import patterns
from pgsched.model.caching import bounded_cache

_PATTERN_SIGNS = frozenset("^$*+?()[{}|")
# No expression of a user's looks like this, since Go has no \Z.
_LIST = re.compile(r"\\A\(\?:(.*)\)\\Z", re.DOTALL)
_LISTED_NAME = re.compile(r"((?:\\.|[^\\|])*+)\|", re.DOTALL)


def read_filter(item: Item, name: re.Pattern[str]) -> str:
    """As one regular expression. A lone entry may already be one."""
    entries = texts(item)
    if len(entries) == 1 and not _PATTERN_SIGNS.isdisjoint(entries[0]):
        try:
            patterns.check(entries[0])
        except patterns.PatternError as error:
            raise item.error(f"{quote(entries[0])} is not a regular expression: {error}") from None
        return entries[0]
    if len(entries) == 1 and not name.fullmatch(entries[0]):
        raise item.error(f"{quote(entries[0])} is neither a name nor a regular expression")
    return rf"\A(?:{'|'.join(map(re.escape, entries))})\Z" if entries else ""


@bounded_cache
def listed_names(pattern: str) -> tuple[str, ...]:
    """Those that it was made from. There are none if it was written as an expression."""
    if not (listed := _LIST.fullmatch(pattern)):
        return ()
    return tuple(re.sub(r"(?s)\\(.)", r"\1", name) for name in _LISTED_NAME.findall(f"{listed[1]}|"))


def selects(pattern: str, name: str) -> bool:
    """A tenant may have written the name, so the search must not backtrack."""
    names = listed_names(pattern)
    return name in names if names else patterns.is_found(pattern, name)
