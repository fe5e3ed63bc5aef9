"""Reads a workload from a dump: what runs and what waits at one moment."""

from collections.abc import Iterable
from math import inf
from statistics import median
from typing import Literal

import msgspec
from msgspec.structs import replace

from pgsched.engine.reservation.run_times import samples, started_at
from pgsched.explain.words import count, span
from pgsched.model.cluster import Model
from pgsched.model.config import Config
from pgsched.model.decisions import Allocation, AppRow, QueueRow, TaskRow
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.effects import Refusal
from pgsched.model.estimates import Outlook
from pgsched.model.extras import ExtraAllocatable, ExtraRequests
from pgsched.model.groups import Group
from pgsched.model.kinds import KINDS
from pgsched.model.nodes import Node
from pgsched.model.owners import LateVerdict, Owner
from pgsched.model.pods import LateNews, Pod
from pgsched.model.records import Changes, Record
from pgsched.model.replacements import Replacement
from pgsched.model.requests import Request
from pgsched.model.reservations import Reservation, Straggler
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import Task
from pgsched.simulator import BadInput
from pgsched.simulator.claims import without_consumers
from pgsched.simulator.workload import Submission, Workload, in_group

# The engine makes these anew under whichever configuration is tried.
_DECIDED = (
    Allocation,
    AppRow,
    QueueRow,
    TaskRow,
    Refusal,
    DerivedGang,
    DerivedRole,
    ExtraAllocatable,
    ExtraRequests,
    Request,
    LateNews,
    LateVerdict,
    Outlook,
    Replacement,
    Reservation,
    Straggler,
)


class _Dump(msgspec.Struct):
    format: Literal[1]
    at: float
    records: dict[str, msgspec.Raw]


def read_dump(text: str, unknown_run_s: float) -> Workload:
    model, kind = Model(), ""
    try:
        dump = msgspec.json.decode(text, type=_Dump)
        for kind, rows in dump.records.items():
            if kind in KINDS:
                model.apply(Changes(msgspec.json.decode(rows, type=list[KINDS[kind]])))  # type: ignore[valid-type]
    except msgspec.DecodeError as error:
        raise BadInput(f"it is not what `pgsched dump` writes: {f'in {kind}: ' if kind else ''}{error}") from None
    _settle_claims(model)
    workload = Workload(dump.at, nodes=list(model.all(Node).values()), setting=setting_of(model.records()))
    workload.extra_requests, workload.extra_allocatable = model.all(ExtraRequests), model.all(ExtraAllocatable)
    gangs = {key: app.row.as_group(app.minimum) for key, app in model.apps.items() if app.owner_gang and app.live}
    workload.groups = list((gangs | model.all(Group)).values())
    workload.config = model.config if model.all(Config) else workload.config
    guessed = 0
    for task in model.tasks.values():
        if not (task.exists and task.pod.member):
            continue
        pod = model.all(Pod)[task.uid]
        if pod.app in gangs:
            if pod.ended:
                continue  # The size of an owner's gang leaves it out.
            pod = in_group(pod)
        if pod.ended:
            workload.setting.append(pod)  # It may count towards its gang's minimum.
            continue
        age = dump.at - started_at(task, dump.at) if pod.node else 0
        run_s = _run_s(model, task, age) if pod.gone_by is None else age + max(pod.gone_by - dump.at, 0)
        guessed += run_s is None
        pod = replace(pod, started_at=dump.at - age) if pod.node else pod
        run_s = age + unknown_run_s if run_s is None else run_s
        workload.submissions.append(Submission(pod.created_at, pod, run_s, pod.gone_by or inf, pod.gone_by is None))
    if guessed:
        workload.notes.append(f"Nothing foretells the end of {count(guessed, 'pod')}: each got {span(unknown_run_s)}.")
    return workload


def _settle_claims(model: Model) -> None:
    """Does what the resource-claim controller and the drivers were about to."""
    live = {uid for uid, pod in model.all(Pod).items() if not pod.ended}
    for claim in list(model.all(DeviceClaim).values()):
        settled = without_consumers(claim, set(claim.reserved_for) - live)
        model.write(DeviceClaim, claim.key, replace(settled, awaited="", failed=""))


def setting_of(records: Iterable[Record]) -> list[Record]:
    """The rows that are neither the workload, the nodes, nor what was decided about them.

    Owners go too: no controller would finish a Job, so its app would never end.
    """
    return [
        record
        for record in records
        if not isinstance(record, (*_DECIDED, Node, Group, Config, Owner))
        if not (isinstance(record, Pod) and (record.member or record.rival))
    ]


def _run_s(model: Model, task: Task, age: float) -> float | None:
    if task.pod.daemon or task.member.synthetic:
        return inf
    declared = task.run_time_s or inf
    longer = [seconds for seconds in samples(model, task) if seconds > age]
    expected = min(median(longer), declared) if longer else declared
    return expected if age < expected < inf else None
