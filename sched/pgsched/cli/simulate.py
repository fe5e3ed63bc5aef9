"""`pgsched simulate`: the real engine on a virtual clock."""

import contextlib
import dataclasses
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.cli.database import DatabaseUrl, snapshot
from pgsched.cli.messages import fail, note, printable
from pgsched.cli.output import Format, Output, document, table
from pgsched.cli.reading import Since, Until
from pgsched.simulator import BadInput

if TYPE_CHECKING:
    from pgsched.simulator.comparison import Comparison, Progress
    from pgsched.simulator.workload import Workload

_MOST_CHARACTERS = 256 * 2**20
_MOST_VARIANTS = 16
_DEFAULT = "default"


def simulate(
    file: Annotated[
        Path | None, typer.Argument(help="A workload as CSV, or what `pgsched dump` wrote. - reads stdin.")
    ] = None,
    since: Since = None,
    until: Until = None,
    node: Annotated[
        list[str] | None,
        typer.Option(
            envvar="PGSCHED_NODE",
            metavar="KIND",
            help="Nodes to run on, such as count=10,cpu=64,memory=512Gi,gpu=8. Repeatable.",
        ),
    ] = None,
    cluster: Annotated[
        Path | None,
        typer.Option(
            envvar="PGSCHED_CLUSTER", metavar="DUMP", help="Run a CSV on a dump's nodes, queues and configuration."
        ),
    ] = None,
    config: Annotated[
        list[Path] | None,
        typer.Option(
            envvar="PGSCHED_CONFIG",
            metavar="FILE",
            help="Also try this configuration or these Queues, or `default`. Repeatable.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            envvar="PGSCHED_WITHOUT",
            metavar="NAME",
            help="Also try without this action or plugin, such as reserve. Repeatable.",
        ),
    ] = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            envvar="PGSCHED_NODES", metavar="N,N", help="Also try with these numbers of nodes, in the same mix."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(envvar="PGSCHED_REPORT", metavar="FILE", help="Also write an HTML page with plots.")
    ] = None,
    run_time: Annotated[
        str, typer.Option(envvar="PGSCHED_RUN_TIME", metavar="TIME", help="For pods whose end nothing foretells.")
    ] = "1h",
    step: Annotated[
        str | None,
        typer.Option(
            envvar="PGSCHED_STEP", metavar="TIME", help="The clock's step. It grows with the workload's length."
        ),
    ] = None,
    output: Output = Format.TEXT,
    database_url: DatabaseUrl = None,
) -> None:
    """Replay recorded history (--since), a dump or a CSV workload, and compare configurations or numbers of nodes."""
    from pgsched.simulator import cells
    from pgsched.simulator.cluster import EngineFailed
    from pgsched.simulator.comparison import compare

    if output is Format.CSV:
        fail("the result is not one table: use -o json or -o yaml")
    if (file is None) == (since is None) or (file and until):
        fail("give either a FILE, or --since and perhaps --until for recorded history")
    if report and (report.is_dir() or not report.parent.is_dir()):
        fail(f"--report: {report} is not a file in a folder that exists")
    inputs = [each for each in (file, cluster, *(config or ())) if each and each.exists()]
    if report and report.exists() and any(map(report.samefile, inputs)):
        fail(f"--report: {report} is an input")
    with _blaming("--run-time"):
        unknown_run_s = cells.seconds(run_time)
    with _blaming("--step"):
        step_s = None if step is None else cells.seconds(step)
    if file:
        source, workload = file.name, _from_file(file, unknown_run_s)
    else:
        source, workload = _from_history(database_url, since or "", until, unknown_run_s)
    workload = _on_cluster(workload, cluster, node or [])
    variants = _variants(workload, config or [], without or [], nodes or [])
    try:
        with _progress() as progress:
            comparison = compare(workload, variants, step_s, progress)
    except EngineFailed as error:
        fail(error)
    _print(comparison, output)
    if report:
        from pgsched.simulator.report import page

        with _blaming("--report"):
            report.write_text(page(comparison, printable(source)), "utf-8")


