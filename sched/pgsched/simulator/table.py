"""Reads a workload from CSV: one job in each row."""

import csv
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any, TextIO

from pgsched.integrations.installation import PLAIN
from pgsched.model.groups import Group
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Member, Pod
from pgsched.model.queue_specs import QUEUE_NAME
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, is_extended
from pgsched.simulator import BadInput, cells
from pgsched.simulator.workload import MOST_PODS, Submission, Workload

GPU = "nvidia.com/gpu"
RESOURCES = {"cpu": CPU, "cpus": CPU, "memory": MEMORY, "mem": MEMORY, "gpu": GPU, "gpus": GPU}
_REQUIRED = ("submit", "duration")
_COLUMNS = {
    **{name: name for name in (*_REQUIRED, "name", "queue", "pods", "priority", "declared")},
    "minpods": "min_pods",
    "submittime": "submit",
    "job": "name",
    **RESOURCES,
}
_TITLE_LINES = 20
_LONGEST_CELL = 200
_UNDATED_START = 946_684_800.0
"""The engine takes a time of zero for none, so times that count from the start count from here."""


def read_table(file: TextIO) -> Workload:
    workload, jobs, pods, serial = Workload(0), list[dict[str, Any]](), 0, ""
    for line, row, commas_separate in _rows(file, workload.notes):
        job: dict[str, Any] = {"dated": cells.is_date(row.get("submit", "")[:_LONGEST_CELL])}
        for column in (*_REQUIRED, *row):
            try:
                job[column] = _value(column, row.get(column, ""), job["dated"], commas_separate)
            except ValueError as error:
                raise BadInput(f"row {line}, {column}: {error}") from None
        if jobs and job["dated"] != jobs[0]["dated"]:
            raise BadInput(f"row {line}, submit: dates and times from the start are mixed: use one kind")
        if job.get("min_pods", 1) > job.get("pods", 1):
            raise BadInput(f"row {line}, min_pods: it is more than the job's pods")
        if (pods := pods + job.get("pods", 1)) > MOST_PODS:
            raise BadInput(f"row {line}: the workload has more than {MOST_PODS:,} pods")
        if cells.is_serial_date(row["submit"]):
            serial = serial or f"row {line}, submit: {row['submit']!r} could be a spreadsheet's date or seconds"
        jobs.append(job)
    if not jobs:
        raise BadInput("there is no job below the header")
    if serial and all(40_000 <= job["submit"] < 60_000 for job in jobs):
        raise BadInput(f"{serial}: format the column as 2026-01-31 14:30:00, or put s after seconds")
    offset = 0 if jobs[0]["dated"] else _UNDATED_START
    workload.start = min(job["submit"] for job in jobs) + offset
    shared: dict[object, Any] = {}
    for number, job in enumerate(jobs):
        _add(workload, f"{number:07}-{job.get('name', '')}", job["submit"] + offset, job, shared)
    workload.setting += [PriorityClass(str(value), value) for value in sorted({job.get("priority", 0) for job in jobs})]
    return workload


def _rows(file: TextIO, notes: list[str]) -> Iterator[tuple[int, dict[str, str], bool]]:
    """Each row's number, its cells that are not empty, and whether commas separate them."""
    before, delimiter, columns = _header(file, notes)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for number, row in enumerate(reader, before + 1):
            texts = [text.strip() for text in row]
            if not any(texts):
                continue
            last = max(at for at, column in enumerate(columns) if column)
            if any(texts[len(columns) :]) or len(texts) <= last:
                raise BadInput(f"row {number} has {len(texts)} cells, and the header has {len(columns)}")
            named = zip(columns, texts, strict=False)
            yield number, {column: text for column, text in named if column and text}, delimiter == ","
    except csv.Error as error:
        raise BadInput(f"row {before + reader.line_num}: {error}") from None


