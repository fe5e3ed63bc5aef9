"""Runs a workload for each contender in turn, on a fresh control plane, and prints a JSON line for each result."""

import argparse
import sys

from benchmarks.churn import churn
from benchmarks.harness import CEILING, KUBE_SCHEDULER, PGSCHED, fresh_bench, report
from benchmarks.history import history
from benchmarks.reload import reload
from benchmarks.response import failover, latency
from benchmarks.throughput import backlog, constrained
from pgsched.sandbox import SandboxError

_NODES = {"nodes": (2000, "nodes, of 32 CPUs each")}
_BACKLOG = _NODES | {"pods": (10_000, "pods to bind")}
_BUSY = _NODES | {"pods": (10_000, "pods that are bound already")}

# Each workload's options, with their defaults and help.
WORKLOADS = {
    backlog: _BACKLOG
    | {
        "images": (0, "images in each node's status; a kubelet reports up to 50"),
        "claims": (False, "give each pod a bound claim on a zonal volume"),
    },
    constrained: _BACKLOG,
    latency: _BUSY
    | {
        "waiting": (0, "waiting pods that fit no node"),
        "samples": (200, "new pods to time"),
        "idle_s": (10, "seconds over which to measure idle use"),
    },
    failover: _BUSY,
    reload: _BUSY
    | {
        "queues": (1000, "leaf queues"),
        "apps": (10_000, "apps that the pods belong to"),
        "samples": (5, "reloads to time"),
    },
    history: _BUSY
    | {
        "rows": (10_000_000, "rows of history"),
        "days": (90, "days that they cover"),
        "samples": (5, "times to ask each question"),
    },
    churn: {
        "nodes": (200, "nodes, of 32 CPUs each"),
        "minutes": (10.0, "length of the run"),
        "rate": (20, "new pods a second"),
        "reports": (10, "results to print over the run"),
    },
}
_CONTENDERS = {backlog: [PGSCHED, KUBE_SCHEDULER, CEILING], reload: [PGSCHED], history: [PGSCHED]}


def parse_arguments() -> dict:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="WORKLOAD")
    for workload, options in WORKLOADS.items():
        command = commands.add_parser(workload.__name__, help=workload.__doc__, description=workload.__doc__)
        command.set_defaults(workload=workload)
        contenders = _CONTENDERS.get(workload, [PGSCHED, KUBE_SCHEDULER])
        command.add_argument("--schedulers", nargs="+", choices=contenders, default=contenders)
        for name, (default, meaning) in options.items():
            kind = {"action": "store_true"} if default is False else {"type": type(default), "default": default}
            command.add_argument(f"--{name.replace('_', '-')}", help=f"{meaning} (default: {default})", **kind)
    return vars(parser.parse_args())


def main() -> None:
    options = parse_arguments()
    workload = options.pop("workload")
    for contender in options.pop("schedulers"):
        with fresh_bench(contender) as bench:
            for figures in workload(bench, **options):
                report(workload=workload.__name__, scheduler=contender, **options, **figures)


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(f"error: {error}")
