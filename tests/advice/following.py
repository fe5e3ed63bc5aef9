"""Asks for advice in a world, and does what its sentences say, as a person would."""

import re

from msgspec.structs import replace

from engine.world import node
from pgsched.explain.advice.report import HELP, advise
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.taints import Toleration
from pgsched.model.viewers import SEES_ALL
from placement.rules import HOST


def sections(world, app="g", pod="", steps=1e6):
    return {
        each.title: each.lines
        for each in advise(SEES_ALL, world.rows.values(), f"default/{app}", pod, world.now, steps)
    }


def advice(world, **question):
    return sections(world, **question).get(HELP, [])


def follow(world, sentence, gradually):
    """If `gradually`, the scheduler comes to rest after each node that comes and each pod that ends."""
    if gradually:
        put = world.put
        world.put = lambda *records: [put(*records), _is_gradual(records) and world.settle()]
    text = re.split(r"\. (?:That also|It then)", sentence)[0].removeprefix("Or ").rstrip(".")
    clauses = (text[0].lower() + text[1:]).split(", and ")
    for clause in sorted(clauses, key=lambda clause: clause.startswith(("add", "wait", "uncordon"))):
        [(act, found)] = [(act, found) for pattern, act in _ACTS.items() if (found := re.fullmatch(pattern, clause))]
        act(world, *found.groups())


def _is_gradual(records):
    return any(isinstance(each, Node) or (isinstance(each, Pod) and each.ended) for each in records)


def _names(listed):
    return [name.removeprefix("default/") for name in re.split(", | and ", listed)]


def _own(world):
    return [pod for pod in world.model.all(Pod).values() if pod.app == "default/g" and not pod.node]


def _add_like(world, number, name):
    like = world.get(Node, name)
    for new in [f"{name}-{len(world.rows)}-{i}" for i in range(int(number))]:
        world.put(replace(like, key=new, cordoned=False, labels=like.labels | {HOST: new}))


def _add_with(world, number, sizes, labelled):
    room = {name: amount(name, size) for size, name in map(str.split, _names(sizes))} | {"pods": 110}
    labels = dict(each.split("=") for each in _names(labelled)) if labelled else {}
    for new in [f"new-{len(world.rows)}-{i}" for i in range(int(number))]:
        world.put(replace(node(new, labels=labels), allocatable=room))


def _raise(world, name, size, resource):
    spec = world.get(QueueObject, name).spec
    world.change(QueueObject, name, spec=replace(spec, maximum=spec.maximum | {resource: amount(resource, size)}))


def _ask_less(world, size, resource):
    for pod in _own(world):
        requests = {
            name: min(its, amount(name, size)) if name == resource else its for name, its in pod.requests.items()
        }
        world.change(Pod, pod.key, requests=requests)


def _constrain(world, **fields):
    for pod in _own(world):
        world.change(Pod, pod.key, constraints=replace(pod.constraints, **fields))


def _prefer(world):
    for pod in _own(world):
        world.change(Pod, pod.key, member=replace(pod.member, topology=replace(pod.member.topology, required=False)))


_ACTS = {
    r"add (\d+) nodes? like (\S+) \(.*\), with its labels": _add_like,
    r"add (\d+) nodes? with (.*) free(?:, labelled (.*))?": _add_with,
    r"wait until (.*) ha(?:s|ve) ended": lambda world, pods: world.finish(*_names(pods)),
    r"raise the capability of the Queue (\S+) to (\S+) (\S+)": _raise,
    r"lower the gang's minimum to (\d+), .*": lambda world, to: world.change(Group, "default/g", min_member=int(to)),
    r"ask for at most (\S+) (\S+)(?: in each pod)?": _ask_less,
    r"uncordon (.*)": lambda world, nodes: [world.change(Node, name, cordoned=False) for name in _names(nodes)],
    r"tolerate the taint (\S+)": lambda world, key: _constrain(world, tolerations=(Toleration(key),)),
    r"drop its nodeSelector .*": lambda world: _constrain(world, node_terms=None),
    r"do without its hostPort": lambda world: _constrain(world, ports=()),
    r"make its required pod affinity .*": lambda world: _constrain(world, near=()),
    r"make its required pod anti-affinity .*": lambda world: _constrain(world, apart=()),
    r"set its topology spread .*": lambda world: _constrain(world, spreads=()),
    r"prefer one \S+ instead of requiring it": _prefer,
}
