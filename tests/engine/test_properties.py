"""Random lives of a cluster, from fixed seeds. The world itself fails a test whose binding overfills a node."""

import random

import numpy as np
import pytest

from engine.world import World, gang, node, pod, queue
from pgsched.engine.framework.budget import Budget
from pgsched.engine.framework.fit import Fit
from pgsched.model.cluster import Model
from pgsched.model.constraints import Constraints, HostPort, PodTerm, Requirement
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.model.tasks import Status

APART = PodTerm("kubernetes.io/hostname", (Requirement("kind", "In", ("loner",)),), ("a", "b"))
CONSTRAINTS = [Constraints()] * 6 + [Constraints(ports=(HostPort(80),)), Constraints(apart=(APART,))]


def happenings(seed, steps=60):
    """Yields the world after each random change, before any cycle has seen it."""
    rng = random.Random(seed)
    classes = [PriorityClass(f"c{value}", value) for value in range(3)]
    world = World(queue("default"), queue("capped", maximum={"cpu": 6000}), *classes)
    world.graceful = seed % 2 == 0
    for step in range(steps):
        known = list(world.model.all(Pod).values())
        live = [each for each in known if not each.ended]
        match rng.choice(["pods"] * 4 + ["gang", "gang", "node", "node", "end", "end", "reap", "time", "rare"]):
            case "pods":
                fields = {"namespace": rng.choice("ab"), "app": rng.choice([None, f"job{step % 5}"])}
                fields |= {"priority": rng.randrange(3), "constraints": rng.choice(CONSTRAINTS)}
                fields |= {"labels": {"kind": rng.choice(["loner", "other"])}, "created_at": world.now}
                cpu, gpus = rng.choice([0, 1, 1, 2, 3]), rng.choice([0, 0, 0, 1])
                world.put(*(pod(f"p{step}-{i}", cpu, gpus=gpus, **fields) for i in range(rng.randint(1, 6))))
            case "gang":
                size = rng.randint(1, 7)
                options = {"queue": rng.choice(["default", "capped"]), "priority_class": rng.choice(classes).key}
                world.put(*gang(f"g{step}", size, rng.randint(1, 2), min_member=rng.randint(1, size), **options))
            case "node":
                name = f"n{rng.randrange(7)}"
                world.put(node(name, cpu=4 + int(name[1]), gpus=int(name[1]) % 3, slots=6))
            case "end" if live:
                chosen = rng.choice(live)
                world.finish(chosen.key) if chosen.node and rng.random() < 0.5 else world.remove(chosen.key)
            case "reap":
                world.reap()
            case "time":
                world.now += rng.choice([1, 20, 200])
            case "rare" if rng.random() < 0.5 and (names := list(world.model.all(Node))):
                world.drop(Node, rng.choice(names))
            case "rare":
                world.restart()
        yield world, rng


def summary(model):
    nodes = model.nodes
    return {
        "nodes": {
            name: (nodes.facts[row], nodes.exact_used[row], sorted(nodes.tasks[row]), int(nodes.used["cpu"][row]))
            for name, row in nodes.row_of.items()
        },
        "totals": (nodes.total, nodes.total_used, sorted(model.held)),
        "tasks": {uid: (task.status, task.row, task.allocation) for uid, task in model.tasks.items()},
        "apps": {key: (app.allocated, sorted(app.pending), sorted(app.tasks)) for key, app in model.apps.items()},
        "queues": {
            path: (each.allocated, each.leaving, each.pending, each.priorities, sorted(each.apps))
            for path, each in model.queues.items()
        },
    }


@pytest.mark.parametrize("seed", range(15))
def test_a_model_updated_row_by_row_equals_one_loaded_afresh(seed):
    for world, rng in happenings(seed):
        world.cycle()
        if rng.random() < 0.7:
            world.deliver()
        rows, fresh = list(world.rows.values()), Model()
        rng.shuffle(rows)
        fresh.apply(Changes.of(rows))
        assert summary(world.model) == summary(fresh)


@pytest.mark.parametrize("seed", range(30))
def test_every_plan_is_safe(seed):
    for world, _ in happenings(seed):
        for _ in range(3):
            plan, model = world.cycle(), world.model
            for victim, gainer in world.checked_victims(plan):
                assert gainer.queue is victim.app.queue
                assert max(task.priority for task in gainer.tasks.values()) > victim.priority
            world.deliver()
            capped = [task.pod for task in model.tasks.values() if task.node_usage and task.pod.node]
            capped = [each for each in capped if (app := model.apps[each.app]).group and app.group.queue == "capped"]
            assert sum(each.requests["cpu"] for each in capped) <= 6000
            for tasks in model.nodes.tasks:
                bound = [task.pod for task in tasks.values() if task.pod.node]
                assert sum(bool(each.constraints.ports) for each in bound) <= 1


@pytest.mark.parametrize("seed", range(30))
def test_no_wake_up_is_lost_and_every_waiting_pod_knows_why(seed):
    """A new leader tries everything, so it must find nothing that the old one could have placed."""
    for step, (world, _) in enumerate(happenings(seed)):
        world.settle()
        if step % 12 == 11:
            world.wait_for(2)
            assert all(task.row.wait for task in world.model.tasks.values() if task.status is Status.PENDING)
            world.restart()
            plan = world.cycle()
            assert (plan.placed, plan.evicted) == (0, 0)


@pytest.mark.parametrize("seed", range(5))
def test_scores_kept_through_a_run_of_placements_equal_fresh_ones(seed, monkeypatch):
    rng = random.Random(seed)
    world = World(*(node(f"n{i}", rng.randint(1, 30), rng.randint(1, 40)) for i in range(90))).settle()
    choose = world.session.fit.choose

    def checked(task, *more):
        found, fresh = choose(task, *more), Fit(world.model.nodes, world.session.hooks, Budget())
        assert found == fresh.choose(task)
        assert np.array_equal(world.session.fit.slots(task.shape), fresh.slots(task.shape))
        return found

    monkeypatch.setattr(world.session.fit, "choose", checked)
    world.put(*(pod(f"p{i:04}", 1 + i // 150 % 2, memory=2) for i in range(900)))
    assert len(world.settle().placements()) > 300
