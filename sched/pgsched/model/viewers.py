"""Who is asking, and what they may see."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

OTHER_TENANTS = "other tenants"
"""Stands where their names would. No namespace, queue or app's key can be called that."""


class Viewer(NamedTuple):
    name: str
    """As the record gives it."""
    namespaces: frozenset[str] | None = None
    """Those in which they may list pods. None is all of them."""
    since: Mapping[str, datetime] = {}
    """When each of those was created. What came before belongs to whoever had the name then."""
    queues: frozenset[str] = frozenset()
    """The paths that those namespaces use, with their ancestors. Only `viewer_of(connection)` has them."""

    @property
    def sees_all(self) -> bool:
        return self.namespaces is None

    def sees(self, namespace: str, created_at: float | None = None) -> bool:
        """Whether they may know of what is in this namespace, or of one thing there."""
        if self.namespaces is None:
            return True
        return namespace in self.namespaces and (created_at is None or created_at >= self.began(namespace))

    def sees_key(self, key: str) -> bool:
        """One that begins with a namespace and a slash."""
        return self.sees(key.partition("/")[0])

    def sees_queue(self, path: str) -> bool:
        return self.sees_all or path in self.queues

    def began(self, namespace: str) -> float:
        return self.since.get(namespace, datetime.fromtimestamp(0, UTC)).timestamp()


SEES_ALL = Viewer("")


def of_namespace(namespace: str) -> Viewer:
    """Whoever reads its objects' statuses and events."""
    return Viewer("", frozenset({namespace}))
