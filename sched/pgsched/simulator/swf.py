"""Reads a workload in the Standard Workload Format, version 2.2, of the Parallel Workloads Archive."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from pgsched.model.nodes import Node
from pgsched.model.resources import CPU, INT64_MAX, MEMORY, PODS
from pgsched.simulator import BadInput, cells
from pgsched.simulator.node_list import POD_SLOTS, equal_nodes
from pgsched.simulator.trace import UNDATED_START, Skipped, TraceJob, workload_of
from pgsched.simulator.workload import MOST_NODES, MOST_PODS, Room, Workload

_FIRST_RECORD = re.compile(r"^[ \t]*([^;\s].{0,500})", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")
_HEADER = re.compile(r";\s*(MaxNodes|MaxProcs|UnixStartTime)\s*:\s*([0-9]+(?:[,.][0-9]+)*)", re.IGNORECASE)
_PARTIAL = (2, 3, 4)
"""The statuses of one stretch of a job that was suspended: to be continued, the last, and the last of a failed job."""
_CANCELLED = 5


class _Record(NamedTuple):
    """The format's fields, in order. Each is -1 if it is unknown."""

    job: float
    submit_s: float
    wait_s: float
    run_s: float
    allocated_processors: float
    cpu_time_s: float
    used_kb: float
    requested_processors: float
    requested_s: float
    requested_kb: float
    status: float
    user: float
    group: float
    executable: float
    queue: float
    partition: float
    preceding_job: float
    think_time_s: float

    @property
    def processors(self) -> int:
        """The run time was measured on those that it got, which may be more than it asked for."""
        return round(self.allocated_processors if self.allocated_processors > 0 else self.requested_processors)


def is_swf(text: str) -> bool:
    """Whether its first line that is no comment starts with numbers, where a table has its header."""
    first = _FIRST_RECORD.search(text)
    fields = first[1].split()[:5] if first else []
    return len(fields) == 5 and all(map(_NUMBER.fullmatch, fields))


def read_swf(file: TextIO, rooms: Sequence[Room] = ()) -> Workload:
    """Without `rooms`, it runs on the machine that its header describes."""
    header: dict[str, int] = {}
    records = _whole_jobs(list(_records(file, header)))
    nodes = [] if rooms else _machine(header)
    rooms = rooms or [Room(node.allocatable) for node in nodes]
    start, jobs, skipped = header.get("unixstarttime") or UNDATED_START, list[TraceJob](), Skipped()
    for row, record in records:
        if flaw := _flaw(record):
            skipped.add(row, flaw)
        else:
            jobs.append(_job(row, record, start))
    notes = []
    if any(MEMORY in job.total for job in jobs) and not any(MEMORY in room.amounts for room in rooms):
        notes.append("The jobs' memory was left out, since the nodes have none: give it with --node.")
        for job in jobs:
            job.total.pop(MEMORY, None)
    workload = workload_of(jobs, skipped, rooms)
    workload.nodes = nodes
    workload.notes += notes
    return workload


def _records(file: TextIO, header: dict[str, int]) -> Iterator[tuple[int, _Record]]:
    """Each with its row's number. Fills `header`."""
    records = 0
    for row, line in enumerate(file, 1):
        if found := _HEADER.match(line.lstrip()):
            if not found[2].isdigit() or len(found[2]) > 10:
                raise BadInput(f"row {row}, {found[1]}: write {found[2][:40]!r} as up to ten digits, with no separator")
            header.setdefault(found[1].lower(), int(found[2]))
        if not (fields := line.partition(";")[0].split()):
            continue
        if len(fields) != len(_Record._fields):
            raise BadInput(f"row {row} has {len(fields)} fields, and the Standard Workload Format has 18")
        for number, text in enumerate(fields, 1):
            if not _NUMBER.fullmatch(text):
                raise BadInput(f"row {row}, field {number}: {text[:40]!r} is not a number")
        if (records := records + 1) > MOST_PODS:
            raise BadInput(f"row {row}: the file has more than {MOST_PODS:,} records")
        yield row, _Record(*map(float, fields))


def _whole_jobs(records: list[tuple[int, _Record]]) -> list[tuple[int, _Record]]:
    """A suspended job has a record for each stretch that it ran, and perhaps one that sums them up."""
    whole = [(row, record) for row, record in records if record.status not in _PARTIAL]
    summed_up, joined = {record.job for _, record in whole}, dict[float, tuple[int, _Record]]()
    for row, record in records:
        if record.job in summed_up:
            continue
        if record.job in joined:
            row, first = joined[record.job]
            record = first._replace(run_s=first.run_s + record.run_s if min(first.run_s, record.run_s) >= 0 else -1)
        joined[record.job] = row, record
    return sorted([*whole, *joined.values()])


def _flaw(record: _Record) -> str:
    if record.status == _CANCELLED and record.run_s <= 0:
        return "the job was cancelled before it ran"
    if record.submit_s < 0:
        return "the job's submit time is unknown"
    if record.run_s < 0:
        return "the job's run time is unknown"
    return "the job has no number of processors" if record.processors < 1 else ""


def _job(row: int, record: _Record, start: float) -> TraceJob:
    if max(record.submit_s, record.run_s) > cells.MOST_S:
        raise BadInput(f"row {row}: its submit time or run time is more than ten years")
    job = TraceJob(row, start + record.submit_s, record.run_s, total={CPU: min(1000 * record.processors, INT64_MAX)})
    # Both are for each processor.
    if (kb := record.requested_kb if record.requested_kb > 0 else record.used_kb) > 0:
        job.total[MEMORY] = min(round(1024 * kb * record.processors), INT64_MAX)
    if 0 < record.requested_s <= cells.MOST_S:
        job.declared_s = record.requested_s
    if record.queue >= 0:
        job.queue = f"queue-{record.queue:.0f}"[:64]
    if record.user >= 0:
        job.user = f"user-{record.user:.0f}"
    return job


def _machine(header: dict[str, int]) -> list[Node]:
    """If the header has only one of the two numbers, each node has one processor."""
    processors = header.get("maxprocs") or header.get("maxnodes", 0)
    size = min(header.get("maxnodes") or processors, processors)
    if not 0 < size <= MOST_NODES:
        problem = f"has {size:,} nodes, and at most {MOST_NODES:,} can be simulated" if size else "has no MaxProcs"
        raise BadInput(f"the header {problem}: give --node, such as count=64,cpu=32")
    cores, larger = divmod(processors, size)
    slots = {PODS: max(cores + 1, POD_SLOTS)}
    return [
        *equal_nodes(0, larger, {CPU: 1000 * (cores + 1), **slots}),
        *equal_nodes(larger, size - larger, {CPU: 1000 * cores, **slots}),
    ]
