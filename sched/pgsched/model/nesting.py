"""Reads JSON that is nested deeper than Python can follow. The API server allows 10,000 levels in `managedFields`."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

T = TypeVar("T")

_KEPT_LEVELS = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)


def decode_any_depth(decode: Callable[[bytes], T], text: bytes | msgspec.Raw) -> T:
    try:
        return decode(text)
    except RecursionError:
        return decode(_shallow(bytes(text)))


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
