"""Small records for the store's tests."""

from pgsched.model.decisions import Allocation, AppRow, Choice, TaskRow
from pgsched.model.nodes import Node
from pgsched.model.pods import Member, Pod
from pgsched.model.states import AppState, TaskState

HOUR, DAY = 3600, 86400
MONDAY = 1_767_571_200.0
"""2026-01-05 00:00 UTC."""


def node(name, cpu=4000, **fields):
    return Node(name, {"cpu": cpu, "pods": 110}, **fields)


def pod(name, **fields):
    return Pod(f"uid-{name}", "ns", name, MONDAY, {"cpu": 500, "pods": 1}, app="ns/a", member=Member("plain"), **fields)


def app(app_id="a", state=AppState.RUNNING, **fields):
    return AppRow(f"ns/{app_id}", f"uid-{app_id}", "ns", app_id, "plain", state, MONDAY, **fields)


def task(name, state=TaskState.BOUND, **fields):
    return TaskRow(f"uid-{name}", "ns", name, "ns/a", state, MONDAY, **fields)


def allocation(name, at=MONDAY, node="n", queue="root.ns", cpu=500, **fields):
    fields = {"bound_at": at} | fields
    return Allocation(
        f"uid-{name}", "ns", name, "a", queue, node, {"cpu": cpu}, at, 1, 1, Choice("score", 7.5, 3), **fields
    )


def contents(model):
    return {(type(record), record.key): record for record in model.records()}
