"""Short ways to write constraints."""

from engine.world import node, pod
from pgsched.model.constraints import Constraints, PodTerm, Requirement, Spread

HOST, ZONE, RACK = "kubernetes.io/hostname", "zone", "rack"


def having(**labels):
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def term(key=HOST, **labels):
    return PodTerm(key, having(**labels), ("default",))


def spread(key, labels, **fields):
    return Spread(key, having(**labels), "default", **fields)


def ruled(name, labels=None, cpu=1, gpus=0, **constraints):
    return pod(name, cpu, gpus=gpus, labels=labels or {}, constraints=Constraints(**constraints))


def resident(name, on, labels=None, cpu=1, namespace="default", **constraints):
    """Another scheduler's running pod."""
    rules = Constraints(**constraints)
    return pod(name, cpu, foreign=True, node=on, namespace=namespace, labels=labels or {}, constraints=rules)


def zoned(**fields):
    """a0 and a1 in zone a, b0 and b1 in zone b."""
    return [node(f"{zone}{i}", labels={ZONE: zone}, **fields) for zone in "ab" for i in range(2)]


def causes(world, name):
    return {(cause.code, cause.subject): cause.nodes for cause in world.wait(name).causes}
