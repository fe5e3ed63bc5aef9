"""Who is asking, and what they may see."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple


class Viewer(NamedTuple):
    name: str
    """As the record gives it."""
    namespaces: frozenset[str] | None = None
    """Those in which they may list pods. None is all of them."""
    since: Mapping[str, datetime] = {}
    """When each of those was created. What came before belongs to whoever had the name then."""

    @property
    def sees_all(self) -> bool:
        return self.namespaces is None

    def sees(self, namespace: str, at: datetime | None = None) -> bool:
        """Whether they may know of what is in this namespace, or of what happened there at a time."""
        if self.namespaces is None:
            return True
        return namespace in self.namespaces and (at is None or at >= self.since.get(namespace, at))
