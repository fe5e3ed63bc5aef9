"""Which of a gang's subgroups could start, and which of them together would give it its minimum."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.pod_sets import Lack
from pgsched.model.resources import dominant_share, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import HELD, PENDING, Task
from pgsched.model.waits import Code, Wait

_MOST_CHOICES = 128
_MOST_PLACEMENTS = 8192
"""Over all the choices that are tried, so a large gang has fewer."""


class Startable(NamedTuple):
    """A subgroup that is not whole, and has the pending pods to be."""

    name: str
    tasks: list[Task]
    kind: Hashable
    """Those of one kind would fare the same."""


def startable(session: Session, app: App) -> list[Startable]:
    """Those that have lost members come first, and those that could not fit even alone come last."""
    having, sets, ranks = (HELD, *app.counting), app.sets, session.hooks.all["task_order"]
    pending: dict[str, list[Task]] = {}
    for task in sorted(app.pending.values(), key=session.hooks.task_key):
        if name := sets.subgroup_of.get(task.member.role):
            pending.setdefault(name, []).append(task)

    @cache
    def slots(shape: Shape) -> int:
        return int(session.fit.slots(shape).sum())

    found: list[tuple[SortKey, Startable]] = []
    for name, tasks in pending.items():
        if not 0 < (lacking := app.subgroup_lacks(name, *having)) <= len(tasks):
            continue
        is_new = lacking == sets.subgroups[name]
        shapes = Counter(task.shape for task in tasks if not task_obstacle(session, task))
        is_unfit = sum(min(count, slots(shape)) for shape, count in shapes.items()) < lacking
        size = dominant_share(total_of(task.shape.requests for task in tasks[:lacking]), session.model.nodes.total)
        is_plain = is_new and shapes.total() == len(tasks) and not any(map(_is_tied, tasks))
        members = Counter((task.shape, sets.by_name[task.member.role].also_in) for task in tasks)
        kind = (sets.parents.get(name), lacking, frozenset(members.items())) if is_plain else name
        found.append(((is_unfit, is_new, *[rank(tasks[0]) for rank in ranks], size), Startable(name, tasks, kind)))
    return [each for _, each in sorted(found, key=lambda each: each[0])]


def _is_tied(task: Task) -> bool:
    needs = task.shape.constraints
    return bool(task.pod.claims or task.pod.resource_claims or needs.near or needs.apart or needs.spreads)


def choices(session: Session, app: App, blamed: Callable[[], str] = str) -> Iterator[tuple[str, ...]]:
    """Sets of subgroups to start for the gang's minimum, each on the premise that those before it have failed.

    Any that succeeds has fewer of some kind than one that failed. The kind of the `blamed` subgroup is cut first.
    There is at least one choice, which is empty if no subgroup is needed or if too few have their pods.
    """
    candidates = startable(session, app) if app.sets.subgroups else []
    tried: set[tuple[str, ...]] = set()
    most = max(2, min(_MOST_CHOICES, _MOST_PLACEMENTS // max(app.minimum, 1)))
    # The pods of no subgroup count at first. If they are what does not fit, subgroups may do in their place.
    # So do a subgroup's pods beyond its size, for which further subgroups may do.
    for others, counted in product((app.placeable(), ()), _countings(app, candidates)) if candidates else ():
        have = app.by_role(HELD, *app.counting) + Counter(task.member.role for task in others)
        stack, seen = [dict[Hashable, int]()], set[Hashable]()
        while stack and len(seen) < 4 * most and len(tried) < most:
            if (key := frozenset((caps := stack.pop()).items())) in seen:
                continue
            seen.add(key)
            if (chosen := _enough(app, have, list(_within(caps, counted)))) is None:
                continue
            if (names := tuple(each.name for each in chosen)) not in tried:
                tried.add(names)
                yield names
            kinds, culprit = Counter(each.kind for each in chosen), blamed()
            first = [each.kind for each in chosen if each.name == culprit]
            stack += [caps | {kind: kinds[kind] - 1} for kind in (*kinds, *first)]
    if not tried:
        yield ()


def _countings(app: App, candidates: list[Startable]) -> list[list[Startable]]:
    """With all their pods and, if that is fewer, with only those that make them whole."""
    having = HELD, *app.counting
    least = [each._replace(tasks=each.tasks[: app.subgroup_lacks(each.name, *having)]) for each in candidates]
    return [candidates] if least == candidates else [candidates, least]


def _within(caps: dict[Hashable, int], candidates: Iterable[Startable]) -> Iterator[Startable]:
    kinds = Counter[Hashable]()
    for each in candidates:
        kinds[each.kind] += 1
        if kinds[each.kind] <= caps.get(each.kind, kinds[each.kind]):
            yield each


def _enough(app: App, by_role: Counter[str], candidates: Sequence[Startable]) -> list[Startable] | None:
    """The first that meet every minimum beside these pods: those that each set needs in number, then for its size."""
    sets, chosen, by_role = app.sets, dict[str, Startable](), by_role.copy()
    pods, whole = sets.usable(by_role)

    def take(each: Startable) -> None:
        chosen[each.name] = each
        whole[sets.parents.get(each.name, "")] += 1
        by_role.update(task.member.role for task in each.tasks)
        for role in sets.roles_in(each.name):
            for name in "", *app.sets_of(role):
                pods[name] += by_role[role]

    for each in candidates:
        if (parent := sets.parents.get(each.name)) and whole[parent] < sets.by_name[parent].min_children:
            take(each)
    for name, need in (*sets.minimums.items(), ("", sets.minimum)):
        for each in candidates:
            if pods[name] >= need:
                break
            if each.name not in chosen and any(name in ("", *app.sets_of(task.member.role)) for task in each.tasks):
                take(each)
    return None if sets.lacks(by_role) else list(chosen.values())


def too_few_pods(app: App, lack: Lack) -> Wait:
    """For a set that lacks pods. It names the subgroup in that set which is nearest to having its own, if any is."""
    (name, have, need), sets = lack, app.sets
    short = {
        each: lacking
        for each, size in sets.subgroups.items()
        if 0 < (lacking := app.subgroup_lacks(each, PENDING, HELD, *app.counting)) < size
        if name in ("", *app.sets_of(each))
    }
    if short:
        name = min(short, key=short.__getitem__)
        have, need = sets.subgroups[name] - short[name], sets.subgroups[name]
    elif not (name and sets.by_name[name].min_children):
        return Wait(Code.GANG_INCOMPLETE, name, have=have, need=need)
    return Wait(Code.GANG_INCOMPLETE, have=have, need=need, subgroup=name)
