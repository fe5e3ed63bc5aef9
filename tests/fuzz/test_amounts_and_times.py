"""Quantities, numbers, durations and times, against values worked out from their parts."""

import math
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from hypothesis import strategies as st

from fuzz.effort import fuzz
from fuzz.inputs import texts
from pgsched.explain import chargeback, times, words, zones
from pgsched.integrations.kubernetes import hints, quantity
from pgsched.integrations.settings import values as settings
from pgsched.integrations.volcano.numa import cpu_set
from pgsched.integrations.yaml_text import ConfigError, read
from pgsched.integrations.yunikorn import values as yunikorn
from pgsched.model.resources import INT64_MAX, written

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC)
SUFFIXES = {
    "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 10**3), "": 1,
    "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18,
    "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60,
}  # fmt: skip
UNITS = {"ns": Fraction(1, 10**9), "ms": Fraction(1, 1000), "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
ZONES = ("UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Guam")


@st.composite
def numbers(draw, most_digits):
    """As Kubernetes and Go write one, and its value."""
    digits = draw(st.text("0123456789", min_size=1, max_size=most_digits))
    if (point := draw(st.none() | st.integers(0, len(digits)))) is None:
        return digits, Fraction(int(digits))
    return f"{digits[:point]}.{digits[point:]}", Fraction(int(digits), 10 ** (len(digits) - point))


exponents = st.builds(lambda e, n: (f"{e}{n}", Fraction(10) ** n), st.sampled_from("eE"), st.integers(-40, 40))


def scalar(text):
    return read(f"key: '{text}'")["key"]


def in_zone(key):
    return zones.using(zones.Zone(key, 0, ""))


@fuzz(st.sampled_from(["", "+", "-"]), numbers(25), st.sampled_from(list(SUFFIXES.items())) | exponents, examples=60)
def test_a_quantity_is_exact_to_a_billionth(sign, number, suffix):
    value = number[1] * suffix[1]
    size = math.ceil((min(value, INT64_MAX) if "i" in suffix[0] else value) * 10**9)
    assert quantity.nanos(sign + number[0] + suffix[0]) == (-size if sign == "-" else size)


@fuzz(
    st.sampled_from(["cpu", "memory", "a/gpu"]), st.integers(0, 9000), st.sampled_from([1, 10**3, 10**15, 2**10, 2**40])
)
def test_a_printed_amount_reads_back(resource, count, unit):
    amount = count * unit
    assert settings.quantity(resource, scalar(written(resource, amount))) == amount
    assert yunikorn.resources(read(yunikorn.amount_text(resource, amount).replace(" ", ": ")), []) == {resource: amount}


@fuzz(st.lists(st.tuples(numbers(3), st.sampled_from(list(UNITS))), min_size=1, max_size=3))
def test_all_readers_agree_on_a_duration(parts):
    text = "".join(number + unit for (number, _), unit in parts)
    seconds = float(sum(value * UNITS[unit] for (_, value), unit in parts))
    assert settings.seconds(scalar(text)) == times.parse_duration(text) == seconds
    assert hints.hints({hints.RUN_TIME: text}).run_time_s == (seconds or None)
    assert times.parse(f"{text} ago", NOW) == NOW - timedelta(seconds=seconds)
    if {"d", "w"} & set(text):
        with pytest.raises(ValueError, match="not a duration"):
            quantity.duration_s(text)
    else:
        assert quantity.duration_s(text) == seconds


@fuzz(st.floats(0.001, 10**9))
def test_a_printed_span_reads_back_to_its_two_units(seconds):
    assert times.parse_duration(words.span(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.51)


@fuzz(st.integers(10**9, 4 * 10**9), st.sampled_from(ZONES))
def test_a_printed_time_reads_back(seconds, zone):
    with in_zone(zone):
        text = words.moment(datetime.fromtimestamp(seconds, UTC))
        assert times.parse(text, NOW).timestamp() == times.parse_future(text, NOW).timestamp() == seconds


@fuzz(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9))))
def test_a_set_of_cpus_is_its_ranges(ranges):
    text = ",".join(f"{first}-{first + more}" if more else str(first) for first, more in ranges)
    assert cpu_set(text, "cpus") == tuple(sorted({first + i for first, more in ranges for i in range(more + 1)}))


READERS = (
    quantity.nanos,
    quantity.integer,
    quantity.duration_s,
    times.parse_duration,
    chargeback.parse_price,
    lambda text: chargeback.parse_months(text, "Pacific/Guam")[1].timestamp(),
    lambda text: hints.gang_size("size", text),
    lambda text: len(cpu_set(text, "cpus")),
    lambda text: times.parse(text, NOW).timestamp(),
    lambda text: times.parse_end(text, NOW).timestamp(),
    lambda text: times.parse_future(text, NOW).timestamp(),
)


@fuzz(
    texts(
        "1",
        "30",
        ".",
        "e",
        "-",
        "+",
        " ",
        "Gi",
        "m",
        "h",
        "w",
        "2026-01",
        "-31",
        "9999-12-31",
        "T",
        "23:59",
        "Z",
        " CET",
    ),
    examples=100,
)
def test_any_text_is_a_finite_value_or_is_quoted_in_a_short_refusal(text):
    for reader in READERS:
        try:
            value = reader(text)
        except ValueError as error:
            assert " is not " in str(error) or "could be months" in str(error) or "earlier month" in str(error)
            assert str(error).isprintable() and len(str(error)) < 700
        else:
            assert -math.inf < value < math.inf
            assert not any(each.isnumeric() and not each.isascii() for each in text)


@pytest.mark.parametrize(("text", "nanos"), {"-0.1n": -1, "9Ei": INT64_MAX * 10**9, "1e-999999999": 1}.items())
def test_quantities_at_the_edges_are_kubernetes_own(text, nanos):
    assert quantity.nanos(text) == nanos


def test_a_long_duration_with_a_bad_end_is_refused_without_backtracking():
    with pytest.raises(ConfigError, match="not a duration"):
        settings.seconds(scalar("11s" * 80 + "x"))


def test_a_duration_whose_end_would_have_no_date_is_refused():
    with pytest.raises(ConfigError, match="more than 100 years"):
        settings.seconds(scalar("9999999d"))


def test_a_run_time_may_be_in_days():
    assert hints.hints({hints.RUN_TIME: "1d12h"}) == (129_600, None, "", ())


def test_yunikorns_durations_need_a_unit_after_a_point_too():
    with pytest.raises(ValueError, match="5"):
        yunikorn.duration_s("5.")


@pytest.mark.parametrize("typed", ["3M ago", "last 3M", "1.5M", "1M2d"])
def test_what_could_be_months_is_never_read_as_minutes(typed):
    with pytest.raises(ValueError, match="months or minutes"):
        times.parse(typed, NOW)


@pytest.mark.parametrize(
    "typed", ["2027-01-31 14.30", "2027-01-31+05:00", "2027-01-31 14:30+01:99", "2027-01-31 14:30 EST"]
)
@pytest.mark.parametrize("parse", [times.parse, times.parse_future])
def test_a_time_that_would_be_misread_is_refused(parse, typed):
    with in_zone("Europe/Berlin"), pytest.raises(ValueError, match="is not a time"):
        parse(typed, NOW)


def test_an_abbreviation_tells_apart_the_hour_that_comes_twice():
    with in_zone("Europe/Berlin"):
        hours = [times.parse(f"2026-10-25 02:30:00 {name}", NOW).astimezone(UTC).hour for name in ("CEST", "CET")]
    assert hours == [0, 1]
