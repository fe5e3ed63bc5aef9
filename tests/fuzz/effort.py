"""How long the fuzz tests run. FUZZ_EFFORT multiplies the examples, and makes them differ from run to run."""

import os

import hypothesis

_EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))


def fuzz(*strategies, examples=30):
    """Like `given`. A hang is left to pytest's timeout, since a deadline would fail on a busy machine."""
    settings = hypothesis.settings(
        max_examples=examples * _EFFORT,
        derandomize=_EFFORT == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: settings(hypothesis.given(*strategies)(test))
