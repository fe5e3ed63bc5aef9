"""The base types of everything that is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Immutable data that travels as JSON."""


class Record(Value, frozen=True):
    """One row. Its class name and key identify it."""

    key: str


class Ref(Value, frozen=True):
    """A Kubernetes object."""

    kind: str
    namespace: str
    name: str
    uid: str = ""


RecordId = tuple[type[Record], str]


@dataclass(slots=True)
class Changes:
    """Rows written and rows deleted. No row is in both."""

    puts: list[Record] = field(default_factory=list)
    drops: list[RecordId] = field(default_factory=list)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Changes":
        return cls(list(records))

    def __bool__(self) -> bool:
        return bool(self.puts or self.drops)
