"""Adds to a declared gang the pod sets that follow from its pods: subgroups by label, slices, and groups of sets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from msgspec.structs import replace

from pgsched.model.constraints import Labels, matches
from pgsched.model.pod_sets import PodSets
from pgsched.model.pods import Member
from pgsched.model.subgroups import MOST_DERIVED_SETS
from pgsched.model.tasks import HAS_ROOM, LEAVING, SUCCEEDED, Task
from pgsched.model.workload import PodSet, Slices, SubgroupPolicy

_MAIN = "main"
"""Names the set of pods that have no role."""

_Values = tuple[str, ...]


class Conflict(Exception):
    """The pods ask for what cannot be had. Their gang waits."""


class DerivedSets:
    def __init__(
        self,
        gang: PodSet,
        policies: Sequence[SubgroupPolicy],
        members: Mapping[Task, Member],
        old_roles: Mapping[str, str],
        is_owners: bool,
    ) -> None:
        """An owner's gang has the sizes that it is sure to reach, without the pods that have succeeded."""
        declared = PodSets(gang)
        self._gang, self._members, self._old_roles, self._is_owners = gang, members, old_roles, is_owners
        self._sets, self._parents = dict(declared.by_name), dict(declared.parents)
        self._most = len(self._sets) + MOST_DERIVED_SETS
        self.roles: dict[str, str] = {}
        """By UID: the innermost set of each pod that has a part in any of this."""
        selected: dict[str, dict[_Values, list[Task]]] = {policy.name: {} for policy in policies}
        sliced: dict[str, list[Task]] = {}
        grouped: dict[str, dict[str, None]] = {}
        for task, member in members.items():
            name, values = _selecting(policies, task.pod.labels)
            if name and member.slices:
                raise Conflict(f"pod {task.pod.name} asks for slices, but is in a subgroup of the policy {name}")
            if name or member.slices or member.set_group:
                role = self.roles[task.uid] = self._set_for(member)
                if name:
                    selected[name].setdefault(values, []).append(task)
                if member.slices:
                    sliced.setdefault(role, []).append(task)
                if member.set_group:
                    grouped.setdefault(member.set_group, {})[role] = None
        for policy in policies:
            self._add_subgroups(policy, selected[policy.name])
        for role, tasks in sliced.items():
            self._add_slices(role, tasks)
        for name, roles in grouped.items():
            self._add_group(name, list(roles))

    def keep(self, old: PodSets, roles: Iterable[str]) -> None:
        """The sets of members that are being made again stay, though they have no pods."""
        for role in roles:
            for name in reversed(old.holders.get(role, ())):
                each, parent = old.by_name[name], old.parents.get(name, "")
                if name not in self._sets and parent in self._sets and each.also_in in ("", *self._sets):
                    self._sets[name], self._parents[name] = each, parent

    def tree(self) -> PodSet:
        children: dict[str, list[str]] = {}
        for name in self._sets:
            children.setdefault(self._parents.get(name, ""), []).append(name)

        def filled(name: str, pod_set: PodSet) -> PodSet:
            return replace(pod_set, children=tuple(filled(each, self._sets[each]) for each in children.get(name, ())))

        return filled("", self._gang)

    def _add(self, pod_set: PodSet, parent: str) -> str:
        if pod_set.name in self._sets:
            raise Conflict(f"{pod_set.name} is the name of two of the gang's pod sets")
        if len(self._sets) >= self._most:
            raise Conflict(f"the gang's pods make more than {MOST_DERIVED_SETS:,} pod sets, which is the limit")
        self._sets[pod_set.name], self._parents[pod_set.name] = pod_set, parent
        return pod_set.name

    def _set_for(self, member: Member) -> str:
        """That of its role, which takes over the topology that it asks for. Empty if it needs none but the root."""
        topology = None if member.topology == self._gang.topology else member.topology
        if not (member.role in self._sets or topology or member.slices or member.set_group):
            return ""
        name = member.role or (f"{member.set_group}/{_MAIN}" if member.set_group else _MAIN)
        if name not in self._sets:
            self._add(PodSet(name), "")
        if topology and topology != self._sets[name].topology:
            if self._sets[name].topology:
                raise Conflict(f"the pods of {name} ask for different topologies")
            self._sets[name] = replace(self._sets[name], topology=topology)
        return name

    def _add_subgroups(self, policy: SubgroupPolicy, subgroups: Mapping[_Values, list[Task]]) -> None:
        """They go in their pods' role. If those have several, the roles cut across the subgroups."""
        roles = {self.roles[task.uid] for tasks in subgroups.values() for task in tasks}
        least = policy.min_subgroups
        whole = PodSet(f"{policy.name}/*", least * policy.size, min_children=least, overlaps=not roles)
        self._add(whole, min(roles) if len(roles) == 1 else "")
        for values in sorted(subgroups, key=lambda values: [(len(each), each) for each in values]):
            name = f"{policy.name}/{','.join(values) or 'all'}"
            self._add(PodSet(name, policy.size, topology=policy.topology, optional=True), whole.name)
            for task in subgroups[values]:
                role = self.roles[task.uid] if len(roles) > 1 else ""
                self.roles[task.uid] = inner = f"{name}/{role}" if role else name
                if inner not in self._sets:
                    self._add(PodSet(inner, also_in=role), name)
                    self._sets[role] = replace(self._sets[role], overlaps=True)

    def _add_slices(self, role: str, tasks: Sequence[Task]) -> None:
        asked = {slices for task in tasks if (slices := self._members[task].slices)}
        if len(asked) > 1:
            raise Conflict(f"the pods of {role} ask for different slices")
        slices, prefix = asked.pop(), f"{role}/slice-"
        if not slices.size:
            raise Conflict(f"the pods of {role} ask for slices, and give no size")
        cut = sorted(self._cut(slices, tasks, prefix).items())
        live = {index: its for index, its in cut if any(task.status is not SUCCEEDED for task in its)}
        sizes = {index: max(slices.size - sum(map(self._is_done, its)), 1) for index, its in live.items()}
        if live and (self._is_owners or max(live)):
            sizes[max(live)] = self._last_size(role, live, sizes)
        for index, its in live.items():
            name = self._add(PodSet(f"{prefix}{index}", sizes[index], topology=slices.topology, optional=True), role)
            self.roles |= {task.uid: name for task in its}

    def _is_done(self, task: Task) -> bool:
        return self._is_owners and task.status is SUCCEEDED

    def _last_size(self, role: str, slices: Mapping[int, list[Task]], sizes: Mapping[int, int]) -> int:
        """Where the gang's minimum ends within the last slice, the rest of that may never come."""
        last, sliced = max(slices), {task for its in slices.values() for task in its}
        others = [task for task in self._members if task not in sliced and _stays(task) and not self._is_done(task)]
        least_of_role = self._sets[role].minimum - sum(self._members[task].role == role for task in others)
        rest = max(least_of_role, self._gang.minimum - len(others)) - (sum(sizes.values()) - sizes[last])
        present = sum(_stays(task) and not self._is_done(task) for task in slices[last])
        return min(sizes[last], max(rest, present)) if rest > 0 else sizes[last]

    def _cut(self, slices: Slices, tasks: Sequence[Task], prefix: str) -> dict[int, list[Task]]:
        """By rank. Pods without one stay in a slice that has started or is full, and else fill the first vacancy."""
        cut: dict[int, list[Task]] = {}
        loose = []
        for task in tasks:
            rank, old = task.member.rank, self._old_roles.get(task.uid, "").removeprefix(prefix)
            if rank is not None:
                cut.setdefault(rank // slices.size, []).append(task)
            elif old.isdecimal() and self._old_roles[task.uid].startswith(prefix):
                cut.setdefault(int(old), []).append(task)
            elif task.status is not SUCCEEDED and _stays(task):
                loose.append(task)
        started = {index for index, its in cut.items() if any(task.status in HAS_ROOM for task in its)}
        for index, its in list(cut.items()):
            has_ranks = any(task.member.rank is not None for task in its)
            if not (index in started or has_ranks or sum(map(_stays, its)) >= slices.size):
                loose += [task for task in cut.pop(index) if task.status is not SUCCEEDED and _stays(task)]
        # Pods that were found running are cut in the order of their nodes' names, as neighbours' often are.
        loose.sort(
            key=lambda task: (not task.pod.node, task.pod.node, task.pod.created_at, task.pod.name), reverse=True
        )
        vacancies = chain(sorted(started), count())
        while loose:
            its = cut.setdefault(next(vacancies), [])
            its += [loose.pop() for _ in range(min(slices.size - sum(map(_stays, its)), len(loose)))]
        return cut

    def _add_group(self, name: str, roles: Sequence[str]) -> None:
        """It comes between the lowest set that holds all these and those of its children that hold any."""
        asked = [each for role in roles if (each := self._sets[role].topology)]
        if not asked:
            return
        topology, paths = max(asked, key=lambda each: each.required), [self._path(role) for role in roles]
        depth = len(set.intersection(*(set(path[:-1]) for path in paths)))
        group = self._add(PodSet(f"{name}/+", topology=topology), paths[0][depth - 1])
        for role, path in zip(roles, paths, strict=True):
            self._parents[path[depth]] = group
            if self._sets[role].topology == topology:
                self._sets[role] = replace(self._sets[role], topology=None)

    def _path(self, name: str) -> list[str]:
        """From the root."""
        return [*self._path(self._parents.get(name, "")), name] if name else [""]


def _selecting(policies: Iterable[SubgroupPolicy], labels: Labels) -> tuple[str, _Values]:
    """The name of the first policy that takes a pod, if any does, and the pod's values of its keys."""
    for policy in policies:
        if matches(policy.selector, labels) and all(values := tuple(labels.get(key, "") for key in policy.keys)):
            return policy.name, values
    return "", ()


def _stays(task: Task) -> bool:
    """A pod that is leaving has given up its place."""
    return task.status is not LEAVING and task.pod.gone_by is None
