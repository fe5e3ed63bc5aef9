"""The fewest domains that hold so many pods."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pgsched.model.nodes import Rows, Scores


class _Frontier(NamedTuple):
    """Sets of domains, from the empty one, each of which costs and holds more than the one before."""

    costs: Scores
    holds: Scores
    sets: list[int]
    """A bit for each domain."""


def fewest(room: Scores, need: float, above: Sequence[Rows] = ()) -> Rows:
    """Indexes into `room`, which must add up to the need: the roomiest first, and the tightest that holds the rest.

    `above` has each domain's ancestor at each wider level, the widest first. Fewer of those count for more.
    """
    if above:
        bits = _frontier(room, need, above, np.flatnonzero(room)).sets[-1]
        order = np.array([index for index in np.argsort(-room, kind="stable").tolist() if bits >> index & 1])
    else:
        order = _roomiest(room, need, np.flatnonzero(room))
    is_enough = room >= need - room[order[:-1]].sum()
    is_enough[order[:-1]] = False
    for ancestors in above:
        is_enough &= np.isin(ancestors, ancestors[order])
    order[-1] = np.where(is_enough, room, np.inf).argmin()
    return order


def _roomiest(room: Scores, need: float, among: Rows) -> Rows:
    order = among[np.argsort(-room[among], kind="stable")]
    return order[: np.searchsorted(room[order].cumsum(), need) + 1]


def _frontier(room: Scores, need: float, above: Sequence[Rows], among: Rows) -> _Frontier:
    """The roomiest blocks need not have the roomiest racks, so each block offers all that could be best."""
    if not above:
        order = _roomiest(room, need, among)
        sets = list(accumulate((1 << index for index in order.tolist()), initial=0))
        return _Frontier(np.arange(len(sets), dtype=np.float64), np.append(0, room[order].cumsum().clip(0, need)), sets)
    ancestors, found = above[0][among], _Frontier(np.zeros(1), np.zeros(1), [0])
    for inside in sorted((among[ancestors == each] for each in np.unique(ancestors)), key=lambda its: room[its].sum()):
        offer = _frontier(room, need, above[1:], inside)
        offer.costs[1:] += (len(room) + 1.0) ** len(above)
        found = _joined(found, offer, need)
    return found


def _joined(known: _Frontier, offer: _Frontier, need: float) -> _Frontier:
    """Where two sets are as good, the one that takes less of the offer stays."""
    costs = np.add.outer(offer.costs, known.costs).ravel()
    holds = np.add.outer(offer.holds, known.holds).ravel().clip(0, need)
    order = np.lexsort((-holds, costs))
    order = order[np.diff(np.maximum.accumulate(holds[order]), prepend=-1) > 0]
    pairs = (divmod(index, len(known.sets)) for index in order.tolist())
    return _Frontier(costs[order], holds[order], [offer.sets[new] | known.sets[old] for new, old in pairs])
