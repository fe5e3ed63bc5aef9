"""A gang's tree, laid out for look-ups by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from pgsched.model.workload import NO_GANG, PodSet

Lack = tuple[str, int, int]
"""A pod set's name, which is empty for the root, how many pods it has, and how many it needs."""


class PodSets:
    """A subgroup is an `optional` set. None is inside another, and none has a minimum below it."""

    __slots__ = ("by_name", "holders", "minimum", "minimums", "parents", "subgroup_of", "subgroups")

    def __init__(self, gang: PodSet) -> None:
        self.minimum = gang.minimum
        self.by_name = {each.name: each for each in gang.descendants()}
        """Those below the root. Each comes after its children."""
        self.parents = {child.name: name for name, each in self.by_name.items() for child in each.children}
        """Without the root's own children."""
        self.holders = {name: self._holders(name) for name in self.by_name}
        """By role: the sets that hold its pods, the innermost first."""
        self.subgroups = {name: each.size for name, each in self.by_name.items() if each.optional}
        self.subgroup_of = {
            role: name for role, names in self.holders.items() for name in names if name in self.subgroups
        }
        self.minimums = {name: each.minimum for name, each in self.by_name.items() if name not in self.subgroup_of}
        """Of the sets that the gang cannot start without."""

    def roles_in(self, name: str) -> list[str]:
        return [name, *(each.name for each in self.by_name[name].descendants())]

    def _holders(self, role: str) -> tuple[str, ...]:
        names: dict[str, None] = {}
        for name in role, self.by_name[role].also_in:
            while name:
                names[name], name = None, self.parents.get(name, "")
        return tuple(names)

    def partial(self, by_role: Mapping[str, int]) -> dict[str, int]:
        """The subgroups that have some of these pods but too few, each with how many it lacks."""
        lacking: dict[str, int] = {}
        for role, count in by_role.items():
            if count and (name := self.subgroup_of.get(role)):
                lacking[name] = lacking.get(name, self.subgroups[name]) - count
        return {name: count for name, count in lacking.items() if count > 0}

    def usable(self, by_role: Mapping[str, int]) -> tuple[Counter[str], Counter[str]]:
        """By set: how many of these pods it has that are in no partial subgroup, and how many whole subgroups."""
        partial, pods, whole = self.partial(by_role), Counter[str](), set[str]()
        for role, count in by_role.items():
            if count and (subgroup := self.subgroup_of.get(role, "")) not in partial:
                whole.add(subgroup)
                for name in "", *self.holders.get(role, ()):
                    pods[name] += count
        return pods, Counter(self.parents.get(name, "") for name in whole if name)

    def lacks(self, by_role: Mapping[str, int]) -> Lack | None:
        """The first minimum that so many pods of each role miss."""
        pods, whole = self.usable(by_role)
        if pods[""] < self.minimum:
            return "", pods[""], self.minimum
        for name, need in self.minimums.items():
            if missing := max(self.by_name[name].min_children - whole[name], 0):
                size = min((child.size for child in self.by_name[name].children), default=1)
                return name, pods[name], max(need, pods[name] + missing * size)
            if pods[name] < need:
                return name, pods[name], need
        return None


NO_SETS = PodSets(NO_GANG)
