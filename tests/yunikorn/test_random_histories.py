"""Seeded histories of gangs, loose pods, reloads, lost nodes and restarts, with what must hold throughout."""

import random

import pytest

from engine.world import node, nodes
from pgsched.engine.limits.usage import Account, Usage
from pgsched.model.decisions import Allocation, AppRow, QueueRow, TaskRow
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from support.requests import request
from yunikorn.builders import Site, pod, task_group

MOST_CPU, MOST_FOR_A_USER, MOST_APPS = 6, 4, 3
RULES = "placementrules: [{name: provided, create: true}]"


def queues(dice):
    return f"""
      {{name: a, maxapplications: {MOST_APPS}, resources: {{max: {{vcore: {MOST_CPU}}}, guaranteed: {{vcore: 2}}}}}},
      {{name: b, resources: {{guaranteed: {{vcore: {dice.randint(1, 8)}}}}},
        limits: [{{users: ['*'], maxresources: {{vcore: {MOST_FOR_A_USER}}}}}]}},
      {{name: {dice.choice("cd")}, properties: {{priority.offset: {dice.randint(-1, 1)}}}}}"""


def step(site, dice, serial):
    live = [each for each in site.model.all(Pod).values() if not each.ended]
    apps = list(site.model.all(AppRow).values())
    new = {
        "at": site.now,
        "app": f"app{dice.randrange(12)}",
        "queue": dice.choice("aabbcde"),
        "user": dice.choice("uv"),
    }
    if apps and dice.random() < 0.2:
        row, command = dice.choice(apps), dice.choice(["hold", "release", "top", "move"])
        site.put(request(command, row.key, row.uid, queue=f"root.{new['queue']}"))
    match dice.choice(["gang", "member", "member", "loose", "end", "end", "kill", "reload", "node", "restart", "time"]):
        case "gang":
            options = f"placeholderTimeoutInSeconds=50 gangSchedulingStyle={dice.choice(['Soft', 'Hard'])}"
            site.put(pod(f"p{serial}", gang=[task_group("g", dice.randint(1, 4))], options=options, **new))
        case "member":
            site.put(pod(f"p{serial}", dice.choice([0.5, 1, 1, 1.5]), role="g", **new))
        case "loose":
            site.put(pod(f"p{serial}", dice.randint(1, 2), priority=dice.randint(0, 1), **new))
        case "end" if live:
            dice.choice([site.finish, site.remove])(dice.choice(live).key)
        case "kill" if apps and dice.random() < 0.3:
            row = dice.choice(apps)
            site.put(request("kill", row.key, row.uid))
        case "reload":
            site.reload(queues(dice), partition=RULES)
        case "node":
            name = f"n{dice.randrange(3)}"
            site.drop(Node, name) if site.get(Node, name) else site.put(node(name))
        case "restart":
            site.restart()
        case "time":
            site.wait_for(dice.choice([1, 20, 40]))


def check(site):
    bound = [task for task in site.model.tasks.values() if task.node_usage and task.pod.node]
    in_a, in_b = ([task for task in bound if task.app.row.queue == path] for path in ("root.a", "root.b"))
    assert sum(task.pod.requests["cpu"] for task in in_a) <= MOST_CPU * 1000
    assert len({task.app for task in in_a}) <= MOST_APPS
    for user in "uv":
        assert sum(task.pod.requests["cpu"] for task in in_b if task.app.row.user == user) <= MOST_FOR_A_USER * 1000
    kept, fresh = site.model.index(Usage), Usage(site.model)
    for account in (Account("root"), Account("root.a"), Account("root.b", "user u")):
        assert (kept.apps(account), kept.resources(account)) == (fresh.apps(account), fresh.resources(account))


@pytest.mark.parametrize("seed", range(10))
def test_limits_hold_throughout_and_nothing_is_left_behind(seed):
    dice = random.Random(seed)
    site = Site(*nodes("n", 3), queues=queues(dice), partition=RULES).settle()
    site.graceful = True
    for serial in range(150):
        step(site, dice, serial)
        site.cycle()
        for happening in (site.deliver, site.reap):
            if dice.random() < 0.6:
                happening()
        check(site)
    site.graceful = False
    site.deliver()
    site.reap()
    assert site.wait_for(1000).placeholders() == []
    site.remove(*site.model.all(Pod))
    site.wait_for(30)
    assert [len(site.model.all(kind)) for kind in (AppRow, TaskRow, Allocation, QueueRow)] == [0, 0, 0, 4]
