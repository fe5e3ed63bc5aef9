"""Tries every node for every member in every order, and every set of victims, with the reference's filters."""

from collections import Counter
from itertools import chain, combinations, product
from typing import NamedTuple

from msgspec.structs import replace

from engine.world import GPU, World
from pgsched.model.groups import Group
from pgsched.model.pods import Pod
from placement.reference import Reference


class Damage(NamedTuple):
    """No plan is beaten by one that is worse in any of these."""

    jobs: int
    pods: int
    gpus: int

    def beats(self, other):
        return self != other and all(mine <= theirs for mine, theirs in zip(self, other, strict=True))


class Oracle:
    def __init__(self, records):
        self._reference = Reference(World(*records).model)
        self._running = self._reference.pods
        self._groups = {each.key: each for each in records if isinstance(each, Group)}
        self._gang = self._groups["default/g"]
        self._members = [each for each in records if isinstance(each, Pod) and each.app == self._gang.key]

    def fits(self, without=()):
        staying, seen = [pod for pod in self._running if pod.name not in without], set()

        def complete(placed):
            if self._has_minimum(placed):
                return True
            if (state := frozenset((pod.name, pod.node) for pod in placed)) in seen:
                return False
            seen.add(state)
            self._reference.pods = [*staying, *placed]
            waiting = [pod for pod in self._members if all(pod.name != other.name for other in placed)]
            if self._lacks_gpus(waiting, self._gang.min_member - len(placed)):
                return False
            options = [(pod, sorted(self._reference.fitting(pod))) for pod in waiting]
            if not any(pod.constraints.near or pod.constraints.spreads for pod in waiting):  # The order is all one.
                last = max((pod.name for pod in placed), default="")
                options = [(pod, hosts) for pod, hosts in options if pod.name > last and hosts]
                if not self._has_minimum([*placed, *(pod for pod, _ in options)]):
                    return False
            tries = (replace(pod, node=host) for pod, hosts in options for host in hosts)
            return any(complete([*placed, pod]) for pod in tries if self._shares_domain(pod, placed))

        return complete([])

    def damage(self, victims):
        pods = [pod for pod in self._running if pod.name in victims]
        sizes, lost = Counter(pod.app for pod in self._running), Counter(pod.app for pod in pods)
        return Damage(sum(lost[app] == sizes[app] for app in lost), len(pods), sum(pod.requests[GPU] for pod in pods))

    def victim_sets(self, whole_gangs=True):
        """Each job loses some of its surplus, or all its pods."""
        choices = []
        for key, declared in self._groups.items():
            if names := tuple(pod.name for pod in self._running if pod.app == key):
                surplus = chain.from_iterable(
                    combinations(names, n) for n in range(len(names) - declared.min_member + 1)
                )
                choices.append([*surplus, names] if whole_gangs else [*surplus])
        return [set(chain.from_iterable(each)) for each in product(*choices)]

    def better_than(self, victims, whole_gangs=True):
        """A set of victims that does less damage and is enough, if there is one."""
        damage, too_few = self.damage(victims), []
        for other in sorted(self.victim_sets(whole_gangs), key=len, reverse=True):
            if self.damage(other).beats(damage) and not any(other <= each for each in too_few):
                if self.fits(other):
                    return other
                too_few.append(other)
        return None

    def _lacks_gpus(self, waiting, lacking):
        """In the whole cluster. It only saves time."""
        asked = sorted(pod.requests.get(GPU, 0) for pod in waiting)[: max(lacking, 0)]
        used = sum(pod.requests.get(GPU, 0) for pod in self._reference.pods)
        return used + sum(asked) > sum(node.allocatable[GPU] for node in self._reference.nodes.values())

    def _has_minimum(self, pods):
        roles = Counter(pod.member.role for pod in pods)
        gang = self._gang
        return len(pods) >= gang.min_member and all(roles[role] >= least for role, least in gang.min_by_role.items())

    def _shares_domain(self, pod, placed):
        topology, nodes = pod.member.topology, self._reference.nodes
        mates = [other for other in placed if topology and other.member.role == pod.member.role]
        return all(self._reference.beside(other, nodes[pod.node], topology.key) for other in mates)
