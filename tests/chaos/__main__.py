"""Inflicts faults on two replicas under a live workload, and exits with 1 at the first broken promise."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from chaos import Violation, campaign
from chaos.faults import FAULTS
from chaos.planted.bugs import BUGS

parser = argparse.ArgumentParser("make chaos ARGS=", description=__doc__)
parser.add_argument("--faults", type=int, default=200, help="how many (default: %(default)s)")
parser.add_argument("--seed", type=int, default=1, help="fixes the order of the faults (default: %(default)s)")
parser.add_argument("--only", nargs="+", default=(), choices=FAULTS, metavar="FAULT", help="of: %(choices)s")
parser.add_argument("--plant", choices=BUGS, help="give the replicas a bug, which the campaign should catch")
parser.add_argument("--patience", type=float, default=120, help="seconds that a wait may take (default: %(default)s)")
parser.add_argument("--keep-going", action="store_true", help="after a violation, look for more and fail at the end")
options = parser.parse_args()
if options.faults < 1:
    parser.error("--faults must be at least 1")

logs, began = Path(tempfile.mkdtemp(prefix="pgsched-chaos-")), time.monotonic()
print(f"Seed {options.seed}. The logs are in {logs}.")
names = campaign.deal(options.seed, options.faults, options.only)
try:
    exercised = campaign.run(
        names, options.seed, logs, bug=options.plant, patience_s=options.patience, keep_going=options.keep_going
    )
except Violation as violation:
    sys.exit(f"VIOLATION: {violation}")
took_s = time.monotonic() - began
print(f"No violation in {took_s:.0f} s, which is {took_s / len(names):.1f} s for each fault.")
for what, count in exercised.items():
    print(f"  {what}: {count}")
