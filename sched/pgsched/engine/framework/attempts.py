"""What one cycle found out about an app that it tried to place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from pgsched.engine.framework.pending_tasks import Cursor
from pgsched.model.apps import App
from pgsched.model.cluster import ANY_ROOM, QUOTA, Topic
from pgsched.model.nodes import Node
from pgsched.model.objects import Quota
from pgsched.model.queue_specs import ROOT
from pgsched.model.resources import Resources
from pgsched.model.shapes import Shape
from pgsched.model.waits import DRAINED, INSUFFICIENT, LACK_OF_ROOM, RESERVED, Code, Wait

QUEUE_LIMITS = frozenset({Code.QUEUE_MAXIMUM, Code.QUEUE_MAX_APPS, Code.USER_LIMIT, Code.BUDGET_SPENT})
_EVICTION_MAY_END = (LACK_OF_ROOM | QUEUE_LIMITS) - {Code.QUEUE_MAX_APPS, Code.BUDGET_SPENT}

Condition = Callable[[], bool]


class Miss(NamedTuple):
    """Why a task got no room."""

    wait: Wait
    topics: tuple[Topic, ...] = ()
    personal: bool = False
    """Another task of the same shape, queue, priority, user and run time might fare better."""


class Retry(Struct, eq=False):
    """What could end a wait, as the hooks that caused it have said."""

    topics: set[Topic] = set()
    at: float = inf
    polled: dict[Topic, Condition] = {}
    """Topics after which another search for victims may be worth its cost."""
    poll_at: float = inf
    max_run_s: float = 0
    """An app that differed only in declaring at most this run time might fare better."""

    def add(self, other: Retry) -> None:
        self.topics |= other.topics
        self.polled |= other.polled
        self.at, self.poll_at = min(self.at, other.at), min(self.poll_at, other.poll_at)
        self.max_run_s = max(self.max_run_s, other.max_run_s)


class Attempt(Struct, eq=False):
    app: App
    wait: Wait | None = None
    """What holds the app as a whole."""
    begun: bool = False
    """Nothing held it as a whole at its first turn, so its tasks are being tried one by one."""
    cursor: Cursor | None = None
    cursors: tuple[Cursor, ...] = ()
    """They know what holds each task."""
    subgroups: Iterator[bool] | None = None
    """Each step starts one more of a gang's subgroups, beyond its minimum."""
    wants_room: bool = False
    """Free room or quota could end its wait."""
    kept_out: bool = False
    """It was turned away from free room that is reserved, or on a node that is to be drained."""
    searched: bool = False
    """There were victims to consider, though too few."""
    again: bool = False
    """It is not finished with, and is tried in the next cycle."""
    personal: bool = False
    """Its outcome says nothing about other apps like it."""
    shapes: set[Shape] = set()
    """Those that found no node."""
    scarce: set[str] = set()
    """The resources that a node or a limit was short of."""
    refused: tuple[tuple[Resources, Wait], ...] = ()
    """The requests that a limit turned down."""
    retry: Retry = field(default_factory=Retry)
    figures_at: float = inf
    """When its pods may be told the figures that it found."""
    steps: float = 0

    def hold(self, wait: Wait, personal: bool = True) -> None:
        """Hold back the whole app, until something happens that bears on the wait's code or was asked for."""
        self.wait = wait
        self.personal |= personal
        if not self.refused:
            self.retry.topics.update(limit_topics(wait))
        self._listen(wait)

    def note(self, miss: Miss, shape: Shape, requests: Resources | None = None) -> None:
        """`requests` are those that were turned down, if they are more than the shape's."""
        wait = miss.wait
        self.personal |= miss.personal
        self.retry.topics.update(miss.topics)
        self.scarce.update(each.resource for each in wait.shortages)
        self.scarce.update(each.subject for each in wait.causes if each.code == INSUFFICIENT)
        self.kept_out |= any(each.code in (RESERVED, DRAINED) for each in wait.causes)
        self.wants_room |= wait.code in _EVICTION_MAY_END
        if wait.code in LACK_OF_ROOM:
            self.shapes.add(shape)
        elif wait.code in QUEUE_LIMITS:
            self.refused += ((requests or shape.requests, wait),)
        self._listen(wait)

    def _listen(self, wait: Wait) -> None:
        for each in (wait, *wait.also):
            if each.code in (Code.CLUSTER_FULL, Code.GUARANTEED_ELSEWHERE, Code.PLUGIN_REFUSED):
                self.retry.topics |= {Node, ANY_ROOM, (QUOTA, ROOT)}
            elif each.code is Code.NAMESPACE_QUOTA:
                self.retry.topics.add(Quota)


def limit_topics(wait: Wait) -> list[Topic]:
    return [(QUOTA, each.subject) for each in (wait, *wait.also) if each.code in QUEUE_LIMITS]
