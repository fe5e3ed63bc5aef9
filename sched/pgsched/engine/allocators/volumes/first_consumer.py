"""How claims that wait for their first consumer would get volumes on each node: an existing one, or else a new one."""

from collections.abc import Iterator

import numpy as np

from pgsched.engine.allocators.reach import only, within
from pgsched.engine.allocators.volumes.available import AvailableVolumes
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import Model
from pgsched.model.decisions import VolumePromise
from pgsched.model.nodes import Mask, Scores
from pgsched.model.tasks import Task
from pgsched.model.volumes import ZONE, CapacityTracking, Setbacks, StorageClass, Volume, VolumeClaim

_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
_DECISIVE = 10_000.0
"""A score that outweighs every ordinary preference."""


class Unbound:
    """One task's unbound claims."""

    def __init__(self, model: Model, task: Task, claims: list[VolumeClaim]) -> None:
        self.model, self.task, self.available = model, task, model.index(AvailableVolumes)
        self.claims = sorted(claims, key=lambda claim: claim.grade.size)
        self.settled: dict[str, VolumePromise] = {}
        """For the claims whose volume or node has been chosen already."""
        self.set_aside: dict[str, Volume] = {}
        self.open: list[VolumeClaim] = []
        for claim in self.claims:
            if promise := self.available.promise_for(claim.key):
                self.settled[claim.key] = promise
            elif claim.selected_node:
                self.settled[claim.key] = VolumePromise(claim.key, node=claim.selected_node, version=claim.version)
            elif volume := self.available.set_aside_for(claim):
                self.set_aside[claim.key] = volume
            else:
                self.open.append(claim)

    def rulings(self) -> Iterator[Ruling]:
        nodes, grades = self.model.nodes, tuple(claim.grade for claim in self.open)
        existing = {key: within(nodes, volume.reach) for key, volume in self.set_aside.items()}
        if grades:
            existing.update(zip((claim.key for claim in self.open), self.available.matched(grades), strict=True))
        for claim in self.claims:
            if claim.key in self.settled:
                yield from self._following(claim, self.settled[claim.key])
            else:
                yield from self._provisioning(claim, ~existing[claim.key])

    def promises(self, row: int) -> tuple[VolumePromise, ...]:
        nodes, volumes = self.model.nodes, self.model.all(Volume)
        names = self.available.match([claim.grade for claim in self.open], row)
        chosen = {claim.key: volumes[name] for claim, name in zip(self.open, names, strict=True) if name}
        chosen |= {key: volume for key, volume in self.set_aside.items() if within(nodes, volume.reach)[row]}

        def promise(claim: VolumeClaim) -> VolumePromise:
            if volume := chosen.get(claim.key):
                return VolumePromise(claim.key, volume.key, version=volume.version)
            return VolumePromise(claim.key, node=nodes.names[row], version=claim.version)

        return tuple(self.settled.get(claim.key) or promise(claim) for claim in self.claims)

    def scores(self) -> Scores:
        """Towards a volume that is set aside, and away from where a provisioner refused, the latest most."""
        nodes = self.model.nodes
        scores = np.zeros(nodes.size)
        for volume in self.set_aside.values():
            scores += within(nodes, volume.reach)
        for claim in self.open:
            if refused := self.model.all(Setbacks).get(claim.key):
                zones, _ = nodes.domains(ZONE)
                for rank, name in enumerate(refused.nodes, 1):
                    if (row := nodes.row_of.get(name)) is not None:
                        scores[row] -= len(refused.nodes) * rank
                        if zones[row]:
                            scores -= zones == zones[row]
        return scores * _DECISIVE

    def _following(self, claim: VolumeClaim, promise: VolumePromise) -> Iterator[Ruling]:
        nodes = self.model.nodes
        if promise.volume:
            volume = self.model.all(Volume).get(promise.volume)
            yield Ruling("no_volume", ~within(nodes, volume.reach if volume else ()))
            return
        app = self.task.app
        # Kept to one node, a gang that shares a new volume might never fit, and so the volume never be made.
        # Whether its members can reach the volume is checked when there is one.
        if not (app.minimum > 1 and _SHARED_MODES.intersection(claim.grade.access_modes) and app.lacks_room()):
            yield Ruling("no_volume", ~only(nodes, promise.node))
        yield from self._provisioning(claim, nodes.present, promised=promise is self.available.promise_for(claim.key))

    def _provisioning(self, claim: VolumeClaim, needed: Mask, promised: bool = False) -> Iterator[Ruling]:
        """For the nodes on which the claim would need a new volume."""
        model, grade = self.model, claim.grade
        storage_class = model.all(StorageClass).get(grade.storage_class)
        if not (storage_class and storage_class.provisioner):
            yield Ruling("no_volume", needed, topics=(grade,))
            return
        if storage_class.reach is not None:
            yield Ruling("no_volume", needed & ~within(model.nodes, storage_class.reach), topics=(grade,))
        if storage_class.provisioner in model.all(CapacityTracking) and not promised:
            short = needed & (self.available.largest(storage_class.key) < grade.size)
            yield Ruling("storage_capacity", short, topics=(grade, (CapacityTracking, storage_class.provisioner)))
