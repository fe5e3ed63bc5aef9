"""Reads configuration written in YAML, within limits, and remembers where each value was."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 128
MAX_REPEATED = 100_000
"""How many values aliases may add. A long text counts as several."""

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ConfigError(Exception):
    """Its text names the line and the key, where there are any."""


@dataclass(slots=True)
class _Node:
    value: dict[str, _Node] | list[_Node] | str | None
    line: int
    quoted: bool = False
    weight: int = 1
    height: int = 0


class Item:
    """A value and its place. Scalars stay text until asked for as a type, so `name: no` and `name: 007` are names.

    A key that is missing or null gives a false item, which reads as empty or as the default asked for.
    """

    __slots__ = ("_node", "path")

    def __init__(self, node: _Node, path: str = "") -> None:
        self._node = node
        self.path = path

    def __bool__(self) -> bool:
        return self._node.value is not None

    def __getitem__(self, key: str) -> Item:
        return Item(self._entries().get(key) or _Node(None, self.line), _join(self.path, key))

    @property
    def line(self) -> int:
        return self._node.line

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self._node.value, list)

    def say(self, problem: str) -> str:
        return _say(self.line, self.path, problem)

    def error(self, problem: str) -> ConfigError:
        return ConfigError(self.say(problem))

    def mapping(self) -> dict[str, Item]:
        return {key: Item(node, _join(self.path, key)) for key, node in self._entries().items()}

    def unknown_keys(self, known: Collection[str]) -> list[str]:
        """A message for each key that is not among these."""
        return [self[key].say(unknown("key", key, known)) for key in self._entries() if key not in known]

    def sequence(self) -> list[Item]:
        value = self._node.value
        if value is None:
            return []
        if not isinstance(value, list):
            raise self._expected("a list")
        return [Item(node, f"{self.path}[{i}]") for i, node in enumerate(value)]

    def text(self, default: str = "") -> str:
        value = self._node.value
        if value is None:
            return default
        if not isinstance(value, str):
            raise self._expected("text")
        return value

    def boolean(self, default: bool = False) -> bool:
        value = _TRUTHS.get(self._scalar("true or false").lower()) if self else default
        if value is None:
            raise self._expected("true or false")
        return value

    def number(self, default: float = 0) -> float:
        try:
            value = float(self._scalar("a number")) if self else default
        except ValueError:
            value = math.nan
        if not abs(value) < 2**63:
            raise self._expected("a number")
        return value

    def integer(self, default: int = 0) -> int:
        value = self.number(default)
        if value != int(value):
            raise self._expected("a whole number")
        return int(value)

    def plain(self) -> Any:
        """As dicts, lists, None and text."""
        if self.is_mapping:
            return {key: item.plain() for key, item in self.mapping().items()}
        return [item.plain() for item in self.sequence()] if self.is_list else self._node.value

    def _entries(self) -> dict[str, _Node]:
        value = self._node.value
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise self._expected("keys and values")
        return value

    def _scalar(self, wanted: str) -> str:
        if not isinstance(self._node.value, str):
            raise self._expected(wanted)
        return self._node.value.strip()

    def _expected(self, wanted: str) -> ConfigError:
        found = "keys and values" if self.is_mapping else "a list" if self.is_list else quote(self.text())
        return self.error(f"expected {wanted}, found {found}")


def quote(text: str) -> str:
    """Someone's text, made short and harmless enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def unknown(what: str, name: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(name[:100], sorted(known), 1, 0.75)
    return f"unknown {what} {quote(name)}" + (f" (did you mean {nearest[0]!r}?)" if nearest else "")


def read(text: str) -> Item:
    """The text's one document. A text without any gives a false item."""
    documents = read_all(text)
    if len(documents) > 1:
        raise documents[1].error("a second document begins here, and only one is allowed")
    return documents[0] if documents else Item(_Node(None, 1))


