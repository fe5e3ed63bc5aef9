"""Reads a workload from CSV: one job in each row."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import TextIO

from pgsched.explain.words import count
from pgsched.model.queue_specs import QUEUE_NAME
from pgsched.model.resources import CPU, MEMORY, PODS, is_extended
from pgsched.simulator import BadInput, cells
from pgsched.simulator.cells import GPU, RESOURCES, Cell
from pgsched.simulator.columns import TOTAL, Layout, Row, Sheet, Source
from pgsched.simulator.trace import UNDATED_START, Skipped, TraceJob, workload_of
from pgsched.simulator.workload import MOST_PODS, Room, Workload

_SLURM_UNSET = frozenset({"unknown", "none", "unlimited", "partition_limit", "invalid"})
_SLURM_STEP = re.compile(r"([0-9_+]+)\.(?:batch|extern|interactive|[0-9]+)")
_SLURM_TRES = {CPU: "cpu", MEMORY: "mem", GPU: "gres/gpu", PODS: "node"}


def _missing(columns: Collection[str]) -> list[str]:
    needed = ("submit", "start", "end") if "end" in columns and "duration" not in columns else ("submit", "duration")
    return [name for name in needed if name not in columns]


JOBS = Layout(
    "--columns",
    {
        **{name: name for name in ("submit", "duration", "start", "end", "declared", "pods")},
        "minpods": "min_pods",
        **RESOURCES,
        **{f"total{name}": TOTAL + resource for name, resource in RESOURCES.items()},
        "gpumodel": "gpu_model",
        **{name: name for name in ("queue", "user", "priority", "name")},
        "submittime": "submit",
        "job": "name",
        "jobid": "job_id",
    },
    ("queue", "pods", "min_pods", "priority", "declared", *RESOURCES.values()),
    _missing,
)


def read_table(file: TextIO, mapping: Mapping[str, Source] = {}, rooms: Sequence[Room] = ()) -> Workload:
    sheet, skipped = Sheet(file, JOBS, mapping), Skipped()
    if "end" in mapping and "duration" not in mapping and {"start", "end"} <= sheet.places.keys():
        sheet.places.pop("duration", None)
    if "duration" in sheet.places:
        sheet.places = {column: at for column, at in sheet.places.items() if column not in ("start", "end")}
    if name := next((cells.short(column) for column in sheet.places if TOTAL + column in sheet.places), ""):
        raise BadInput(f"both {name} and {TOTAL}{name} are given: leave one out, such as with --columns {name}=")
    jobs, kinds, ids, serial, pods = list[TraceJob](), set[bool](), set[str](), "", 0
    has_amounts = any(_is_resource(column.removeprefix(TOTAL)) for column in sheet.places)
    for row in sheet:
        for column in ("start", "end", "declared"):
            if row.texts.get(column, "").lower() in _SLURM_UNSET:
                del row.texts[column]
        at, dated = sheet.read(row, "submit", cells.moment)
        kinds.add(dated)
        if len(kinds) > 1:
            raise BadInput(f"row {row.number}, submit: dates and times from the start are mixed: use one kind")
        if cells.is_serial_date(text := row.texts["submit"]) and not mapping.get("submit", Source("")).unit:
            serial = serial or f"row {row.number}, submit: {text!r} could be a spreadsheet's date or seconds"
        ids.add(row.texts.get("job_id", ""))
        if isinstance(run_s := _run_s(sheet, row, ids), str):
            skipped.add(row.number, run_s)
            continue
        job = _job(sheet, row, at if dated else UNDATED_START + at, run_s)
        # Slurm may give a job that was cancelled in the queue a start, which is the time of its end.
        if has_amounts and not (run_s or job.each or job.total):
            skipped.add(row.number, "the job has no run time and no amounts, so it never ran")
            continue
        jobs.append(job)
        if (pods := pods + (job.pods or 1)) > MOST_PODS:
            break  # That is enough to be refused.
    if serial and all(40_000 <= job.at - UNDATED_START < 60_000 for job in jobs):
        raise BadInput(f"{serial}: format the column as 2026-01-31 14:30:00, or put s after seconds")
    workload = workload_of(jobs, skipped, rooms)
    workload.notes += [*sheet.notes("columns"), *_too_wide(jobs, rooms)]
    return workload


def _too_wide(jobs: list[TraceJob], rooms: Sequence[Room]) -> Iterator[str]:
    """Many traces give the amounts of a whole job, under a header that does not say so."""
    for resource in (GPU, CPU):
        most, name = max((room.amounts.get(resource, 0) for room in rooms), default=0), cells.short(resource)
        if most and (wide := sum(job.pods is None and job.each.get(resource, 0) > most for job in jobs)):
            yield (
                f"No node has the {name} for {count(wide, 'job')}. "
                f"To divide such jobs among nodes, read the column with --columns {TOTAL}{name}=HEADER."
            )


def _is_resource(name: str) -> bool:
    return name in (CPU, MEMORY) or is_extended(name)


def _run_s(sheet: Sheet, row: Row, ids: Collection[str]) -> float | str:
    """Or why the row is no job with a known run time."""
    # A step follows its job's own row. Without one, 12.0 is a job's id, as HTCondor and pandas write it.
    if (step := _SLURM_STEP.fullmatch(row.texts.get("job_id", ""))) and step[1] in ids:
        return "it is a step of a Slurm job"
    if "duration" in sheet.places:
        return sheet.read(row, "duration", cells.duration)
    for column in ("start", "end"):
        if column not in row.texts:
            return f"the job has no {column}, so its run time is unknown"
    (start, dated), (end, end_dated) = (sheet.read(row, column, cells.moment) for column in ("start", "end"))
    if dated != end_dated:
        raise BadInput(f"row {row.number}: one of start and end is a date, and the other is not")
    if end - start > cells.MOST_S:
        raise BadInput(f"row {row.number}: the job ends more than ten years after it starts")
    return end - start if end >= start else "the job ends before it starts"


def _job(sheet: Sheet, row: Row, at: float, run_s: float) -> TraceJob:
    job = TraceJob(row.number, at, run_s)
    for column in row.texts:
        resource = column.removeprefix(TOTAL)
        if _is_resource(resource):
            amounts = job.each if resource == column else job.total
            amounts[resource] = sheet.read(row, column, partial(_amount, resource))
        elif column == "pods":
            job.pods = sheet.read(row, column, _pods)
        elif column == "min_pods":
            job.min_pods = sheet.read(row, column, _pods)
        elif column == "declared":
            job.declared_s = sheet.read(row, column, cells.duration) or None
        elif column == "priority":
            job.priority = sheet.read(row, column, lambda cell: cells.whole(cell.number, -(2**31), 2**31 - 1))
        elif column == "queue":
            job.queue = sheet.read(row, column, _queue)
        elif column == "name":
            job.name = sheet.read(row, column, cells.word)
        elif column == "user":
            job.user = sheet.read(row, column, cells.word)
        elif column == "gpu_model":
            job.gpu_models = tuple(sorted(set(map(str.strip, sheet.read(row, column, cells.word).split("|")))))
    return job


def _amount(resource: str, cell: Cell) -> int:
    return cells.quantity(resource, _from_tres(resource, cell).number)


def _pods(cell: Cell) -> int:
    return cells.whole(_from_tres(PODS, cell).number, 1, MOST_PODS)


def _from_tres(resource: str, cell: Cell) -> Cell:
    """Slurm gives all of a job's amounts in one cell, as `cpu=8,gres/gpu=2,mem=32G,node=1`. Its G is Gi."""
    if "=" not in cell.text or resource not in _SLURM_TRES:
        return cell
    amounts = dict(part.partition("=")[::2] for part in cell.text.lower().split(","))
    name = _SLURM_TRES[resource]
    # A site may count GPUs only by type, as `gres/gpu:a100=2`.
    typed = (cells.whole(amount, 0, 10**9) for each, amount in amounts.items() if each.startswith(f"{name}:"))
    text = amounts[name] if name in amounts else str(sum(typed))
    return Cell(f"{text}i" if resource == MEMORY and text[-1:].isalpha() else text)


def _queue(cell: Cell) -> str:
    path = cell.text.lower().removeprefix("root.")
    if not all(map(QUEUE_NAME.fullmatch, path.split("."))):
        raise ValueError(f"{cell.text!r} is not a queue's name, which has up to 64 letters, digits and _:#/@-")
    return path