@contextlib.contextmanager
def _blaming(place: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        fail(f"{place}: it is not UTF-8 text: save it as UTF-8, or as CSV UTF-8 in a spreadsheet")
    except OSError as error:
        fail(f"{place}: {error.strerror}")
    except (BadInput, ValueError) as error:
        fail(f"{place}: {error}")


def _text(path: Path) -> str:
    with open(sys.stdin.fileno() if str(path) == "-" else path, encoding="utf-8-sig") as file:
        if len(text := file.read(_MOST_CHARACTERS + 1)) > _MOST_CHARACTERS:
            raise BadInput(f"it is larger than {_MOST_CHARACTERS >> 20} MiB")
    return text


def _from_file(path: Path, unknown_run_s: float) -> "Workload":
    from pgsched.simulator.dumped import read_dump
    from pgsched.simulator.table import read_table

    with _blaming(path):
        text = _text(path)
        return read_dump(text, unknown_run_s) if text.lstrip().startswith("{") else read_table(io.StringIO(text))


def _from_history(url: str | None, since: str, until: str | None, unknown_run_s: float) -> tuple[str, "Workload"]:
    from pgsched.api.arguments import period
    from pgsched.explain.words import moment
    from pgsched.simulator.recorded import read_history

    with snapshot(url, timeout_s=600) as (connection, now):
        start, end = period(since, until, now)
        with _blaming(source := f"history from {moment(start)} to {moment(min(end, now))}"):
            return source, read_history(connection, start, min(end, now), unknown_run_s)


def _on_cluster(workload: "Workload", dump: Path | None, kinds: list[str]) -> "Workload":
    from pgsched.simulator import scenarios
    from pgsched.simulator.dumped import read_dump
    from pgsched.simulator.workload import MOST_NODES

    if dump:
        if workload.nodes:
            fail("--cluster is for a CSV workload: a dump and history have their own")
        with _blaming(dump):
            workload = scenarios.on_cluster(workload, read_dump(_text(dump), 0))
    for kind in kinds:
        with _blaming("--node"):
            more = scenarios.nodes_of(kind, len(workload.nodes))
        workload = dataclasses.replace(workload, nodes=[*workload.nodes, *more])
        if len(workload.nodes) > MOST_NODES:
            fail(f"--node: at most {MOST_NODES:,} nodes can be simulated")
    if not (workload.nodes or workload.node_events):
        fail("there are no nodes: give --node, such as count=10,cpu=64,memory=512Gi,gpu=8, or --cluster DUMP")
    return workload


def _variants(base: "Workload", configs: list[Path], without: list[str], sizes: list[str]) -> dict[str, "Workload"]:
    from pgsched.simulator import cells, scenarios
    from pgsched.simulator.workload import MOST_NODES

    policies = {"replayed" if base.recorded else "as given": base}
    for path in configs:
        with _blaming(path):
            defaults = str(path) == _DEFAULT
            policies[str(path)] = scenarios.with_defaults(base) if defaults else scenarios.with_file(base, _text(path))
    for name in without:
        with _blaming("--without"):
            policies[f"without {name}"] = scenarios.without(base, name)
    with _blaming("--nodes"):
        counts = [cells.whole(size, 1, MOST_NODES) for size in " ".join(sizes).replace(",", " ").split()]
        if counts and not base.nodes:
            raise BadInput("there was no node at the start to take the mix from")
    counts = [size for size in dict.fromkeys(counts) if size != len(base.nodes)]
    if len(policies) * (1 + len(counts)) > _MOST_VARIANTS:
        fail(f"at most {_MOST_VARIANTS} variants can be compared at once")
    return policies | {
        f"{name}, {size} nodes" if len(policies) > 1 else f"{size} nodes": scenarios.with_nodes(workload, size)
        for size in counts
        for name, workload in policies.items()
    }


@contextlib.contextmanager
def _progress() -> Iterator["Progress"]:
    """A bar on standard error, if that is a terminal."""
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("Simulating {task.description}", markup=False), progress.BarColumn()
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda name, done: bar.update(task, description=printable(name), completed=done)


def _print(comparison: "Comparison", output: Format) -> None:
    if output in (Format.JSON, Format.YAML):
        document({"step_s": comparison.step_s, "results": comparison.results, "notes": comparison.notes}, output)
        return
    blank = [""] * len(comparison.results)
    rows = []
    for title, lines in comparison.sections():
        heading, _, legend = title.partition(": ")
        rows += [[heading, *(["p50 / p95 (jobs)"] * len(blank) if legend else blank)]]
        rows += [[f"  {label}", *cells] for label, *cells in lines]
    table(["", *(result.name for result in comparison.results)], rows, "")
    for text in comparison.notes:
        note(text)
