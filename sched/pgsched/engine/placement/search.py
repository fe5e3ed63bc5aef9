"""The one search for a gang's nodes that takes choices back. Placing, preempting and reserving differ in the placer.

It gives the next member the best node. At a dead end it takes the last member back, and rules out that node for its
peers. Counting the room finds most dead ends early.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.budget import BACKTRACKING_STEPS
from pgsched.engine.framework.gangs import StillNeeded, is_unready
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.lookahead import Lookahead
from pgsched.engine.placement.peers import Peers
from pgsched.engine.plugin import Confinement, Ruling
from pgsched.model.nodes import Mask, Scores
from pgsched.model.shapes import FEW_SHAPES
from pgsched.model.tasks import Task
from pgsched.model.waits import LACK_OF_ROOM

_STEPS_PER_RETREAT = 4
_NODES_PER_STEP = 20
"""Where room must be made, each placement compares what that takes on every node."""

_Tried = Mapping[Peers, Mask]
"""The nodes on which one more of these peers is known to lead nowhere."""


class Placer(Protocol):
    @property
    def session(self) -> Session: ...

    def leaving(self) -> Collection[Task]:
        """The pods whose room it could have, beside what is free."""

    def obstacles(self, task: Task, within: Confinement | None) -> Iterable[Ruling]:
        """The rulings that it cannot get lifted."""

    def place_within(self, task: Task, within: Confinement | None) -> Miss | None:
        """Put a task on the best node."""

    def unplace(self, task: Task) -> None:
        """Take back the latest placement, with all that was done for it."""


class _Avoiding(NamedTuple):
    within: Confinement | None
    tried: Mask

    @property
    def subject(self) -> str:
        return self.within.subject if self.within else ""

    def rulings(self, task: Task) -> Iterable[Ruling]:
        return *(self.within.rulings(task) if self.within else ()), Ruling("tried", self.tried, personal=False)

    def scores(self, task: Task) -> Scores | None:
        return self.within.scores(task) if self.within else None


class _Move(NamedTuple):
    peers: Peers
    row: int
    tried: _Tried
    """As it was before."""
    state: int
    """A hash of all the placements up to this one, whatever their order."""


def backtracking_steps(domain: int) -> int:
    """For the try in this choice of domains, counted from 0. All the tries together get a few times the first's."""
    return int(BACKTRACKING_STEPS / (domain + 1) ** 1.5)


