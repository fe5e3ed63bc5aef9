"""Pods with equal scheduling needs share one shape, so work done for one of them serves all."""

from collections.abc import Callable, Collection, Iterable
from weakref import WeakValueDictionary

import msgspec

from pgsched.model.constraints import Constraints
from pgsched.model.pods import Pod
from pgsched.model.resources import Resources, is_extended

FEW_SHAPES = 16


class Shape:
    """Compared by identity, and usable as a weak key."""

    __slots__ = ("__weakref__", "constraints", "devices", "requestless", "requests", "size")

    def __init__(self, requests: Resources, constraints: Constraints) -> None:
        self.requests = requests
        self.constraints = constraints
        self.requestless = len(requests) <= 1
        """It asks for nothing but its pod slot."""
        self.devices = tuple(filter(is_extended, requests))
        self.size = len(msgspec.msgpack.encode(constraints)) + sum(map(len, requests))
        """Roughly, in bytes."""


class Shapes:
    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()
        self._last: Shape | None = None

    def of(self, pod: Pod) -> Shape:
        shape = self._last
        if shape and shape.requests == pod.requests and shape.constraints == pod.constraints:
            return shape
        key = frozenset(pod.requests.items()), pod.constraints
        shape = self._known.get(key)
        if shape is None:
            shape = self._known[key] = Shape(pod.requests, pod.constraints)
        self._last = shape
        return shape


def merged(shapes: Collection[Shape], pick: Callable[[Iterable[int]], int]) -> dict[Shape, Shape]:
    """Each shape's stand-in, where there are too many to look at each.

    Those that differ only in amounts of CPU or memory share one, which has the `min` or the `max` of each amount.
    """
    if len(shapes) <= FEW_SHAPES:
        return {shape: shape for shape in shapes}
    families: dict[object, list[Shape]] = {}
    for shape in shapes:
        devices = tuple((name, shape.requests[name]) for name in shape.devices)
        families.setdefault((shape.constraints, frozenset(shape.requests), devices), []).append(shape)
    found: dict[Shape, Shape] = {}
    for family in families.values():
        requests = {name: pick(shape.requests[name] for shape in family) for name in family[0].requests}
        found |= dict.fromkeys(family, Shape(requests, family[0].constraints))
    return found
