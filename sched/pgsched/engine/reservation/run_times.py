"""What is known of how long a pod runs: what it declares, and how long pods like it ran."""

import hashlib
import re
from collections.abc import Sequence
from math import inf, sqrt
from typing import NamedTuple

from pgsched.model.caching import bounded_cache
from pgsched.model.cluster import Model
from pgsched.model.estimates import RunTimes
from pgsched.model.resources import Resources
from pgsched.model.tasks import Task

FEWEST_SAMPLES = 3
LONG_RUN_S, LONGEST_DELAY_S = 24 * 3600, 30 * 3600
_WIDEST_SPREAD = 4
_LONGEST_KEY = 600
"""In characters, of up to four bytes each. An entry of an index has room for 2,700 bytes."""
# Serial numbers, dates and hashes. Kubernetes' random suffixes have no vowels.
_VARYING = re.compile(r"\b(?:[0-9a-f]*[0-9][0-9a-f]*|[^\Waeiou]{5,})\b|[0-9]+")


class ExpectedRun(NamedTuple):
    seconds: float
    is_learnt: bool


_UNKNOWN = ExpectedRun(inf, True)


def expected_run(model: Model, task: Task) -> ExpectedRun:
    """What it says or, if it has at most a deadline, the longest that pods like it ran, if they ran about as long."""
    declared = task.run_time_s
    if declared and declared != task.member.deadline_s:
        return ExpectedRun(declared, False)
    past = samples(model, task)
    return ExpectedRun(max(past), True) if past and max(past) <= _WIDEST_SPREAD * min(past) else _UNKNOWN


def delay_s(run_s: float) -> float:
    """How much later a job of this length counts as submitted. The root tells minutes apart as well as hours."""
    return LONGEST_DELAY_S * sqrt(min(run_s / LONG_RUN_S, 1))


def started_at(task: Task, now: float) -> float:
    """For a task that has room. One that is not bound yet starts now."""
    return (task.allocation.bound_at if task.allocation else None) or task.pod.started_at or now


def sort_of(namespace: str, user: str, app_id: str, requests: Resources) -> str:
    """Equal for the pods of one user that ask for the same, in apps whose names differ only in what is generated."""
    key = f"{namespace}/{user}/{_stem(app_id)}/{_amounts(tuple(requests.items()))}"
    return key if len(key) <= _LONGEST_KEY else f"{namespace}/{hashlib.sha256(key.encode()).hexdigest()}"


def samples(model: Model, task: Task) -> Sequence[float]:
    """How long pods like this one ran, or nothing if too few have."""
    known = model.all(RunTimes)
    if not (known and task.pod.member and task.app.exists):
        return ()
    row = task.app.row
    found = known.get(sort_of(row.namespace, row.user, row.id, task.shape.requests))
    return found.seconds if found and len(found.seconds) >= FEWEST_SAMPLES else ()


@bounded_cache
def _stem(app_id: str) -> str:
    return _VARYING.sub("", app_id)[:100]


@bounded_cache
def _amounts(requests: tuple[tuple[str, int], ...]) -> str:
    return ",".join(f"{name}={amount}" for name, amount in sorted(requests))
