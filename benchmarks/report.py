"""Runs all that is published, each in a process of its own, and prints the medians as Markdown tables."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CEILING, KUBE_SCHEDULER, PGSCHED
from benchmarks.published import TABLES, Measurement
from pgsched import charts

_ROOT = Path(__file__).parent.parent
_COLOURS = {PGSCHED: "#0072b2", KUBE_SCHEDULER: "#e69f00", CEILING: "#999999"}

Results = dict[str, list[list[dict]]]
"""By command: the lines that each of its runs printed."""


def reproduce(runs: int, only: str, kept_in: Path | None, small: bool) -> None:
    """Round by round, so that a slow spell of the machine falls on every contender. One failure stops no other."""
    results: Results = defaultdict(list)
    for line in kept_in.read_text().splitlines() if kept_in and kept_in.exists() else ():
        command, printed = json.loads(line)
        results[command].append(printed)
    measurements, failed = [each for table in TABLES.values() for each in table], set()
    for number in range(1, runs + 1):
        for each in measurements:
            for contender in each.contenders:
                command = _command(each, contender, small)
                is_due = len(results[command]) < (1 if each.once else number) and command not in failed
                if is_due and re.search(only, f"{each.arguments} {contender}"):
                    print(f"run {number} of {runs}: {command}", file=sys.stderr)
                    if printed := _run(command):
                        results[command].append(printed)
                        _keep(kept_in, command, printed)
                    else:
                        failed.add(command)
    _show(results, small)
    if failed:
        sys.exit(f"error: these failed: {'; '.join(sorted(failed))}")


def _command(measurement: Measurement, contender: str, small: bool) -> str:
    parts = measurement.arguments, measurement.small if small else "", contender and f"--schedulers {contender}"
    return " ".join(filter(None, parts))


def _run(command: str) -> list[dict]:
    done = subprocess.run([sys.executable, "-m", "benchmarks", *command.split()], cwd=_ROOT, stdout=subprocess.PIPE)
    return [] if done.returncode else [json.loads(line) for line in done.stdout.splitlines()]


def _keep(path: Path | None, command: str, printed: list[dict]) -> None:
    if path:
        with path.open("a") as file:
            print(json.dumps([command, printed]), file=file)


def _show(results: Results, small: bool) -> None:
    rates = {}
    for title, table in TABLES.items():
        measured = [
            (each, {who or PGSCHED: medians(results[_command(each, who, small)]) for who in each.contenders})
            for each in table
        ]
        print(f"## {title}\n", *markdown(measured), "", sep="\n")
        for each, figures in measured:
            if found := {who: its["pods_per_s"] for who, its in figures.items() if "pods_per_s" in its}:
                rates[each.arguments] = found
                rates[f"{each.arguments}, with events"] = {who: figures[who]["pods_per_s_with_events"] for who in found}
    if rates:
        path = (Path(tempfile.mkdtemp()) if small else _ROOT / "docs") / "throughput.svg"
        path.write_text(charts.bars("Pods bound a second", rates, _COLOURS) + "\n")
        print(f"The plot is in {path}", file=sys.stderr)


def medians(runs: list[list[dict]]) -> dict:
    """Of each number, by name. Those of a case are together under its name."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in (line for printed in runs for line in printed):
        for name, figure in line.items():
            if isinstance(figure, int | float):
                samples[line.get("case", ""), name].append(figure)
    found: dict = {}
    for (case, name), figures in samples.items():
        (found.setdefault(case, {}) if case else found)[name] = statistics.median(figures)
    return found


def markdown(measured: list[tuple[Measurement, dict[str, dict]]]) -> Iterator[str]:
    columns = list(dict.fromkeys(who for _, figures in measured for who in figures))
    yield _line("Arguments", "Measure", *columns)
    yield "|---" * (2 + len(columns)) + "|"
    for each, figures in measured:
        for index, (label, form) in enumerate(each.rows.items()):
            yield _line("" if index else f"`{each.arguments}`", label, *(_cell(form, figures, who) for who in columns))


def _line(*cells: str) -> str:
    return "|".join(["", *(f" {cell} " if cell else " " for cell in cells), ""])


def _cell(form: str, figures: dict[str, dict], contender: str) -> str:
    if figures.get(contender) == {}:
        return "not run"
    try:
        return form.format_map(figures[contender])
    except KeyError:
        return "missing" if contender == PGSCHED else ""
