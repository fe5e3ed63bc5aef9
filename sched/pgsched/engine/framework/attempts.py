"""What one cycle found out about an app that it tried to place."""

from math import inf
from typing import NamedTuple

from msgspec import Struct

from pgsched.engine.framework.pending_tasks import Cursor
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA, Topic
from pgsched.model.nodes import Node
from pgsched.model.objects import Quota
from pgsched.model.queue_specs import ROOT
from pgsched.model.shapes import Shape
from pgsched.model.waits import INSUFFICIENT, LACK_OF_ROOM, RESERVED, Code, Wait

ANY_ROOM = "any room"
"""Signalled when any pod leaves any node."""

_QUEUE_LIMITS = frozenset({Code.QUEUE_MAXIMUM, Code.QUEUE_MAX_APPS, Code.USER_LIMIT})
_EVICTION_MAY_END = (LACK_OF_ROOM | _QUEUE_LIMITS) - {Code.QUEUE_MAX_APPS}


class Miss(NamedTuple):
    """Why a task got no room."""

    wait: Wait
    topics: tuple[Topic, ...] = ()
    personal: bool = False
    """Another task of the same shape, queue, priority, user and run time might fare better."""


class Attempt(Struct, eq=False):
    app: App
    wait: Wait | None = None
    """What holds the app as a whole."""
    begun: bool = False
    """Nothing held it as a whole at its first turn, so its tasks are being tried one by one."""
    cursor: Cursor | None = None
    cursors: tuple[Cursor, ...] = ()
    """They know what holds each task."""
    wants_room: bool = False
    """Free room or quota could end its wait."""
    kept_out: bool = False
    """It was turned away from free room that is reserved."""
    again: bool = False
    """It is not finished with, and stays on the agenda."""
    personal: bool = False
    """Its outcome says nothing about other apps like it."""
    shapes: set[Shape] = set()
    """It is tried again when a node gets room for one of these."""
    scarce: set[str] = set()
    """The resources that a node or a limit was short of."""
    topics: set[Topic] = set()
    retry_at: float = inf
    search_cost_s: float | None = None
    """Set if there were victims to consider, though too few: how long to wait before looking again."""

    def hold(self, wait: Wait, personal: bool = True) -> None:
        """Hold back the whole app, until something happens that bears on the wait's code or was asked for."""
        self.wait = wait
        self.personal |= personal
        self._listen(wait)

    def note(self, miss: Miss, shape: Shape) -> None:
        self.personal |= miss.personal
        self.topics.update(miss.topics)
        self.scarce.update(each.resource for each in miss.wait.shortages)
        self.scarce.update(each.subject for each in miss.wait.causes if each.code == INSUFFICIENT)
        self.kept_out |= any(each.code == RESERVED for each in miss.wait.causes)
        self.wants_room |= miss.wait.code in _EVICTION_MAY_END
        if miss.wait.code in LACK_OF_ROOM:
            self.shapes.add(shape)
        self._listen(miss.wait)

    def _listen(self, wait: Wait) -> None:
        if wait.code in _QUEUE_LIMITS:
            self.topics.add((QUOTA, wait.subject))
        elif wait.code in (Code.CLUSTER_FULL, Code.GUARANTEED_ELSEWHERE, Code.PLUGIN_REFUSED):
            self.topics |= {Node, ANY_ROOM, (QUOTA, ROOT)}
        elif wait.code in LACK_OF_ROOM:
            self.topics.add(Node)
        elif wait.code is Code.NAMESPACE_QUOTA:
            self.topics.add(Quota)
        for further in wait.also:
            self._listen(further)
