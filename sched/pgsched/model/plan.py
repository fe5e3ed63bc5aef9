"""The outcome of one cycle, committed whole or not at all."""

from dataclasses import dataclass, field

from pgsched.model.effects import Effect
from pgsched.model.history import Entry
from pgsched.model.records import Changes


@dataclass(slots=True)
class Plan:
    now: float
    changes: Changes = field(default_factory=Changes)
    effects: list[Effect] = field(default_factory=list)
    """At most one for each key."""
    withdrawn: list[str] = field(default_factory=list)
    """Keys of earlier effects that must no longer be sent."""
    history: list[Entry] = field(default_factory=list)
    placed: int = 0
    evicted: int = 0
    failures: list[tuple[str, BaseException]] = field(default_factory=list)
    """Plugins that raised, by name, for the log."""
    due_at: float | None = None
    """When the engine next has work if no row changes. `now` means that it stopped at its batch size."""

    def __bool__(self) -> bool:
        return bool(self.changes or self.effects or self.withdrawn or self.history)
