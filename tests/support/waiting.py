"""Waiting for conditions instead of for fixed times."""

import time

_ANY_TRUE_VALUE = object()


def eventually(check, what="", timeout_s=30, *, equals=_ANY_TRUE_VALUE):
    """Call `check` until it returns a true value, or `equals`, and return that. A failed assert means "not yet"."""
    __tracebackhide__ = True
    started = time.monotonic()
    while True:
        asked_at = time.monotonic()
        try:
            value = check()
            if value if equals is _ANY_TRUE_VALUE else value == equals:
                return value
            last = f"got {value!r}" + ("" if equals is _ANY_TRUE_VALUE else f", expected {equals!r}")
        except AssertionError as error:
            last = str(error)
        waited_s = time.monotonic() - started
        if waited_s > timeout_s:
            raise AssertionError(f"not within {timeout_s:g} s: {what or check.__name__}: {last}")
        # A costly check would take the cores from what it is waiting for.
        time.sleep(max(min(0.02 + waited_s / 10, 0.25), min(time.monotonic() - asked_at, 1)))


def consistently(check, what="", for_s=1.5):
    """Assert that `check` keeps returning a true value. The default spans a whole scheduling interval."""
    __tracebackhide__ = True
    deadline = time.monotonic() + for_s
    while time.monotonic() < deadline:
        assert check(), f"stopped being true: {what or check.__name__}"
        time.sleep(0.1)


def changes(read, times=1):
    """Wait until `read` has given a new value this many times."""
    for _ in range(times):
        before = read()
        eventually(lambda before=before: read() != before, "it changes")