def read_all(text: str) -> list[Item]:
    """Every document that is not empty."""
    if len(text) > MAX_BYTES or len(data := text.encode(errors="replace")) > MAX_BYTES:
        raise ConfigError("it is larger than 1 MiB")
    try:
        return [Item(node) for node in _Composer(data).documents() if node.value is not None]
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        line = error.problem_mark.line + 1
        lines, hint = data.splitlines()[:line], ""
        if b"\t" in b"".join(lines[line - 1 :]):
            hint = "; indent with spaces, not tabs"
        elif odd := [number for number, each in enumerate(lines, 1) if "\xa0".encode() in each]:
            hint = f"; line {odd[-1]} has a no-break space"
        raise ConfigError(_say(line, "", f"not valid YAML: {error.problem}{began}{hint}")) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ConfigError(_say(line, "", f"not valid YAML: {error.reason}")) from None


class _Composer:
    """Builds nodes from the parser's events, so that it can stop at a limit before the rest is even parsed."""

    def __init__(self, data: bytes) -> None:
        self._events = yaml.parse(data, yaml.CSafeLoader)
        self._anchors: dict[str, _Node] = {}
        self._repeated = 0

    def documents(self) -> list[_Node]:
        return [self._node(event, "", 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: Any, path: str, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(event.anchor or "", line, path)
        elif isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise ConfigError(_say(line, path, "text may not contain NUL"))
            value = None if not event.style and event.value in _NULLS else event.value
            node = _Node(value, line, bool(event.style), 1 + len(event.value) // 64)
        elif depth >= MAX_DEPTH:
            node = _Node(None, line, height=1)
        elif isinstance(event, yaml.SequenceStartEvent):
            items: list[_Node] = []
            while not isinstance(child := next(self._events), yaml.SequenceEndEvent):
                items.append(self._node(child, f"{path}[{len(items)}]", depth + 1))
            node = _collection(items, items, line)
        else:
            entries = self._entries(path, depth + 1)
            node = _collection(entries, entries.values(), line)
        if depth + node.height > MAX_DEPTH:
            raise ConfigError(_say(line, path, f"nested more than {MAX_DEPTH} deep"))
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int, path: str) -> _Node:
        node = self._anchors.get(name)
        if node is None:
            raise ConfigError(_say(line, path, f"the alias {quote(name)} names no anchor that is complete above it"))
        self._repeated += node.weight
        if self._repeated > MAX_REPEATED:
            raise ConfigError(_say(line, path, f"aliases expand to more than {MAX_REPEATED:,} values"))
        return node

    def _entries(self, path: str, depth: int) -> dict[str, _Node]:
        own: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, path, depth)
            if not isinstance(key.value, str):
                raise ConfigError(_say(key.line, path, "a key must be text"))
            where = _join(path, key.value)
            node = self._node(next(self._events), where, depth)
            if key.value == "<<" and not key.quoted:
                for source in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        raise ConfigError(_say(key.line, where, "only keys and values can be merged"))
                    merged = source.value | merged
            elif key.value in own:
                raise ConfigError(_say(key.line, where, f"duplicate key, first given on line {own[key.value].line}"))
            else:
                # People look for a value on its key's line, also when it begins below.
                own[key.value] = _Node(node.value, key.line, node.quoted, node.weight, node.height)
        return merged | own


def _collection(value: dict[str, _Node] | list[_Node], parts: Collection[_Node], line: int) -> _Node:
    weight = 1 + sum(part.weight for part in parts)
    return _Node(value, line, False, weight, 1 + max((part.height for part in parts), default=0))


def _join(path: str, key: str) -> str:
    shown = key if key.isprintable() and len(key) <= 100 else quote(key)
    return f"{path}.{shown}" if path else shown


def _say(line: int, path: str, problem: str) -> str:
    if len(path) > 200:
        path = f"{path[:60]}...{path[-120:]}"
    return f"line {line}, {path}: {problem}" if path else f"line {line}: {problem}"
