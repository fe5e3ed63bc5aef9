"""Pods with equal scheduling needs share one shape, so work done for one of them serves all."""

from weakref import WeakValueDictionary

from pgsched.model.constraints import Constraints
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources


class Shape:
    """Compared by identity, and usable as a weak key."""

    __slots__ = ("__weakref__", "constraints", "requests")

    def __init__(self, requests: Resources, constraints: Constraints) -> None:
        self.requests = requests
        self.constraints = constraints

    @property
    def requestless(self) -> bool:
        """It asks for nothing but its pod slot."""
        return len(self.requests) <= 1


class Shapes:
    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def of(self, pod: Pod) -> Shape:
        key = frozenset(pod.requests.items()), pod.constraints
        shape = self._known.get(key)
        if shape is None:
            shape = self._known[key] = Shape(pod.requests, pod.constraints)
        return shape
