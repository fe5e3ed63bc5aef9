"""Times at which nodes are to be empty, for maintenance."""

from pgsched.model.constraints import Selector, matches
from pgsched.model.records import Record


class Drain(Record, frozen=True):
    """By its node's name or, for a selector, by `selector_key`. The engine deletes it once it is over."""

    at: float
    until: float | None = None
    """None lasts until it is cancelled."""
    selector: Selector | None = None
    by: str = ""
    reason: str = ""

    def covers(self, node: str, labels: dict[str, str]) -> bool:
        return node == self.key if self.selector is None else matches(self.selector, labels)


def selector_key(text: str) -> str:
    """No node has such a name."""
    return f"selector {text}"
