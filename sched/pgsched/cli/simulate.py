"""`pgsched simulate`: the real engine on a virtual clock."""

import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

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
        Path | None, typer.Argument(help="Jobs as CSV or SWF, or what `pgsched dump` wrote. - reads stdin.")
    ] = None,
    since: Since = None,
    until: Until = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            envvar="PGSCHED_COLUMNS",
            metavar="COLUMN=HEADER",
            help="Which header of the CSV means what, such as submit=created,memory=mem:Mi. Repeatable.",
        ),
    ] = None,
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
            envvar="PGSCHED_CLUSTER",
            metavar="FILE",
            help="Run CSV or SWF jobs on a CSV list of nodes, or on a dump's nodes, queues and configuration.",
        ),
    ] = None,
    node_columns: Annotated[
        list[str] | None,
        typer.Option(
            envvar="PGSCHED_NODE_COLUMNS", metavar="COLUMN=HEADER", help="As --columns, for the list of nodes."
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
    """Replay recorded history (--since), a dump or a trace, and compare configurations or numbers of nodes."""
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
    with _blaming(file):
        text = _text(file) if file else ""
    if file and not _is_dump(text):
        target = _cluster(cluster, node_columns or [], node or [])
        source, workload = file.name, _from_trace(file, text, columns or [], target)
    elif cluster or columns or node_columns:
        fail("--cluster, --columns and --node-columns are for a trace, not for a dump or history")
    else:
        source, workload = (
            _from_dump(file, text, unknown_run_s)
            if file
            else _from_history(database_url, since or "", until, unknown_run_s)
        )
        _add_nodes(workload, node or [])
    if not (workload.nodes or workload.node_events):
        fail("there are no nodes: give --node, such as count=10,cpu=64,memory=512Gi,gpu=8, or --cluster FILE")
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
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fail(f"{place}: it is not a whole gzip file: {error}")
    except OSError as error:
        fail(f"{place}: {error.strerror}")
    except (BadInput, ValueError) as error:
        fail(f"{place}: {error}")


def _text(path: Path) -> str:
    opener: Callable[..., TextIO] = gzip.open if path.suffix == ".gz" else open
    with opener(sys.stdin.fileno() if str(path) == "-" else path, "rt", encoding="utf-8-sig") as file:
        if len(text := file.read(_MOST_CHARACTERS + 1)) > _MOST_CHARACTERS:
            raise BadInput(f"it is larger than {_MOST_CHARACTERS >> 20} MiB")
    return text


def _is_dump(text: str) -> bool:
    return text.lstrip().startswith("{")


def _from_dump(path: Path, text: str, unknown_run_s: float) -> tuple[str, "Workload"]:
    from pgsched.simulator.dumped import read_dump

    with _blaming(path):
        return path.name, read_dump(text, unknown_run_s)


def _from_trace(path: Path, text: str, columns: list[str], cluster: "Workload") -> "Workload":
    from pgsched.simulator.scenarios import on_cluster
    from pgsched.simulator.swf import is_swf, read_swf
    from pgsched.simulator.table import JOBS, read_table

    with _blaming("--columns"):
        mapping = JOBS.mapping(columns)
    with _blaming(path):
        if not is_swf(text):
            workload = read_table(io.StringIO(text), mapping, cluster.rooms())
        elif mapping:
            raise BadInput("it is in the Standard Workload Format, which needs no --columns")
        else:
            workload = read_swf(io.StringIO(text), cluster.rooms())
    return on_cluster(workload, cluster) if cluster.nodes else workload


def _from_history(url: str | None, since: str, until: str | None, unknown_run_s: float) -> tuple[str, "Workload"]:
    from pgsched.api.arguments import period
    from pgsched.explain.words import moment
    from pgsched.simulator.recorded import read_history

    with snapshot(url, timeout_s=600) as (connection, now):
        start, end = period(since, until, now)
        with _blaming(source := f"history from {moment(start)} to {moment(min(end, now))}"):
            return source, read_history(connection, start, min(end, now), unknown_run_s)


def _cluster(path: Path | None, columns: list[str], kinds: list[str]) -> "Workload":
    from pgsched.simulator.dumped import read_dump
    from pgsched.simulator.node_list import NODES, read_node_list
    from pgsched.simulator.workload import Workload

    with _blaming("--node-columns"):
        mapping = NODES.mapping(columns)
    with _blaming(path):
        text = _text(path) if path else ""
        if path and not _is_dump(text):
            cluster = read_node_list(io.StringIO(text), mapping)
        elif mapping:
            fail("--node-columns is for a list of nodes, which --cluster names")
        else:
            cluster = read_dump(text, 0) if path else Workload(0)
            cluster.notes.clear()  # They are about its own pods, which are left out.
    _add_nodes(cluster, kinds)
    return cluster


def _add_nodes(workload: "Workload", kinds: list[str]) -> None:
    from pgsched.simulator.scenarios import nodes_of

    with _blaming("--node"):
        for kind in kinds:
            workload.nodes += nodes_of(kind, len(workload.nodes))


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
