"""The undo log of one cycle, and the plan that comes of it."""

from collections.abc import Sequence

from pgsched.model.cluster import Model
from pgsched.model.effects import Effect
from pgsched.model.history import Entry, Transitions
from pgsched.model.plan import Plan
from pgsched.model.records import Record, RecordId

Mark = tuple[int, int, int, int]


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

    def mark(self) -> Mark:
        return len(self._writes), len(self._replaced), len(self._history), len(self.model.signals)

    def undo(self, mark: Mark) -> None:
        writes, effects, history, signals = mark
        while len(self._writes) > writes:
            self.model.write(*self._writes.pop())
        while len(self._replaced) > effects:
            key, existed, old = self._replaced.pop()
            if existed:
                self._effects[key] = old
            else:
                del self._effects[key]
        del self._history[history:]
        self.model.unsignal(signals)

    def written(self, since: Mark) -> list[RecordId]:
        return [(kind, key) for kind, key, _ in self._writes[since[0] :]]

    def flush(self, plan: Plan) -> None:
        """Move everything into the plan."""
        before = {(kind, key): old for kind, key, old in reversed(self._writes)}
        rows = self.model.all
        for (kind, key), old in reversed(before.items()):
            new = rows(kind).get(key)
            if new is None:
                if old is not None:
                    plan.changes.drops.append((kind, key))
            elif new != old:
                plan.changes.puts.append(new)
        plan.effects = [effect for effect in self._effects.values() if effect is not None]
        plan.withdrawn = [key for key, effect in self._effects.items() if effect is None]
        steps: dict[tuple[str, str], Transitions] = {}
        for entry in self._history:
            if type(entry) is Transitions and (first := steps.setdefault((entry.of, entry.uid), entry)) is not entry:
                if first.states[-1] == entry.states[0]:
                    first.states.extend(entry.states[1:])
                    first.events.extend(entry.events)
                    continue
                steps[entry.of, entry.uid] = entry
            plan.history.append(entry)
        self._writes, self._effects, self._replaced, self._history = [], {}, [], []

    def _set_effect(self, key: str, effect: Effect | None) -> None:
        self._replaced.append((key, key in self._effects, self._effects.get(key)))
        self._effects[key] = effect
