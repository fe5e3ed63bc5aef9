"""What the observer reads from a state of the database."""

import json

from faults.clock import MIDNIGHT
from pgsched.model.decisions import Allocation
from pgsched.model.history import Command, Release, Resize
from pgsched.model.objects import ConfigMap


def orders(state, target):
    """The commands about an app or a node that had been carried out, in order."""
    done = (entry.request for _, entry in state.entries(Command) if entry.result.outcome == "done")
    return [request for request in done if request.target == target]


def settings(state, queue):
    [config_map] = state.all(ConfigMap)
    return json.loads(config_map.data["pgsched.yaml"])["queues"][queue]


def queue_of(state, job):
    moves = [request.arguments["queue"] for request in orders(state, job.app) if request.command == "move"]
    return moves[-1].removeprefix("root.") if moves else job.namespace


def pods_version(state):
    """Up to which version the stored pods are the cluster's."""
    return int(state.checkpoints.get("pods") or 0)


def billed(state, path):
    """A queue's core-seconds of this day."""
    periods = [(entry.ended_at or at, entry.allocation) for at, entry in state.entries(Release) + state.entries(Resize)]
    periods += [(state.at, held) for held in state.all(Allocation)]
    since = MIDNIGHT if state.at >= MIDNIGHT else 0
    return sum(
        held.requests["cpu"] / 1000 * max(ended_at - max(held.resized_at or held.bound_at, since), 0)
        for ended_at, held in periods
        if held.queue == path and held.bound_at
    )
