"""Who is asking, and what they may see."""

from typing import NamedTuple


class Viewer(NamedTuple):
    name: str
    """As the record gives it."""
    namespaces: frozenset[str] | None = None
    """Those in which they may list pods. None is all of them."""

    def sees(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces
