"""Drains: when they are, which pods will still be running then, and what a waiting pod would have to declare."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pgsched.explain.words import count, moment, span
from pgsched.model.drains import Drain
from pgsched.model.viewers import Viewer
from pgsched.model.waits import DRAINED, Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, drains
from pgsched.store.reads.drains import Stay

_SHOWN = 3


class DrainStatus(NamedTuple):
    drain: Drain
    has_begun: bool
    nodes: dict[str, int]
    """Each with the number of its pods that may still run at the start or, after that, that run now."""
    pods: list[Stay]
    """Those of them that the viewer sees."""

    @property
    def period(self) -> str:
        return period(self.drain)

    @property
    def unnamed(self) -> int:
        return sum(self.nodes.values()) - len(self.pods)


def statuses(connection: Connection, viewer: Viewer, node: str = "") -> list[DrainStatus]:
    """Given a node, only what concerns it."""
    current, now = drains.current(connection)
    nodes = cluster.nodes(connection, name=node, labels=any(each.selector for each in current)) if current else []
    covered = {each.key: [it.node for it in nodes if each.covers(it.node, it.labels)] for each in current}
    by_node = defaultdict[str, list[Stay]](list)
    for stay in drains.stays(connection, list({name for names in covered.values() for name in names})) if nodes else ():
        by_node[stay.node].append(stay)
    found = []
    for drain in (each for each in current if covered[each.key] or not node):
        there = (stay for name in covered[drain.key] for stay in by_node[name])
        late = [stay for stay in there if drain.at <= now or not now < (stay.gone_by or 0) <= drain.at]
        counts = dict.fromkeys(covered[drain.key], 0) | Counter(stay.node for stay in late)
        found.append(
            DrainStatus(drain, drain.at <= now, counts, [each for each in late if viewer.sees(each.namespace)])
        )
    return found


def period(drain: Drain) -> str:
    return f"from {moment(drain.at)} until {moment(drain.until) if drain.until else 'it is cancelled'}"


def in_the_way(connection: Connection, waits: list[Wait]) -> Iterator[str]:
    keys = {cause.subject for wait in waits for cause in wait.causes if cause.code == DRAINED}
    current, now = drains.current(connection) if keys else ([], 0)
    named = [each for each in current if keys & {"", each.key}]
    for drain in named[:_SHOWN]:
        fits = (
            f"A pod fits there if its run time (pgsched.io/run-time or activeDeadlineSeconds) and its grace period "
            f"come to at most {span(drain.at - now)}."
            if drain.at > now
            else "No pod starts there meanwhile."
        )
        yield f"{drain.by or 'Someone'} asked for the drain of {drain.key}, {period(drain)}. {fits}"
    if len(named) > _SHOWN:
        yield f"And {count(len(named) - _SHOWN, 'more drain')}."
