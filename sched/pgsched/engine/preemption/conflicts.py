"""The victims that anti-affinity keeps a preemptor from, on whichever node of its domain they are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pgsched.engine.placement.filters.scopes import covers
from pgsched.model.cluster import Model
from pgsched.model.constraints import PodTerm
from pgsched.model.tasks import Task


def repelling(
    model: Model, placed: Sequence[Task], victims: Sequence[Task], rows: Mapping[Task, int]
) -> dict[Task, list[Task]]:
    """For each placed task that has any. It may not bind before they have gone."""
    found = defaultdict[Task, list[Task]](list)
    for task, victim in _conflicts(model, placed, victims, rows):
        found[task].append(victim)
    for victim, task in _conflicts(model, victims, placed, rows):
        found[task].append(victim)
    return found


def _conflicts(
    model: Model, owners: Sequence[Task], others: Sequence[Task], rows: Mapping[Task, int]
) -> Iterator[tuple[Task, Task]]:
    """Each owner of a term, with each of the others that it covers in the same domain."""
    holders = defaultdict[str, defaultdict[int, defaultdict[PodTerm, list[Task]]]](
        lambda: defaultdict(lambda: defaultdict(list))
    )
    for owner in owners:
        for term in owner.shape.constraints.apart:
            if domain := int(model.nodes.domains(term.topology_key)[0][rows[owner]]):
                holders[term.topology_key][domain][term].append(owner)
    for key, by_domain in holders.items():
        for other in others:
            for term, its_owners in by_domain[int(model.nodes.domains(key)[0][rows[other]])].items():
                if covers(model, term, other.pod):
                    yield from ((owner, other) for owner in its_owners)
