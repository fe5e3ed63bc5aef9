"""Reads configuration written in YAML, within limits, and remembers where each value was."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 128
MAX_REPEATED = 100_000
"""How many values aliases may add. A long text counts as several."""

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_TAGS = dict.fromkeys(("", "~", "null", "Null", "NULL"), _NULL) | {"<<": _MERGE}
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ConfigError(Exception):
    """Its text names the line and the key, where there are any."""


class Item:
    """A value and its place. Scalars stay text until asked for as a type, so `name: no` and `name: 007` are names.

    A key that is missing or null gives a false item, which reads as empty or as the default asked for.
    """

    def __init__(self, node: yaml.Node | None, line: int, path: str = "") -> None:
        self._node = node if node and node.tag != _NULL else None
        self.line, self.path = line, path
        self.is_mapping, self.is_list = isinstance(node, yaml.MappingNode), isinstance(node, yaml.SequenceNode)

    def __bool__(self) -> bool:
        return self._node is not None

    def __getitem__(self, key: str) -> Item:
        name, value = self._entries.get(key, (None, None))
        # People look for a value on its key's line, also when it begins below.
        return Item(value, _line(name) if name else self.line, _join(self.path, key))

    def say(self, problem: str) -> str:
        return _say(self.line, self.path, problem)

    def error(self, problem: str) -> ConfigError:
        return ConfigError(self.say(problem))

    def mapping(self) -> dict[str, Item]:
        return {key: self[key] for key in self._entries}

    def unknown_keys(self, known: Collection[str]) -> list[str]:
        """A message for each key that is not among these."""
        return [self[key].say(unknown("key", key, known)) for key in self._entries if key not in known]

    def sequence(self) -> list[Item]:
        if self and not self.is_list:
            raise self._expected("a list")
        nodes = self._node.value if self._node else ()
        return [Item(node, _line(node), f"{self.path}[{i}]") for i, node in enumerate(nodes)]

    def text(self, default: str = "") -> str:
        return self._scalar("text") if self else default

    def boolean(self, default: bool = False) -> bool:
        value = _TRUTHS.get(self._scalar("true or false").strip().lower()) if self else default
        if value is None:
            raise self._expected("true or false")
        return value

    def number(self, default: float = 0) -> float:
        try:
            value = float(self._scalar("a number").strip().encode("ascii")) if self else default
        except ValueError:
            value = math.nan
        if not abs(value) < 2**63:
            raise self._expected("a number")
        return value

    def integer(self, default: int = 0) -> int:
        value = self.number(default)
        if value != int(value):
            raise self._expected("a whole number")
        with suppress(ValueError):  # A float has only 53 bits.
            return int(self.text())
        return int(value)

    def plain(self) -> Any:
        """As dicts, lists, None and text."""
        if self.is_mapping:
            return {key: item.plain() for key, item in self.mapping().items()}
        return [item.plain() for item in self.sequence()] if self.is_list else self.text() if self else None

    @cached_property
    def _entries(self) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if self and not self.is_mapping:
            raise self._expected("keys and values")
        return {pair[0].value: pair for pair in (self._node.value if self._node else ())}

    def _scalar(self, wanted: str) -> str:
        if not isinstance(self._node, yaml.ScalarNode):
            raise self._expected(wanted)
        return str(self._node.value)

    def _expected(self, wanted: str) -> ConfigError:
        found = "keys and values" if self.is_mapping else "a list" if self.is_list else quote(self.text())
        return self.error(f"expected {wanted}, found {found}")


def quote(text: str) -> str:
    """Someone's text, made short and harmless enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def unknown(what: str, name: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(name[:100], sorted(known), 1, 0.75)
    return f"unknown {what} {quote(name)}" + (f" (did you mean {nearest[0]!r}?)" if nearest else "")


def only(item: Item, keys: Collection[str]) -> Item:
    """Refuse unknown keys: a misspelt `max` would otherwise be a quota that is not there."""
    if problems := item.unknown_keys(keys):
        raise ConfigError(problems[0])
    return item


