"""Which CPUs a kubelet would pin for a pod, and whether its Topology Manager would admit that."""

from collections.abc import Sequence, Set
from itertools import accumulate

from pgsched.model.numa import RESTRICTED, SINGLE_CELL, Cpus, NumaReport


def align(report: NumaReport, free: Set[int], containers: Sequence[int]) -> list[Cpus] | None:
    """The CPUs that the pod would have in each cell that it uses. Each container is judged alone, in turn."""
    left, sizes = set(free), [len(cell) for cell in report.cells]
    for count in containers:
        cpus = narrowest(report.cells, left, count)
        if len(cpus) < count:
            return None
        width = sum(not cpus.isdisjoint(cell) for cell in report.cells)
        if width > {SINGLE_CELL: 1, RESTRICTED: _fewest(sizes, count)}.get(report.policy, width):
            return None
        left -= cpus
    return [own for cell in report.cells if (own := tuple(cpu for cpu in cell if cpu in free and cpu not in left))]


def narrowest(cells: Sequence[Cpus], among: Set[int], count: int) -> set[int]:
    """So many CPUs, or all that there are, from as few cells as can be. Among equals the lowest-numbered cells win."""
    offers = [[cpu for cpu in cell if cpu in among] for cell in cells]
    sizes = [len(offer) for offer in offers]
    count = min(count, sum(sizes))
    width = _fewest(sizes, count)
    for last in reversed(range(len(offers))):
        size, sizes[last] = sizes[last], 0
        if sum(sorted(sizes)[-width:]) < count:
            sizes[last] = size
    return set([cpu for offer, size in zip(offers, sizes, strict=True) if size for cpu in offer][:count])


def _fewest(sizes: Sequence[int], count: int) -> int:
    """How many cells of these sizes it takes to hold so many CPUs."""
    return 1 + sum(total < count for total in accumulate(sorted(sizes, reverse=True)))
