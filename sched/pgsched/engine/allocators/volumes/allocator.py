"""Keeps pods to the nodes on which their volumes can be had, and binds claims that wait for a first consumer."""

from collections.abc import Iterable, Iterator

from pgsched.engine.allocators.reach import outside_zones, within
from pgsched.engine.allocators.volumes import claims, holds, sharing
from pgsched.engine.allocators.volumes.first_consumer import Unbound
from pgsched.engine.allocators.volumes.mounts import SLOTS
from pgsched.engine.framework.allocator import Allocator
from pgsched.engine.plugin import Ruling
from pgsched.model.apps import App
from pgsched.model.cluster import ROOM
from pgsched.model.decisions import Promise
from pgsched.model.effects import Refusal
from pgsched.model.nodes import Mask, Scores
from pgsched.model.tasks import Status, Task
from pgsched.model.volumes import ClaimVolume, SelectNode, Volume
from pgsched.model.waits import Code, Wait


class Volumes(Allocator):
    def bears_on(self, task: Task) -> bool:
        return bool(task.pod.claims or task.shape.constraints.disks)

    def pre_predicate(self, task: Task) -> Wait | None:
        if not task.pod.claims:
            return None
        self.session.retry_on(*claims.topics_of(self.model, task.pod))
        return claims.obstacle(self.model, task.pod)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        return self._rulings(task) if self.bears_on(task) else ()

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        return unbound.scores() if task.pod.claims and (unbound := self._unbound(task)) else None

    def promise(self, task: Task, row: int) -> Promise | None:
        return Promise(unbound.promises(row)) if task.pod.claims and (unbound := self._unbound(task)) else None

    def prepare(self, task: Task) -> None:
        holds.start(self.session, task)

    def advance(self, app: App) -> None:
        if self.model.held and app.count(Status.HELD):
            for task in [task for task in app.tasks.values() if task.status is Status.HELD and task.pod.claims]:
                holds.review(self.session, task)

    def bind_ready(self, task: Task) -> Wait | None:
        allocation, usage = task.allocation, task.node_usage
        assert allocation and usage
        if task.pod.claims and not holds.is_complete(self.session, task):
            return Wait(Code.VOLUMES_BINDING, allocation.node)
        # Victims' volumes are detached some time after they have gone.
        mounts = task.pod.claims or task.shape.constraints.disks
        if mounts and allocation.after and (drivers := sharing.overfull_drivers(self.model, task)):
            for topic in (SLOTS, (ROOM, usage.row), *((SLOTS, driver) for driver in drivers)):
                self.session.revisit_on(topic, task.app)
            return Wait(Code.VICTIMS_LEAVING, allocation.node)
        return None

    def refused(self, refusal: Refusal) -> None:
        if refusal.effect in (ClaimVolume.__name__, SelectNode.__name__):
            holds.write_refused(self.session, refusal)

    def open(self) -> None:
        holds.forget_setbacks(self.session)

    def close(self) -> None:
        for ended in self.session.releases():
            holds.withdraw_writes(self.session, ended.allocation)

    def _rulings(self, task: Task) -> Iterator[Ruling]:
        """In kube-scheduler's order, so that a node counts under the same cause."""
        model, nodes, volumes = self.model, self.model.nodes, self.model.all(Volume)
        found = claims.claims_of(model, task.pod)
        if task.shape.constraints.disks:
            yield from sharing.disk_conflicts(model, task)
        yield from sharing.claims_in_use(model, task, found)
        yield from sharing.attach_limits(model, task)
        bound = [volumes[claim.volume] for claim in found if claim.bound and claim.volume in volumes]
        for volume in bound:
            if volume.reach is not None:
                yield Ruling("volume_node_affinity", ~within(nodes, volume.reach), conflict=True)
        if waiting := [claim for claim in found if not claim.bound]:
            yield from Unbound(model, task, waiting).rulings()
        for volume in bound:
            if volume.zones:
                yield Ruling("volume_zone", outside_zones(nodes, volume.zones), conflict=True)

    def _unbound(self, task: Task) -> Unbound | None:
        waiting = [claim for claim in claims.claims_of(self.model, task.pod) if not claim.bound]
        return Unbound(self.model, task, waiting) if waiting else None


ALLOCATOR = Volumes