def _header(file: TextIO, notes: list[str]) -> tuple[int, str, list[str]]:
    """Its row's number, the delimiter, and each column's meaning, which is empty for one that is not read."""
    nearest: tuple[int, int, list[str]] = (0, 0, list(_REQUIRED))
    for number, line in enumerate(islice(iter(lambda: file.readline(65536), ""), _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            titles = [title.strip().strip('"').strip() for title in line.split(delimiter)]
            columns = [_meaning(title) for title in titles]
            if missing := [name for name in _REQUIRED if name not in columns]:
                nearest = max(nearest, (sum(map(bool, columns)), -number, missing))
                continue
            for title, column in zip(titles, columns, strict=True):
                _check_title(number, title, column, columns)
            if ignored := [title for title, column in zip(titles, columns, strict=True) if title and not column]:
                notes.append(f"These columns were not read: {', '.join(ignored)}.")
            return number, delimiter, columns
    known, number, missing = nearest
    where = f"the header in row {-number} has" if known > 1 else f"the first {_TITLE_LINES} rows have"
    raise BadInput(f"{where} no column {' or '.join(missing)}")


def _meaning(title: str) -> str:
    if re.fullmatch(r"([a-z0-9.-]+\.[a-z]+|deviceclass)/[\w.-]+", title.lower()):
        return title.lower()
    return _COLUMNS.get(re.sub(r"[\s_-]", "", title.lower()), "")


def _check_title(row: int, title: str, column: str, columns: list[str]) -> None:
    if column and columns.count(column) > 1:
        raise BadInput(f"row {row}: more than one column gives {column}")
    if title and not column:
        # To go on without a misspelt column would give a plausible and wrong result.
        words = re.findall("[a-z]+", title.lower())
        close = [word for word in words if word in _COLUMNS] or get_close_matches("".join(words), _COLUMNS, 1, 0.8)
        if close and (meant := _COLUMNS[close[0]]) not in (*columns, "name"):
            name = "gpu" if meant == GPU else meant
            raise BadInput(f"row {row}: unknown column {title[:40]!r}: name it {name}, with any unit in its cells")


def _value(column: str, text: str, dated: bool, commas_separate: bool) -> object:
    if not text or len(text) > _LONGEST_CELL:
        raise ValueError(f"it is longer than {_LONGEST_CELL} characters" if text else "it is empty")
    if column == "name":
        return text.lower()
    if column == "queue":
        path = text.lower().removeprefix("root.")
        if not all(map(QUEUE_NAME.fullmatch, path.split("."))):
            raise ValueError(f"{text!r} is not a queue's name, which has up to 64 letters, digits and _:#/@-")
        return path
    if column == "submit" and dated:
        return cells.date(text)
    text = cells.decimal(text, commas_separate)
    if column in ("submit", "duration", "declared"):
        return cells.seconds(text)
    if column in ("pods", "min_pods"):
        return cells.whole(text, 1, MOST_PODS)
    return cells.whole(text, -(2**31), 2**31 - 1) if column == "priority" else cells.quantity(column, text)


def _add(workload: Workload, name: str, at: float, job: dict[str, Any], shared: dict[object, Any]) -> None:
    size, queue, priority = job.get("pods", 1), job.get("queue", "default"), job.get("priority", 0)
    namespace, minimum = queue.replace(".", "-").replace("/", "-"), job.get("min_pods", size)
    asked = {key: value for key, value in job.items() if value and (key in (CPU, MEMORY) or is_extended(key))}
    requests: Resources = shared.setdefault(tuple(sorted(asked.items())), {**dict(sorted(asked.items())), PODS: 1})
    workload.queue_by_namespace[namespace] = queue
    member = Member(PLAIN, f"root.{queue}", needs_group=minimum > 1, run_time_s=job.get("declared") or None)
    app = f"{namespace}/{name}"
    if member.needs_group:
        workload.groups.append(
            Group(app, app, namespace, name, at, PLAIN, member.queue, minimum, priority_class=str(priority))
        )
    for index in range(size):
        pod = Pod(
            f"{name}-{index}", namespace, f"{name}-{index}", at, requests, priority=priority, app=app, member=member
        )
        workload.submissions.append(Submission(at, pod, job["duration"]))
