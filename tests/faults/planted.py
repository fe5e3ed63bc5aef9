"""Bugs that the simulation must catch. Each replaces something of pgsched's, from outside."""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from pgsched.engine import requests
from pgsched.engine.actions.preempt import Preempt
from pgsched.engine.allocators.devices.writes import ClaimWrites
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import evictable
from pgsched.engine.lifecycle import controls, occupancy
from pgsched.engine.limits import budgets
from pgsched.engine.plugins.gang import Gang
from pgsched.engine.plugins.priority import Priority
from pgsched.engine.queue.unschedulable import Unschedulable
from pgsched.kube.buffer import Buffer
from pgsched.kube.sender import Sender
from pgsched.model.effects import Bind, Notice
from pgsched.model.history import Preemption
from pgsched.model.pods import Pod
from pgsched.model.requests import Request
from pgsched.service.term import Term

_put, _submit, _settled = Buffer.put, Sender.submit, Term._settled
_log, _ring = Session.log, Unschedulable.ring


class Bug(NamedTuple):
    check: str
    """The one that is to report it."""
    first_seed: int
    """Its cluster and mix of faults suit the bug, which keeps the test short."""
    patches: list[tuple[object, str, Callable]]
    faults: int = 10
    """In each episode."""


def _nothing(*_, **__):
    return None


def _overlook_other_pods(buffer, key, record):
    _put(buffer, key, None if type(record) is Pod and not record.member else record)


def _send_one_binding(sender, effects, **options):
    bindings = [each for each in effects if type(each) is Bind]
    _submit(sender, [each for each in effects if each not in bindings[1:]], **options)


def _any_other_app(rule, preemptor):
    tasks = (task for app in rule.model.apps.values() if app is not preemptor.app for task in app.tasks.values())
    return [task for task in tasks if task.is_live and task.pod.node and not task.pod.gone_by and evictable(task)]


def _never_settle_events(term, effect, outcome):
    if type(effect) is not Notice:
        _settled(term, effect, outcome)


def _leave_out_evictions(session, entry):
    if type(entry) is not Preemption:
        _log(session, entry)


def _leave_out_commands(session, request, result):
    session.drop(Request, request.key)


BUGS = {
    "overlook-other-pods": Bug("overfull", 32, [(Buffer, "put", _overlook_other_pods)], 50),
    "allocate-a-device-twice": Bug("devices", 60, [(ClaimWrites, "_may_write", lambda *_: True)], 30),
    "send-one-binding": Bug("partial gang", 14, [(Sender, "submit", _send_one_binding)], 3),
    "evict-anyone": Bug(
        "endless evictions",
        36,
        [(Preempt, "candidates", _any_other_app), (Priority, "preemptable", lambda _, __, candidates: candidates)],
    ),
    "never-wake": Bug("starvation", 1, [(Unschedulable, "ring", lambda queue, _: _ring(queue, ()))]),
    "never-settle-events": Bug("leftovers", 1, [(Term, "_settled", _never_settle_events)]),
    "ignore-holds": Bug("controls", 17, [(controls, "change", _nothing)], 40),
    "ignore-budgets": Bug("budget", 13, [(budgets.Accounts, "_judge", _nothing)], 60),
    "bill-outages": Bug("record", 3, [(occupancy, "_ended_at", lambda *_: (None, False))], 30),
    "unrecorded-evictions": Bug("record", 2, [(Session, "log", _leave_out_evictions)], 30),
    "unrecorded-commands": Bug("record", 1, [(requests, "conclude", _leave_out_commands)], 30),
    "uncounted-spending": Bug("record", 11, [(budgets.Accounts, "_add_ended", _nothing)]),
    "failing-plugin": Bug("exception", 1, [(Gang, "job_order", lambda *_: 1 / 0)]),
}


@contextmanager
def plant(name):
    with ExitStack() as stack:
        for owner, attribute, replacement in BUGS[name].patches:
            stack.enter_context(patch.object(owner, attribute, replacement))
        yield
