"""Benchmarks that drive the engine and the store directly break when those change. Nothing here is timed."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["scale", "longest_cycle", "many_queues", "cordon", "week"])
def test_a_small_run_gives_every_figure_of_its_rows(name):
    command = [sys.executable, "-m", "benchmarks", "--small", "--runs=1", f"--only=^{name} "]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [row] = [line for line in done.stdout.splitlines() if line.startswith(f"| `{name}` |")]
    assert "not run" not in row and "missing" not in done.stdout
