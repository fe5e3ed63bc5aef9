"""Through any history, the filters agree with the reference, and no pod that it would place is left waiting."""

import random

import pytest

from engine.world import START, World, node, pod
from pgsched.engine.placement.filters.ports import Ports
from pgsched.engine.placement.filters.selector_counts import SelectorCounts
from pgsched.engine.placement.filters.terms import Preferrers, Repellers
from pgsched.model.constraints import NOTHING, Constraints, HostPort, PodTerm, Requirement, Spread
from pgsched.model.effects import Bind
from pgsched.model.nodes import Node
from pgsched.model.objects import Namespace
from pgsched.model.pods import Pod
from pgsched.model.taints import Taint, Toleration
from placement.reference import Reference
from placement.rules import HOST, ZONE, having

NAMESPACES = ("default", "other")
NODES = [f"n{i}" for i in range(10)]


class Dice(random.Random):
    def some(self, make, chance):
        return tuple(make() for _ in range(self.choice((1, 1, 2)))) if self.random() < chance else ()

    def labels(self):
        return {key: self.choice("ab") for key in ("app", "tier") if self.random() < 0.8}

    def requirement(self, keys):
        operator = self.choice(("In", "In", "In", "NotIn", "Exists", "DoesNotExist"))
        values = self.choice((("a",), ("b",), ("a", "b"), ("a", "a"))) if operator.endswith("In") else ()
        return Requirement(self.choice(keys), operator, values)

    def selector(self):
        return NOTHING if self.random() < 0.03 else self.some(lambda: self.requirement(("app", "tier")), 0.95)

    def term(self):
        scope = self.choice(((("default",), None), (NAMESPACES, None), ((), ()), (("other",), having(team="a"))))
        return PodTerm(self.choice((HOST, ZONE)), self.selector(), *scope)

    def spread(self, namespace):
        switches = [self.random() < chance for chance in (0.8, 0.5, 0.5)]
        hard, honor_affinity, honor_taints = switches
        return Spread(
            self.choice((HOST, ZONE)), self.selector(), namespace, self.choice((1, 1, 2)), hard,
            self.choice((1, 1, 4)), honor_affinity, honor_taints,
        )  # fmt: skip

    def port(self):
        return HostPort(80, self.choice(("TCP", "UDP")), self.choice(("0.0.0.0", "127.0.0.1", "127.0.0.2")))

    def node(self, name):
        taints = self.some(lambda: Taint("t", self.choice(("NoSchedule", "NoExecute", "PreferNoSchedule")), "a"), 0.3)
        labels = {ZONE: self.choice("abc")} if self.random() < 0.85 else {}
        return node(name, labels=labels, taints=taints, cordoned=self.random() < 0.1)

    def pod(self, name, **fields):
        namespace = self.choice(NAMESPACES)
        constraints = Constraints(
            node_terms=self.some(lambda: (self.requirement((ZONE,)),), 0.2) or None,
            tolerations=self.some(lambda: Toleration(self.choice(("", "t")), self.choice(("", "NoSchedule"))), 0.4),
            ports=self.some(self.port, 0.25),
            near=self.some(self.term, 0.2),
            apart=self.some(self.term, 0.15),
            preferred_pods=self.some(lambda: (self.choice((-5, 5)), self.term()), 0.2),
            spreads=self.some(lambda: self.spread(namespace), 0.3),
        )
        return pod(name, namespace=namespace, labels=self.labels(), constraints=constraints, **fields)


def disturb(world, dice, name):
    standing = [each.key for each in world.model.all(Pod).values() if each.node]
    match dice.randrange(12):
        case 0:
            world.put(dice.node(dice.choice(NODES)))
        case 1 if world.get(Node, gone := dice.choice(NODES)):
            world.drop(Node, gone)
        case 2:
            world.put(Namespace(dice.choice(NAMESPACES), {"team": dice.choice("ab")}))
        case 3 if standing:
            world.change(Pod, dice.choice(standing), labels=dice.labels())
        case 4 if standing:
            world.change(Pod, dice.choice(standing), gone_by=START + 30)
        case 5 if standing:
            world.finish(dice.choice(standing))
        case 6 | 7 if standing:
            world.remove(dice.choice(standing))
        case 8:
            world.put(dice.pod(name, foreign=True, node=dice.choice(NODES)))
        case _:
            world.put(dice.pod(name))


@pytest.mark.parametrize("seed", range(30))
def test_the_filters_agree_with_the_reference(seed):
    dice = Dice(seed)
    world = World(*[dice.node(name) for name in NODES[:6]])
    bind = world.handlers[Bind]

    def checked_bind(effect):
        assert effect.node in Reference(world.model).fitting(world.get(Pod, effect.target.uid))
        bind(effect)

    world.handlers[Bind] = checked_bind
    for step in range(80):
        disturb(world, dice, f"p{step}")
        reference = Reference(world.settle().model)
        for each in world.model.all(Pod).values():
            assert each.node or not reference.fitting(each), f"{each.name} is left waiting at step {step}"
        world.put(probe := dice.pod("probe"))
        task, rows = world.model.tasks["probe"], world.model.nodes.row_of
        assert {name for name, row in rows.items() if world.session.fit.fits(task, row)} == reference.fitting(probe)
        world.remove("probe")

    world.remove(*world.model.all(Pod))
    index = world.settle().model.index
    assert not (
        index(SelectorCounts).rolls or index(Ports).users or index(Repellers).by_tag or index(Preferrers).by_tag
    )