def read(text: str) -> Item:
    """The text's one document. A text without any gives a false item."""
    documents = read_all(text)
    if len(documents) > 1:
        raise documents[1].error("a second document begins here, and only one is allowed")
    return documents[0] if documents else Item(None, 1)


def read_all(text: str) -> list[Item]:
    """Every document that is not empty."""
    if len(text) > MAX_BYTES or len(data := text.encode(errors="replace")) > MAX_BYTES:
        raise ConfigError("it is larger than 1 MiB")
    try:
        return [item for node in yaml.compose_all(data, _Loader) if (item := Item(node, _line(node)))]
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        line = error.problem_mark.line + 1
        lines, hint = data.splitlines()[:line], ""
        if b"\t" in b"".join(lines[line - 1 :]):
            hint = "; indent with spaces, not tabs"
        elif b"".join(lines[line - 1 :]).startswith(b"```"):
            hint = "; remove the code fence"
        elif odd := [number for number, each in enumerate(lines, 1) if "\xa0".encode() in each]:
            hint = f"; line {odd[-1]} has a no-break space"
        raise ConfigError(_say(line, "", f"not valid YAML: {error.problem}{began}{hint}")) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ConfigError(_say(line, "", f"not valid YAML: {error.reason}")) from None
    except UnicodeDecodeError:
        raise ConfigError("not valid YAML: a tag has a % escape that is not UTF-8") from None


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml's parser under the composer that is written in Python, which can stop as soon as a limit is passed."""

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        yaml.composer.Composer.__init__(self)
        self._trail: list[yaml.Node | int | None] = []
        """The keys and places that lead to the node at hand."""
        self._repeated = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Scalars stay text, so their other types need not be worked out."""
        return _TAGS.get(value, "") if kind is yaml.ScalarNode and implicit[0] else ""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event: Any = self.peek_event()
        self._trail.append(index)
        if len(self._trail) > MAX_DEPTH + 1:
            raise self._error(event, _TOO_DEEP)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again, though PyYAML would not.
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            if node.end_mark is None:
                raise self._error(event, "an alias may not stand within its own anchor")
            self._repeat(event, node, len(self._trail) - 1)
        elif isinstance(node, yaml.MappingNode):
            self._check_keys(node)
            self.flatten_mapping(node)
        elif isinstance(node, yaml.ScalarNode) and "\0" in node.value:
            raise self._error(event, "text may not contain NUL")
        self._trail.pop()
        return node

    def _repeat(self, alias: yaml.AliasEvent, node: yaml.Node, depth: int) -> None:
        """Follows an alias as a reader would."""
        is_text = isinstance(node, yaml.ScalarNode)
        self._repeated += 1 + is_text * len(node.value) // 64
        if self._repeated > MAX_REPEATED:
            raise self._error(alias, f"aliases expand to more than {MAX_REPEATED:,} values")
        if depth > MAX_DEPTH:
            raise self._error(alias, _TOO_DEEP)
        for child in () if is_text else node.value:
            if isinstance(child, tuple):
                key, child = child
                self._repeated += len(key.value) // 64
            self._repeat(alias, child, depth + 1)

    def _check_keys(self, mapping: yaml.MappingNode) -> None:
        seen: dict[str, yaml.Node] = {}
        for key, _ in mapping.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == _NULL:
                raise self._error(key, "a key must be text")
            if key.value in seen and key.tag != _MERGE:
                self._trail.append(key)
                raise self._error(key, f"duplicate key, first given on line {_line(seen[key.value])}")
            seen[key.value] = key

    def _error(self, at: Any, problem: str) -> ConfigError:
        path = ""
        for step in self._trail:
            if isinstance(step, int):
                path += f"[{step}]"
            elif isinstance(step, yaml.ScalarNode):
                path = _join(path, step.value)
        return ConfigError(_say(_line(at), path, problem))


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _join(path: str, key: str) -> str:
    shown = key if key.isprintable() and len(key) <= 100 else quote(key)
    return f"{path}.{shown}" if path else shown


def _say(line: int, path: str, problem: str) -> str:
    if len(path) > 200:
        path = f"{path[:60]}...{path[-120:]}"
    return f"line {line}, {path}: {problem}" if path else f"line {line}: {problem}"
