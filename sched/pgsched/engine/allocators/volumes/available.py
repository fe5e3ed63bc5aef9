"""What there is for unbound claims: free volumes, provisioners' capacity, and what has been promised of them."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgsched.engine.allocators.reach import rows_within
from pgsched.engine.allocators.row_tables import RowTables
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Allocation, VolumePromise
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Amounts, Mask
from pgsched.model.records import Record
from pgsched.model.volumes import Grade, Reach, StorageCapacity, Volume, VolumeClaim

Shelf = list[tuple[int, str]]
"""The sizes and names of the free volumes of one class that the same nodes can reach, in order."""


def held_promises(allocation: Allocation | None) -> tuple[VolumePromise, ...]:
    """Once a hold is over, the claims are bound and the mirrors say all."""
    return allocation.promise.volumes if allocation and allocation.promise and allocation.held_until is not None else ()


class AvailableVolumes(Index):
    """It signals the `Grade` of an unbound claim when there is more that could serve it."""

    kinds = (Volume, StorageCapacity, Allocation, VolumeClaim)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._volumes = model.all(Volume)
        self._set_aside = Multimap[str, str, Volume]()
        self._promises = Multimap[str, str, VolumePromise]()
        """By claim and task."""
        self._promised = Multimap[str, str, None]()
        """By volume and task."""
        self._wanted: dict[str, Multimap[Grade, str, None]] = {}
        """The unbound claims, by class."""
        self._free: dict[str, Volume] = {}
        self._shelves: dict[str, dict[Reach, Shelf]] = {}
        self._layouts: dict[str, tuple[int, dict[int, list[Shelf]]]] = {}
        """By class: a version of the nodes, and the shelves that each row reaches."""
        self._matched = RowTables(model.nodes)
        self._capacities = Multimap[str, str, StorageCapacity]()
        self._largest: dict[str, tuple[int, Amounts]] = {}

    def promise_for(self, claim_key: str) -> VolumePromise | None:
        """Pods that share a claim share one promise."""
        return next(iter(self._promises[claim_key].values()), None)

    def is_promised(self, promise: VolumePromise) -> bool:
        """Whether any hold still rests on a write to the same volume or claim."""
        if promise.volume:
            return promise.volume in self._promised
        return any(not each.volume for each in self._promises[promise.claim].values())

    def set_aside_for(self, claim: VolumeClaim) -> Volume | None:
        named = (each for each in self._set_aside[claim.key].values() if each.claim_uid in ("", claim.uid))
        fitting = [each for each in named if each.could_hold(claim.grade)]
        return min(fitting, key=lambda each: (not each.claim_uid, each.grade.size, each.key), default=None)

    def match(self, grades: Sequence[Grade], row: int) -> list[str]:
        """For each in turn, the smallest free volume that is left for it on a node, or else nothing."""
        chosen: list[str] = []
        for grade in grades:
            shelves = self._layout(grade.storage_class).get(row, ())
            offers = [offer for shelf in shelves if (offer := self._smallest(shelf, grade, chosen))]
            chosen.append(min(offers)[1] if offers else "")
        return chosen

    def matched(self, grades: tuple[Grade, ...]) -> Mask:
        """For each, the nodes on which `match` finds it a volume."""
        layouts = [self._layout(name) for name in {grade.storage_class for grade in grades}]
        if not any(layouts):
            return np.zeros((len(grades), self.model.nodes.size), np.bool_)
        by_shelves: dict[tuple[int, ...], list[bool]] = {}

        def judge(row: int) -> list[bool]:
            shelves = tuple([id(shelf) for layout in layouts for shelf in layout.get(row, ())])
            if shelves not in by_shelves:
                by_shelves[shelves] = [bool(name) for name in self.match(grades, row)]
            return by_shelves[shelves]

        return self._matched.get(grades, len(grades), judge) > 0

    def largest(self, storage_class: str) -> Amounts:
        """The largest volume that could be made for each node."""
        nodes = self.model.nodes
        version, sizes = self._largest.get(storage_class, (-1, None))
        if sizes is None or version != nodes.version:
            sizes = np.zeros(nodes.size, np.int64)
            for capacity in sorted(self._capacities[storage_class].values(), key=lambda each: each.largest):
                sizes[rows_within(nodes, (capacity.selector,))] = capacity.largest
            self._largest[storage_class] = nodes.version, sizes
        return sizes

    def record_changed(self, old: Record | None, new: Record | None) -> None:
        _FOLLOWERS[type(old or new)](self, old, new)

    def _follow_allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        before, after = held_promises(old), held_promises(new)
        if before == after:
            return
        for promise in before:
            assert old
            self._promises.remove(promise.claim, old.key)
            self.model.signal((VolumeClaim, promise.claim))
            if promise.volume:
                self._promised.remove(promise.volume, old.key)
        for promise in after:
            assert new
            self._promises.add(promise.claim, new.key, promise)
            if promise.volume:
                self._promised.add(promise.volume, new.key, None)
        for promise in (*before, *after):
            self._restock(promise.volume)

    def _follow_volume(self, old: Volume | None, new: Volume | None) -> None:
        if old and old.claim:
            self._set_aside.remove(old.claim, old.key)
        if new and new.claim:
            self._set_aside.add(new.claim, new.key, new)
        for volume in filter(None, (old, new)):
            if volume.claim:
                self.model.signal((VolumeClaim, volume.claim))
            self._restock(volume.key)

    def _follow_claim(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if old and not old.volume:
            wanted = self._wanted[old.grade.storage_class]
            wanted.remove(old.grade, old.key)
            if not wanted:
                del self._wanted[old.grade.storage_class]
        if new and not new.volume:
            self._wanted.setdefault(new.grade.storage_class, Multimap()).add(new.grade, new.key, None)

    def _follow_capacity(self, old: StorageCapacity | None, new: StorageCapacity | None) -> None:
        if old:
            self._capacities.remove(old.storage_class, old.key)
            self._largest.pop(old.storage_class, None)
        if new:
            self._capacities.add(new.storage_class, new.key, new)
            self._largest.pop(new.storage_class, None)
            same = old and (old.storage_class, old.selector) == (new.storage_class, new.selector)
            before = old.largest if old and same else 0
            for grade in self._wanted.get(new.storage_class, ()):
                if before < grade.size <= new.largest:
                    self.model.signal(grade)

    def _restock(self, name: str) -> None:
        old, new = self._free.get(name), self._volumes.get(name)
        if new and (new.claim or new.terminating or not new.available or name in self._promised):
            new = None
        if old is new:
            return
        if old:
            del self._free[name]
            shelf = self._shelves[old.grade.storage_class][old.reach]
            del shelf[bisect_left(shelf, (old.grade.size, name))]
        if new:
            self._free[name] = new
            shelves = self._shelves.setdefault(new.grade.storage_class, {})
            if new.reach not in shelves:
                self._layouts.pop(new.grade.storage_class, None)
            insort(shelves.setdefault(new.reach, []), (new.grade.size, name))
            for grade in self._wanted.get(new.grade.storage_class, ()):
                if new.suits(grade):
                    self.model.signal(grade)
        if self._matched:
            for volume in filter(None, (old, new)):
                self._matched.outdate(rows_within(self.model.nodes, volume.reach).tolist())

    def _layout(self, storage_class: str) -> dict[int, list[Shelf]]:
        nodes = self.model.nodes
        version, layout = self._layouts.get(storage_class, (-1, {}))
        if version != nodes.version:
            stocked = {reach: shelf for reach, shelf in self._shelves.get(storage_class, {}).items() if shelf}
            layout = {}
            for reach, shelf in stocked.items():
                for row in rows_within(nodes, reach).tolist():
                    layout.setdefault(row, []).append(shelf)
            self._shelves[storage_class], self._layouts[storage_class] = stocked, (nodes.version, layout)
        return layout

    def _smallest(self, shelf: Shelf, grade: Grade, taken: Sequence[str]) -> tuple[int, str] | None:
        for place in range(bisect_left(shelf, (grade.size, "")), len(shelf)):
            name = shelf[place][1]
            if name not in taken and self._free[name].suits(grade):
                return shelf[place]
        return None


_FOLLOWERS: dict[type, Callable[[AvailableVolumes, Any, Any], None]] = {
    Allocation: AvailableVolumes._follow_allocation,
    Volume: AvailableVolumes._follow_volume,
    VolumeClaim: AvailableVolumes._follow_claim,
    StorageCapacity: AvailableVolumes._follow_capacity,
}
