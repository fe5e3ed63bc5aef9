"""A gang's tree, laid out for look-ups by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from pgsched.model.workload import NO_GANG, PodSet

Lack = tuple[str, int, int]
"""A pod set's name, which is empty for the root, how many pods it has, and how many it needs."""


class PodSets:
    """A subgroup is an `optional` set. None is inside another, and none has a minimum below it."""

    __slots__ = ("by_name", "gang", "holders", "minimum", "minimums", "parents", "subgroup_of", "subgroups")

    def __init__(self, gang: PodSet) -> None:
        self.gang, self.minimum = gang, gang.minimum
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

    def _holders(self, role: str) -> tuple[str, ...]:
        names = {}
        for name in role, self.by_name[role].also_in:
            while name:
                names[name], name = None, self.parents.get(name, "")
        return tuple(names)

    def in_subgroups(self, by_role: Mapping[str, int]) -> Counter[str]:
        found = Counter[str]()
        for role, count in by_role.items():
            if role in self.subgroup_of:
                found[self.subgroup_of[role]] += count
        return found

    def lacks(self, by_role: Mapping[str, int]) -> Lack | None:
        """The first minimum that so many pods of each role miss. A subgroup's pods count only if it is whole."""
        whole = {name for name, count in self.in_subgroups(by_role).items() if count >= self.subgroups[name]}
        children, have = Counter(self.parents.get(name, "") for name in whole), Counter[str]()
        for role, count in by_role.items():
            if role not in self.subgroup_of or self.subgroup_of[role] in whole:
                for name in "", *self.holders.get(role, ()):
                    have[name] += count
        if have[""] < self.minimum:
            return "", have[""], self.minimum
        for name, need in self.minimums.items():
            if missing := max(self.by_name[name].min_children - children[name], 0):
                size = min((child.size for child in self.by_name[name].children), default=1)
                return name, have[name], max(need, have[name] + missing * size)
            if have[name] < need:
                return name, have[name], need
        return None


NO_SETS = PodSets(NO_GANG)
