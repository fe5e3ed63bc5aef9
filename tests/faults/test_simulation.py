"""A short run of the fault simulation, its repeatability, and the bugs that it must catch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from faults import episode, planted

MOST_SEEDS = 30


def test_an_episode_breaks_no_promise_and_repeats_under_another_hash_seed():
    command = [sys.executable, "-m", "faults", "--seed", "3", "--episode", "30", "--trace"]
    runs = [
        subprocess.run(
            command, cwd=Path(__file__).parents[1], env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True,
            text=True,
        )
        for seed in ("1", "2")
    ]  # fmt: skip
    assert runs[0].returncode == 0, runs[0].stdout[-2000:] + runs[0].stderr
    assert runs[0].stdout.count(" FAULT ") >= 30
    assert runs[0].stdout.splitlines() == runs[1].stdout.splitlines()


@pytest.mark.parametrize("name", planted.BUGS)
def test_a_planted_bug_is_caught(name):
    bug = planted.BUGS[name]
    with planted.plant(name):
        violations = (episode.run(bug.first_seed + offset, bug.faults).violation for offset in range(MOST_SEEDS))
        assert bug.check in (violation.check for violation in violations if violation)
