"""Runs episodes until there have been enough faults. See docs/fault-simulation.md."""

import argparse
import gc
import itertools
import sys
import time
from collections import Counter
from contextlib import nullcontext

from faults import episode, planted


def main():
    parser = argparse.ArgumentParser(prog="make fault-simulation", description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--episode", type=int, default=200, help="the number of faults in an episode")
    parser.add_argument("--seed", type=int, default=1, help="that of the first episode; the next has the next number")
    parser.add_argument("--trace", action="store_true", help="run one episode, and print all that happens")
    parser.add_argument("--keep-going", action="store_true", help="print one line for a violation, and go on")
    parser.add_argument("--plant", choices=planted.BUGS)
    options = parser.parse_args()
    gc.set_threshold(50_000)
    with planted.plant(options.plant) if options.plant else nullcontext():
        return _replay(options.seed, options.episode) if options.trace else _run(options)


def _replay(seed, faults):
    trace = episode.run(seed, faults)
    print(*trace.lines, f"digest {trace.digest()}", sep="\n")
    return bool(trace.violation)


def _run(options):
    faults, counts, excuses, violations = Counter(), Counter(), Counter(), 0
    for seed in itertools.count(options.seed):
        trace = episode.run(seed, options.episode)
        faults, counts, excuses = faults + trace.faults, counts + trace.counts, excuses + trace.excuses
        if violation := trace.violation:
            violations += 1
            if not options.keep_going:
                print(*trace.about(violation.names), sep="\n")
                print(f"\nSeed {seed} has a violation. To see all that happens, add: --seed {seed} --trace")
                return True
            print(f"seed {seed}: {str(violation).splitlines()[0]}", flush=True)
        if faults.total() >= options.faults:
            break
    for title, figures in (("Faults", faults), ("Exercised", counts), ("Excused", excuses)):
        print(title, *(f"{count:9,}  {name}" for name, count in sorted(figures.items())), sep="\n")
    seeds = f"seeds {options.seed} to {seed}"
    print(f"{faults.total():,} faults, {seeds}, {violations} violations, {time.process_time():.0f} s of processor time")
    return bool(violations)


sys.exit(main())
