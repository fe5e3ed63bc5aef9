"""The filters that turn on other pods, and that evicting those can therefore lift."""

from collections.abc import Iterable, Iterator

import numpy as np

from pgsched.engine.allocators.reach import only
from pgsched.engine.allocators.volumes.mounts import SLOTS, Mounts, Slot
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import ROOM, Model
from pgsched.model.tasks import Task
from pgsched.model.volumes import VolumeClaim

ALWAYS_IGNORED = ("rancher.io/local-path", "hostpath.csi.k8s.io")


def disk_conflicts(model: Model, task: Task) -> Iterator[Ruling]:
    users = model.index(Mounts).disk_users
    taken = [
        node
        for identity, reads in task.shape.constraints.disks
        for other_reads in ((False,) if reads else (False, True))
        for other, node in users[identity, other_reads].items()
        if not other.assumed_gone
    ]
    if taken:
        yield Ruling("disk_conflict", only(model.nodes, *taken), curable=True, conflict=True, personal=False)


def claims_in_use(model: Model, task: Task, claims: Iterable[VolumeClaim]) -> Iterator[Ruling]:
    """A pod that evicts the user of a ReadWriteOncePod claim takes its node, and so waits until it has gone."""
    for claim in claims:
        if "ReadWriteOncePod" not in claim.grade.access_modes:
            continue
        users = {other: node for other, node in model.index(Mounts).claim_users[claim.key].items() if other is not task}
        if not users:
            continue
        theirs = only(model.nodes, *users.values())
        topics = tuple((ROOM, other.node_usage.row) for other in users if other.node_usage)
        yield Ruling("claim_in_use", ~theirs, topics=topics, conflict=True)
        if topics:
            yield Ruling("claim_in_use", theirs, topics=topics, curable=True, conflict=True)


def attach_limits(model: Model, task: Task) -> Iterator[Ruling]:
    mounts = model.index(Mounts)
    for driver, slots in _limited_slots(model, task).items():
        spare, leftover = mounts.spare(driver)
        more = np.full(model.nodes.size, len(slots))
        for slot in slots:
            if holders := mounts.holders(slot):
                more -= only(model.nodes, *holders)
        over = more > np.maximum(spare, 0)
        if over.any():
            topics = SLOTS, (SLOTS, driver)
            # Where a detachment is about to make room, nobody need be evicted.
            detaching = over & (more <= spare + leftover)
            yield Ruling("attach_limit", detaching, topics=topics, conflict=True)
            yield Ruling("attach_limit", over & ~detaching, topics=topics, curable=True, conflict=True)


def overfull_drivers(model: Model, task: Task) -> list[str]:
    """For a held task: the drivers that could not attach its volumes just now."""
    assert task.node_usage
    mounts, row = model.index(Mounts), task.node_usage.row
    return [
        driver
        for driver, slots in _limited_slots(model, task).items()
        if mounts.spare(driver)[0, row] < 0 and any(mounts.has_alone(slot, model.nodes.names[row]) for slot in slots)
    ]


def _limited_slots(model: Model, task: Task) -> dict[str, set[Slot]]:
    mounts, by_driver = model.index(Mounts), dict[str, set[Slot]]()
    if mounts.limited:
        for slot in mounts.slots(task.pod.namespace, task.pod.claims, task.shape.constraints.disks):
            driver = slot[0]
            if driver in mounts.limited and driver not in (*ALWAYS_IGNORED, *model.config.ignored_provisioners):
                by_driver.setdefault(driver, set()).add(slot)
    return by_driver
