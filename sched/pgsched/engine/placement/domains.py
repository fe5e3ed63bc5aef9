"""Chooses domains, such as racks, for the pod sets of a gang."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.placement.topology import PodSet, by_podset
from pgsched.engine.placement.vacancy import Vacancy
from pgsched.model.apps import App
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

Domains = dict[PodSet, int]
"""Indexes into `nodes.domains(key)`."""
_Unit = tuple[PodSet, ...]
"""Pod sets with one key that are given one domain."""

_BEST, _ROOMIEST = 8, 3
"""Each try costs as much as placing the gang, so only the best few are offered, and then the surest."""


def ranked(session: Session, key: str, domains: Rows, times_over: Scores) -> list[int]:
    """The tightest of those that hold the pods first, then the roomiest of the others."""
    names, times = session.model.nodes.domains(key)[1], times_over.tolist()
    return sorted(
        domains.tolist(),
        key=lambda each: (times[each] < 1, abs(times[each] - 1), session.hooks.cluster_key(names[each] or "")),
    )


class Search:
    """A domain must hold the members that the gang lacks. It is ranked by how it would hold all that wait."""

    def __init__(self, session: Session, app: App, lacking: Sequence[Task], victims: Collection[Task]) -> None:
        self.session, self.nodes = session, session.model.nodes
        pending = list(app.pending.values())
        self._lacking, self._pending = by_podset(lacking), by_podset(pending)
        self._free = Vacancy(session, pending)
        self._freeable = Vacancy(session, pending, victims) if victims else self._free

    def ways(self, podsets: Sequence[PodSet]) -> Iterator[Domains]:
        """Roles that name the same label share a domain if one holds them all."""
        ordered = sorted(podsets, key=lambda each: (each.role is not None, -len(self._lacking[each]), each.role))
        joined: dict[tuple[bool, str], _Unit] = {}
        for podset in ordered:
            kin = podset.role is None, podset.topology.key
            joined[kin] = (*joined.get(kin, ()), podset)
        apart = self._ways([(podset,) for podset in ordered])
        return apart if len(joined) == len(ordered) else chain(islice(self._ways([*joined.values()]), _ROOMIEST), apart)

    def nearest_miss(self, podsets: Sequence[PodSet]) -> Domains:
        """The roomiest domains. Trying them yields the reason for the wait, with its figures."""
        return {
            each: int(self._free.times_over(self._lacking[each], each.topology.key, self.nodes.present).argmax())
            for each in podsets
        }

    def _ways(self, units: list[_Unit]) -> Iterator[Domains]:
        """Each candidate for the first unit, with the best that is then left for each of the others."""
        for first in self._candidates(units[0], self._free, self._freeable, self.nodes.present):
            free, freeable, within = self._free, self._freeable, self.nodes.present
            chosen: Domains = {}
            for unit in units:
                found = self._candidates(unit, free, freeable, within) if chosen else [first]
                if not found:
                    break
                chosen |= dict.fromkeys(unit, found[0])
                inside = within & (self.nodes.domains(unit[0].topology.key)[0] == found[0])
                if unit[0].role is None:
                    within = inside
                elif unit is not units[-1]:
                    tasks = _tasks(self._lacking, unit)
                    free, freeable = free.without(tasks, inside), freeable.without(tasks, inside)
            else:
                yield chosen

    def _candidates(self, unit: _Unit, free: Vacancy, freeable: Vacancy, within: Mask) -> list[int]:
        key = unit[0].topology.key
        least = freeable.times_over(_tasks(self._lacking, unit), key, within)
        whole = free.times_over(_tasks(self._pending, unit), key, within)
        order = ranked(self.session, key, np.flatnonzero(least >= 1), whole)
        return order[:_BEST] + sorted(order[_BEST:], key=lambda each: -least[each])[:_ROOMIEST]


def _tasks(sets: dict[PodSet, list[Task]], unit: _Unit) -> list[Task]:
    return [task for podset in unit for task in sets[podset]]