class GangSearch:
    def __init__(self, placer: Placer, everyone: Sequence[Peers], within: Confinement | None, steps: float) -> None:
        """`steps` is how many it may spend on dead ends."""
        self._placer, self._everyone, self._within, self._steps_left = placer, everyone, within, steps
        self._session, self._app = placer.session, everyone[0].tasks[0].app
        self._needed = StillNeeded(self._app)
        self._nowhere = np.ones(self._session.model.nodes.size, np.bool_)
        self._moves: list[_Move] = []
        self._tried: _Tried = {}
        self._seen: set[int] = set()
        self._nodes_matter = False
        """Until a member lacks a node, only limits are in the way, and other nodes would not help."""
        self._places = {peers: at for at, peers in enumerate(everyone)}
        self._start = 0
        """The peers before this place have nothing more to give."""
        for peers in everyone:
            peers.placed = 0
        leaving = placer.leaving()
        self._lookahead = Lookahead(self._session, everyone, leaving) if len(everyone) <= FEW_SHAPES else None
        self._retreat_steps = _STEPS_PER_RETREAT + len(everyone) / (1 if self._lookahead else 20)
        self._retreat_steps += len(self._nowhere) / _NODES_PER_STEP if leaving else 0

    def run(self) -> bool:
        """Returns whether the gang now has its minimum. If not, some of its members may be left placed."""
        while is_unready(self._session, self._app):
            if not self._advance() and not self._retreat():
                return False
        return True

    def _advance(self) -> bool:
        if not (peers := self._next_peers()) or not (self._is_in_a_run_of(peers) or self._could_complete()):
            return False
        task, tried = peers.next, self._tried.get(peers)
        if miss := self._placer.place_within(task, self._within if tried is None else _Avoiding(self._within, tried)):
            self._nodes_matter |= miss.wait.code in LACK_OF_ROOM
            self._tried = {**self._tried, peers: self._nowhere}
            return self._has_enough(self._left())
        assert task.node_usage
        row = task.node_usage.row
        # The hashes of tuples are nearly linear, so their sums would collide.
        state = hash(f"{self._places[peers]} {row}") + (self._moves[-1].state if self._moves else 0)
        self._moves.append(_Move(peers, row, self._tried, state))
        self._count(peers, row, 1)
        if peers.opens_for:
            self._tried, self._start = (
                {each: its for each, its in self._tried.items() if each not in peers.opens_for},
                0,
            )
        is_new = state not in self._seen
        self._seen.add(state)
        return is_new

    def _retreat(self) -> bool:
        self._steps_left -= self._retreat_steps
        if not self._moves or self._steps_left < 0:
            return False
        peers, row, before, _ = self._moves.pop()
        self._count(peers, row, -1)
        self._placer.unplace(peers.next)
        tried = self._nowhere
        if self._nodes_matter:
            tried = self._lookahead.alike(row, self._obstacles()) if self._lookahead else ~self._nowhere
            tried[row] = True
            tried |= before.get(peers, False)
        self._tried, self._start = {**before, peers: tried}, 0
        return True

    def _count(self, peers: Peers, row: int, sign: int) -> None:
        peers.placed += sign
        self._needed.count(peers.tasks[0].member.role, sign)
        if self._lookahead:
            self._lookahead.occupy(row, peers, sign)

    def _next_peers(self) -> Peers | None:
        """The first that bring the gang nearer to its minimum, or that the others may need to be near to."""
        spare, any_will_do = None, not any(self._needed.total.values())
        for at in range(self._start, len(self._everyone)):
            peers = self._everyone[at]
            if not peers.left or self._tried.get(peers) is self._nowhere:
                self._start += at == self._start
            elif any_will_do or self._needed.wants(peers.next.member.role):
                return peers
            elif peers.opens_for:
                spare = spare or peers
        return spare

    def _is_in_a_run_of(self, peers: Peers) -> bool:
        """One more of many equal members seldom changes the count, so it is not worth making again."""
        return peers.placed > 2 and peers not in self._tried and self._moves[-1].peers is peers

    def _left(self) -> dict[Peers, int]:
        reopened = self._reopened()
        return {
            peers: peers.left
            for peers in self._everyone
            if peers.left and (self._tried.get(peers) is not self._nowhere or peers in reopened)
        }

    def _reopened(self) -> set[Peers]:
        """Those that may get another try, after a member that is yet to be placed."""
        return {other for peers in self._everyone if peers.left for other in peers.opens_for}

    def _has_enough(self, room: Mapping[Peers, int]) -> bool:
        """Whether so many more of each would meet every minimum."""
        lacking = Counter(self._needed.total)
        for peers, count in room.items():
            for name in ("", *self._app.sets_of(peers.next.member.role)):
                lacking[name] -= count
        return max(lacking.values()) <= 0

    def _could_complete(self) -> bool:
        if not self._lookahead:
            return True
        if not self._has_enough(left := self._left()):
            return False
        obstacles, reopened = self._obstacles(), self._reopened()
        hosts = {peers: self._lookahead.hosts(peers, obstacles[peers]) for peers in left}
        for peers in (hosts.keys() & self._tried.keys()) - reopened:
            hosts[peers] &= ~self._tried[peers]
        room = self._lookahead.room(hosts, self._needed.total[""])
        enough = self._has_enough(room)
        self._nodes_matter |= not enough
        return enough

    def _obstacles(self) -> dict[Peers, list[Ruling]]:
        self._session.budget.spent += len(self._everyone)
        return {each: list(self._placer.obstacles(each.next, self._within)) for each in self._everyone if each.left}
