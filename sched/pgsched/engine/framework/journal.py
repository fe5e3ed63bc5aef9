"""The undo log of one cycle, and the plan that comes of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from pgsched.model.cluster import Model, Topic
from pgsched.model.effects import Effect
from pgsched.model.history import Entry, Release, Transitions
from pgsched.model.plan import Plan
from pgsched.model.records import Record, RecordId

Mark = tuple[int, int, int, dict[Topic, None], int]
"""How many writes, effects and entries there were, then the model's signals and how many."""


@dataclass(slots=True)
class Written:
    """What is left of a cycle when all that was undone is gone."""

    before: defaultdict[type[Record], dict[str, Record | None]]
    """The rows that were written, by kind and key, each as the database has it."""
    effects: dict[str, Effect | None]
    history: list[Entry]

    def add_to(self, plan: Plan, model: Model) -> None:
        for kind, olds in self.before.items():
            rows = model.all(kind)
            for key, old in olds.items():
                if (new := rows.get(key)) is None:
                    if old is not None:
                        plan.changes.drops.append((kind, key))
                elif old is None or new != old:
                    plan.changes.puts.append(new)
        plan.effects = [effect for effect in self.effects.values() if effect is not None]
        plan.withdrawn = [key for key, effect in self.effects.items() if effect is None]
        plan.history = _joined(self.history)


def _joined(entries: list[Entry]) -> list[Entry]:
    """The steps that an app or task took one after the other become one entry."""
    joined: list[Entry] = []
    latest: dict[str, dict[str, tuple[int, Transitions]]] = {"app": {}, "task": {}}
    for entry in entries:
        if type(entry) is Transitions:
            its_kind = latest[entry.of]
            if (found := its_kind.get(entry.uid)) and found[1].states[-1] == entry.states[0]:
                at, first = found
                joined[at] = whole = replace(
                    first, states=first.states + entry.states[1:], events=first.events + entry.events
                )
                its_kind[entry.uid] = at, whole
                continue
            its_kind[entry.uid] = len(joined), entry
        joined.append(entry)
    return joined


class Journal:
    """The only way in which the engine changes the model, so that the plan holds exactly what changed."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._writes: list[tuple[type[Record], str, Record | None]] = []
        self._effects: dict[str, Effect | None] = {}
        self._replaced: list[tuple[str, bool, Effect | None]] = []
        self._history: list[Entry] = []

    def put(self, record: Record) -> None:
        kind = type(record)
        self._writes.append((kind, record.key, self.model.write(kind, record.key, record)))

    def drop(self, kind: type[Record], key: str) -> None:
        self._writes.append((kind, key, self.model.write(kind, key, None)))

    def update(self, kind: type[Record], key: str, new: Record | None) -> bool:
        """Put a row, or drop it for None, unless it is so already. Returns whether it changed."""
        if new == self.model.all(kind).get(key):
            return False
        self._writes.append((kind, key, self.model.write(kind, key, new)))
        return True

    def emit(self, effect: Effect) -> None:
        self._set_effect(effect.key, effect)

    def withdraw(self, key: str) -> None:
        """Keep an effect from being sent, if it has not been."""
        self._set_effect(key, None)

    def emitted(self, key: str) -> bool:
        """Whether this cycle made the effect, so that nothing can have been sent yet."""
        return self._effects.get(key) is not None

    def log(self, entry: Entry) -> None:
        self._history.append(entry)

    def logged(self) -> Sequence[Entry]:
        """This cycle's history so far."""
        return self._history

    def releases(self) -> list[Release]:
        """The allocations that this cycle has ended so far."""
        if Release not in map(type, self._history):
            return []
        return [entry for entry in self._history if type(entry) is Release]

    def written(self, but: Container[type[Record]] = (), since: int = 0) -> list[RecordId]:
        """The rows that this cycle has written, or those after an earlier `writes`."""
        return [(kind, key) for kind, key, _ in self._writes[since:] if kind not in but]

    @property
    def writes(self) -> int:
        return len(self._writes)

    def mark(self) -> Mark:
        signals = self.model.signals
        return len(self._writes), len(self._replaced), len(self._history), signals, len(signals)

    def roll_back(self, mark: Mark) -> None:
        """Undo all that came after the mark. Its signals go too, so that what never happened wakes nobody."""
        model, (writes, effects, history, signals, signalled) = self.model, mark
        while len(self._writes) > writes and model.failure is None:
            model.write(*self._writes.pop())
        while len(self._replaced) > effects:
            key, existed, old = self._replaced.pop()
            if existed:
                self._effects[key] = old
            else:
                del self._effects[key]
        del self._history[history:]
        while len(signals) > signalled:
            signals.popitem()
        model.signals = signals

    def take(self) -> Written:
        """End the cycle. Nothing of it can be undone after this."""
        written = Written(defaultdict(dict), self._effects, self._history)
        before = written.before
        for kind, key, old in self._writes:
            before[kind].setdefault(key, old)
        self._writes, self._effects, self._replaced, self._history = [], {}, [], []
        return written

    def _set_effect(self, key: str, effect: Effect | None) -> None:
        self._replaced.append((key, key in self._effects, self._effects.get(key)))
        self._effects[key] = effect


class Savepoint:
    """All that is written in its `with` block is rolled back, unless it is committed. Savepoints nest."""

    __slots__ = ("_committed", "_journal", "_mark")

    def __init__(self, journal: Journal) -> None:
        self._journal, self._mark, self._committed = journal, journal.mark(), False

    def __enter__(self) -> Self:
        return self

    def commit(self) -> None:
        self._committed = True

    def __exit__(self, error: object, *_: object) -> None:
        if error is not None or not self._committed:
            self._journal.roll_back(self._mark)
