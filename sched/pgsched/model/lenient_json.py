"""Reads JSON that the API server passes on as a tenant wrote it, in `managedFields` or a claim's parameters.

It may be nested deeper than Python can follow, up to 10,000 levels, or hold half of a surrogate pair.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

T = TypeVar("T")

_KEPT_LEVELS = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})")


def decode_leniently(decode: Callable[[bytes], T], text: bytes | msgspec.Raw) -> T:
    """As in Go, a lone surrogate reads as U+FFFD. Raises ValueError."""
    try:
        return decode(text)
    except RecursionError:
        return decode(_shallow(_paired(bytes(text))))
    except msgspec.DecodeError:
        if (paired := _paired(bytes(text))) == bytes(text):
            raise
        return decode_leniently(decode, paired)


def _paired(text: bytes) -> bytes:
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], text)


def _shallow(text: bytes) -> bytes:
    """With null for whatever lies far deeper than any field that pgsched reads."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[1]:
            depth += 1
            if depth == _KEPT_LEVELS:
                kept += [text[start : token.start()], b"null"]
                start = len(text)
        elif token[2]:
            if depth == _KEPT_LEVELS:
                start = token.end()
            depth -= 1
    return b"".join([*kept, text[start:]])
