"""Small random clusters, each with a gang `g` of one family."""

import random

from msgspec.structs import replace

from engine.world import group, members, node
from pgsched.model.constraints import Constraints, HostPort
from pgsched.model.workload import Topology
from placement.rules import HOST, RACK, ZONE, having, spread, term


class Dice(random.Random):
    def nodes(self):
        return [
            node(f"n{i}", 16, gpus=self.choice((4, 8, 8)), labels={RACK: self.choice("abc"), ZONE: self.choice("xy")})
            for i in range(self.randint(2, 4))
        ]

    def residents(self, nodes, fullness, largest_gang=1, priorities=(0,), elastic=False):
        """Running jobs of equal pods. Returns their groups and pods."""
        free, records = {each.key: each.allocatable["nvidia.com/gpu"] for each in nodes}, []
        for i in range(self.randint(*fullness)):
            gpus, name, pods = self.choice((1, 2, 2, 4, 4, 8)), f"v{i}", []
            for first in range(self.randint(1, largest_gang)):
                if hosts := [host for host, left in free.items() if left >= gpus]:
                    free[host := self.choice(hosts)] -= gpus
                    labels = {"tier": self.choice("ab")}
                    pods += members(name, 1, gpus=gpus, first=first, node=host, phase="Running", labels=labels)
            if pods:
                minimum = self.randint(1, len(pods)) if elastic else len(pods)
                records += [group(name, minimum, priority_class=f"p{self.choice(priorities)}"), *pods]
        return records

    def gang(self, family):
        """Its group, then its pods in a random order."""
        fields, specs = FAMILIES[family](self)
        self.shuffle(specs)
        pods = [each for i, spec in enumerate(specs) for each in members("g", 1, first=i, **spec)]
        return [replace(group("g", len(pods), priority_class="high"), **fields), *pods]

    def sizes(self, least, most):
        return [self.randint(1, 6) for _ in range(self.randint(least, most))]

    def single(self):
        return {}, [{"gpus": self.randint(1, 8)}]

    def equal(self):
        return {}, [{"gpus": self.choice((1, 2, 4, 8))}] * self.randint(2, 4)

    def mixed(self):
        return {}, [{"gpus": size, "cpu": self.choice((1, 1, 6, 10))} for size in self.sizes(3, 6)]

    def elastic(self):
        sizes = self.sizes(3, 6)
        return {"min_member": self.randint(2, len(sizes) - 1)}, [{"gpus": size} for size in sizes]

    def roles(self):
        specs = [{"gpus": size, "member": {"role": role}} for role in "ab" for size in self.sizes(2, 3)]
        return {"min_member": self.randint(3, 4), "min_by_role": {"a": 1, "b": 2}}, specs

    def leader(self):
        beside = Constraints(near=(term(self.choice((RACK, RACK, HOST)), role="leader"),))
        workers = [{"gpus": self.choice((2, 4, 8)), "constraints": beside}] * self.randint(1, 3)
        return {}, [{"gpus": self.choice((0, 2, 8)), "labels": {"role": "leader"}}, *workers]

    def together(self):
        near = Constraints(near=(term(RACK, job="g"),))
        return {}, [{"gpus": size, "labels": {"job": "g"}, "constraints": near} for size in self.sizes(2, 4)]

    def apart(self):
        rules = [
            Constraints(apart=(term(HOST, job="g"),)),
            Constraints(apart=(term(RACK, job="g"), term(ZONE, job="g"))),
            Constraints(apart=(term(HOST, tier="a"),)),
            Constraints(ports=(HostPort(80),)),
            Constraints(node_terms=(having(rack="a"), having(rack="b"))),
            Constraints(),
        ]
        return {}, [
            {"gpus": size, "labels": {"job": self.choice("gh")}, "constraints": self.choice(rules)}
            for size in self.sizes(2, 4)
        ]

    def spread(self):
        keys = self.sample((RACK, ZONE, HOST), self.randint(1, 2))
        even = Constraints(spreads=tuple(spread(key, {"job": "g"}) for key in keys))
        return {}, [{"gpus": size // 2 + 1, "labels": {"job": "g"}, "constraints": even} for size in self.sizes(2, 4)]

    def racks(self):
        """Each role needs one rack."""
        return {}, [
            {"gpus": size, "member": {"role": role, "topology": Topology(RACK, required=True)}}
            for role in "ab"
            for size in self.sizes(1, 3)
        ]


FAMILIES = {
    name: getattr(Dice, name)
    for name in ("single", "equal", "mixed", "elastic", "roles", "leader", "together", "apart", "spread", "racks")
}
