"""Texts and bytes that parsers tend to get wrong."""

from itertools import pairwise

from hypothesis import strategies as st

AWKWARD = (
    "", " ", "0", "-1", "1.5", "007", "1_0", "0x10", "1e3", "1e999999999", "1e-999999999", "nan", "inf", "-inf",
    "9" * 19, "9" * 400, "9" * 5000, "\u0661\u0662", "\uff11", "\u00b2", "\0", "\ud800", "\x1b[2J", "\u202e", "\x85",
    "\xa0", "\n", "\r", "\t", "true", "null", "root", "*", ".", ",", "(", "[", "{", '"', "\\", "=", "1s" * 200,
)  # fmt: skip


def texts(*words):
    """Made of a language's own words, awkward ones, and any character."""
    own = st.sampled_from(words or AWKWARD)
    return st.lists(own | own.map(str) | st.sampled_from(AWKWARD) | st.characters(), max_size=6).map("".join)


places = st.integers(0, 2**16)
cuts = st.lists(places, max_size=6)


def pieces(data, at):
    ends = sorted({0, len(data), *(place % (len(data) + 1) for place in at)})
    return [data[start:end] for start, end in pairwise(ends)]


def edits(insertions):
    """For `edited`: where, how much to take out, and what to put in."""
    return st.lists(st.tuples(places, st.integers(0, 4), insertions), min_size=1, max_size=3)


def edited(data, changes):
    for place, length, insertion in changes:
        place %= len(data) + 1
        data = data[:place] + insertion + data[place + length :]
    return data
