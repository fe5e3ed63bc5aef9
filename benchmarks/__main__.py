"""Runs one benchmark, and prints a JSON line for each result. Without a name, reproduces docs/performance.md."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.catalog import BENCHMARKS, Benchmark
from benchmarks.harness import fresh_bench
from pgsched.sandbox import SandboxError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    whole = parser.add_argument_group("without a name")
    whole.add_argument("--runs", type=int, default=3, help="take the median of this many runs (default: 3)")
    whole.add_argument("--only", default="", metavar="REGEX", help="run only what has `ARGUMENTS CONTENDER` like this")
    whole.add_argument("--results", type=Path, metavar="FILE", help="add results to this file, and use those in it")
    whole.add_argument("--small", action="store_true", help="try everything at small sizes")
    commands = parser.add_subparsers(metavar="NAME")
    parser.set_defaults(benchmark=None)
    for benchmark in BENCHMARKS:
        about = benchmark.run.__doc__
        command = commands.add_parser(benchmark.run.__name__, help=about.partition("\n")[0], description=about)
        command.set_defaults(benchmark=benchmark)
        if contenders := benchmark.contenders:
            command.add_argument("--schedulers", nargs="+", choices=contenders, default=contenders)
        for name, (default, meaning) in benchmark.options.items():
            flag = f"--{name.replace('_', '-')}"
            command.add_argument(flag, help=f"{meaning} (default: {default})", **_like(default))
    return parser.parse_args()


def _like(default: object) -> dict:
    if default is False:
        return {"action": "store_true"}
    if isinstance(default, list):
        return {"nargs": "+", "type": type(default[0]), "default": default}
    return {"type": type(default), "default": default}


def run(benchmark: Benchmark, arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in benchmark.options}

    def show(results, **about: object) -> None:
        for figures in results:
            rounded = {name: round(each, 3) if isinstance(each, float) else each for name, each in figures.items()}
            print(json.dumps({"workload": benchmark.run.__name__, **about, **rounded}), flush=True)

    if benchmark.contenders:
        for contender in arguments.schedulers:
            with fresh_bench(contender) as bench:
                show(benchmark.run(bench, **options), scheduler=contender, **options)
    elif seeds := options.pop("seeds", None):
        for seed in seeds:
            show(benchmark.run(seed=seed, **options), seed=seed)
    else:
        show(benchmark.run(**options))


def main() -> None:
    arguments = parse_arguments()
    try:
        if arguments.benchmark:
            run(arguments.benchmark, arguments)
        else:
            report.reproduce(arguments.runs, arguments.only, arguments.results, arguments.small)
    except SandboxError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
