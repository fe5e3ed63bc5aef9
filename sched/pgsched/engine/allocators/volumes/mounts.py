"""Who uses which claim or disk on which node, and how many attach slots that leaves."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pgsched.engine.allocators.row_tables import RowTables
from pgsched.model.cluster import Index, Model
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Amounts
from pgsched.model.pods import ClaimUse
from pgsched.model.records import Record, RecordId
from pgsched.model.tasks import NodeUsage, Task
from pgsched.model.volumes import EBS_DRIVER, GCE_DRIVER, AttachLimits, Attachment, StorageClass, Volume, VolumeClaim

Slot = tuple[str, str]
"""A driver, and a volume's handle."""
Disks = tuple[tuple[str, bool], ...]

SLOTS = "attach slots"
"""`(SLOTS, driver)` is signalled when a node may have more, other than by a pod's leaving. `SLOTS` is for all."""

_UNLIMITED = 2**31
_INLINE_DRIVERS = {"ebs": EBS_DRIVER, "gce": GCE_DRIVER}


class _Taken(NamedTuple):
    used: Counter[Slot]
    attached: set[Slot]


class Mounts(Index):
    """A task that is assumed gone stays listed: its attachments would go with it, and it is still on its node."""

    kinds = (AttachLimits, VolumeClaim, Attachment, Volume, StorageClass)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.claim_users = Multimap[str, Task, str]()
        """The node of each."""
        self.disk_users = Multimap[tuple[str, bool], Task, str]()
        self.limited = Multimap[str, str, int]()
        """The limit for each driver and node."""
        self._mounting = Multimap[str, Task, NodeUsage]()
        self._listed: dict[Task, tuple[str, NodeUsage]] = {}
        self._attachments = Multimap[str, str, Attachment]()
        self._naming = Multimap[str, RecordId, None]()
        """The claims and attachments that name each volume."""
        self._taken: dict[str, _Taken] = {}
        self._holders = Multimap[Slot, str, None]()
        self._stale: set[str] = set()
        self._tables = RowTables(model.nodes)

    def slots(self, namespace: str, uses: tuple[ClaimUse, ...], disks: Disks) -> Iterator[Slot]:
        claims = self.model.all(VolumeClaim)
        for use in uses:
            if slot := self._slot(claims.get(f"{namespace}/{use.name}")):
                yield slot
        for identity, _ in disks:
            kind, _, handle = identity.partition("/")
            if kind in _INLINE_DRIVERS:
                yield _INLINE_DRIVERS[kind], handle

    def spare(self, driver: str) -> Amounts:
        """Two arrays: each node's free slots, and those taken by attachments that no pod there uses any more."""
        self._count()
        names, limits = self.model.nodes.names, self.limited[driver]

        def count(row: int) -> tuple[int, int]:
            used, attached = self._taken.get(names[row], ((), ()))
            leftover = sum(slot[0] == driver and slot not in used for slot in attached)
            return limits.get(names[row], _UNLIMITED) - sum(slot[0] == driver for slot in used) - leftover, leftover

        return self._tables.get(driver, 2, count)

    def holders(self, slot: Slot) -> list[str]:
        """The nodes on which it is taken already."""
        self._count()
        return list(self._holders[slot])

    def has_alone(self, slot: Slot, node: str) -> bool:
        """Whether one pod accounts for it there, and it is not attached yet."""
        self._count()
        taken = self._taken.get(node)
        return taken is not None and taken.used[slot] == 1 and slot not in taken.attached

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if not (usage.claims or usage.shape.constraints.disks):
            return
        if task in self._listed:
            node, old = self._listed[task]
            self._stale.add(node)
            if task.assumed_gone:
                return
            del self._listed[task]
            self._mounting.remove(node, task)
            for name in {use.name for use in old.claims}:
                self.claim_users.remove(f"{old.namespace}/{name}", task)
            for disk in set(old.shape.constraints.disks):
                self.disk_users.remove(disk, task)
        if sign > 0:
            node = self.model.nodes.names[usage.row]
            self._stale.add(node)
            self._listed[task] = node, usage
            self._mounting.add(node, task, usage)
            for use in usage.claims:
                self.claim_users.add(f"{usage.namespace}/{use.name}", task, node)
            for disk in usage.shape.constraints.disks:
                self.disk_users.add(disk, task, node)

    def record_changed(self, old: Record | None, new: Record | None) -> None:
        _FOLLOWERS[type(old or new)](self, old, new)

    def _follow_limits(self, old: AttachLimits | None, new: AttachLimits | None) -> None:
        after = new.by_driver if new else {}
        if old:
            for driver, limit in old.by_driver.items():
                self.limited.remove(driver, old.key)
                if after.get(driver, _UNLIMITED) > limit:
                    self.model.signal((SLOTS, driver))
            self._tables.outdate_node(old.key)
        if new:
            for driver, limit in after.items():
                self.limited.add(driver, new.key, limit)
            self._tables.outdate_node(new.key)

    def _follow_claim(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if old:
            self._naming.remove(old.volume, (VolumeClaim, old.key))
            if old.key in self.claim_users and (before := self._slot(old)):
                after = self._slot(new)
                if not after or after[0] != before[0]:
                    self.model.signal((SLOTS, before[0]))
        if new:
            self._naming.add(new.volume, (VolumeClaim, new.key), None)
        for claim in filter(None, (old, new)):
            self._stale.update(self.claim_users[claim.key].values())

    def _follow_attachment(self, old: Attachment | None, new: Attachment | None) -> None:
        if old:
            self._attachments.remove(old.node, old.key)
            self._naming.remove(old.volume, (Attachment, old.key))
            self._stale.add(old.node)
            self.model.signal((SLOTS, old.driver))
        if new:
            self._attachments.add(new.node, new.key, new)
            self._naming.add(new.volume, (Attachment, new.key), None)
            self._stale.add(new.node)

    def _follow_volume(self, old: Volume | None, new: Volume | None) -> None:
        if old and new and (old.driver, old.handle) == (new.driver, new.handle):
            return
        volume, attachments = old or new, self.model.all(Attachment)
        assert volume
        for kind, key in self._naming[volume.key]:
            if nodes := [attachments[key].node] if kind is Attachment else list(self.claim_users[key].values()):
                self._stale.update(nodes)
                self.model.signal(SLOTS)

    def _follow_class(self, old: StorageClass | None, new: StorageClass | None) -> None:
        self._stale.update(self._mounting)
        if old:
            self.model.signal((SLOTS, old.driver))

    def _slot(self, claim: VolumeClaim | None) -> Slot | None:
        if claim is None:
            return None
        if volume := self.model.all(Volume).get(claim.volume):
            return (volume.driver, volume.handle) if volume.driver else None
        storage_class = self.model.all(StorageClass).get(claim.grade.storage_class)
        return (storage_class.driver, f"for claim {claim.key}") if storage_class and storage_class.driver else None

    def _count(self) -> None:
        """Nothing is counted until a limit applies to some pod."""
        volumes = self.model.all(Volume)
        for node in self._stale:
            used, going = Counter[Slot](), set[Slot]()
            for task, usage in self._mounting[node].items():
                slots = set(self.slots(usage.namespace, usage.claims, usage.shape.constraints.disks))
                (going if task.assumed_gone else used).update(slots)
            attached = {
                (each.driver, volume.handle)
                for each in self._attachments[node].values()
                if (volume := volumes.get(each.volume)) and volume.driver
            }
            attached -= going - used.keys()
            old = self._taken.pop(node, None)
            before, after = old.attached.union(old.used) if old else set(), attached.union(used)
            for slot in before - after:
                self._holders.remove(slot, node)
            for slot in after - before:
                self._holders.add(slot, node, None)
            if after:
                self._taken[node] = _Taken(used, attached)
            self._tables.outdate_node(node)
        self._stale.clear()


_FOLLOWERS: dict[type, Callable[[Mounts, Any, Any], None]] = {
    AttachLimits: Mounts._follow_limits,
    VolumeClaim: Mounts._follow_claim,
    Attachment: Mounts._follow_attachment,
    Volume: Mounts._follow_volume,
    StorageClass: Mounts._follow_class,
}
