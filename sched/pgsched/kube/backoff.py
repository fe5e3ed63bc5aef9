"""How long to pause after failures."""

import random


def backoff_s(failures: int, longest_s: float) -> float:
    """Doubles from a tenth of a second, with jitter so that callers do not return together."""
    return min(0.05 * 2.0 ** min(failures, 20), longest_s) * random.uniform(0.75, 1)
