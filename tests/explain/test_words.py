from datetime import UTC, datetime, timedelta

import pytest

from pgsched.explain import times, waiting, words
from pgsched.explain.advice.report import TRIED
from pgsched.explain.explanation import Explanation
from pgsched.explain.prerequisites import prerequisites
from pgsched.model.waits import Code, Shortage, Wait

NOW = datetime(2026, 1, 8, 12, 30).astimezone()
"""A Thursday."""


def local(*parts):
    return datetime(*parts).astimezone()


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "now": NOW,
        "90s": NOW - timedelta(seconds=90),
        " 1H 30M ago": NOW - timedelta(minutes=90),
        "1.5d": NOW - timedelta(hours=36),
        "2w": NOW - timedelta(14),
        "today": local(2026, 1, 8),
        "Yesterday": local(2026, 1, 7),
        "last Tuesday": local(2026, 1, 6),
        "thursday": local(2026, 1, 1),
        "2026-01-02": local(2026, 1, 2),
        "2026-01-02 14:30": local(2026, 1, 2, 14, 30),
        "2026-01-02t14:30:00z": datetime(2026, 1, 2, 14, 30, tzinfo=UTC),
        "2026-01-02 14:30:00 UTC": datetime(2026, 1, 2, 14, 30, tzinfo=UTC),
        "2026-01-02T16:30+02:00": datetime(2026, 1, 2, 14, 30, tzinfo=UTC),
    }.items(),
)
def test_times_as_people_type_them(typed, meant):
    assert times.parse(typed, NOW) == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "Today": NOW,
        "2026-01-08": NOW,
        "yesterday": local(2026, 1, 8),
        "last tuesday": local(2026, 1, 7),
        "2026-01-31": local(2026, 2, 1),
        "2026-01-02 00:00": local(2026, 1, 2),
        "1d": NOW - timedelta(1),
    }.items(),
)
def test_a_period_that_ends_on_a_day_includes_it(typed, meant):
    assert times.parse_end(typed, NOW) == meant


@pytest.mark.parametrize(
    "typed", ["", "7", "-1d", "7x", "01/02/2026", "2026-02-30", "0001-01-01", "9" * 12 + "w", "\0"]
)
def test_a_bad_time_gives_the_forms(typed):
    with pytest.raises(ValueError, match=r"is not a time: .*7d.*2026-01-31"):
        times.parse(typed, NOW)


def test_spans_and_amounts():
    assert [words.span(s) for s in (-3, 0.04, 59.7, 192, 3601, 90000)] == ["0s", "40ms", "1m", "3m12s", "1h", "1d1h"]
    assert words.amounts({"pods": 1, "a/gpu": 2, "memory": 2**30, "cpu": 500}) == "500m cpu, 1Gi memory and 2 a/gpu"
    assert words.rough_amounts({"cpu": 1_520_000, "memory": 3 * 2**39}) == "1,520 cpu, 1.5Ti memory"


@pytest.mark.parametrize("code", Code)
def test_every_wait_is_worded_and_has_advice_that_is_tried_or_else_a_prerequisite(code):
    wait = Wait(code, "{subject}", "{detail}", (Shortage("cpu", 2000, 3000, 4000),), nodes=1, have=1, need=2)
    told = Explanation("pod", "ns", "p", "uid", "app", "waiting", "")
    waiting.describe(told, wait)
    assert told.sections[0].lines[0].endswith(".")
    assert waiting.label(code) != code.replace("_", " ")
    assert bool(list(prerequisites(wait))) != (code in TRIED)
