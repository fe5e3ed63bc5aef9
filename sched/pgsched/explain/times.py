"""Reads the times that people type."""

import re
from datetime import date, datetime, time, timedelta

from pgsched.explain.zones import local
from pgsched.model import durations

FORMS = (
    "write how long ago (90s, 30m, 1h30m, 7d, 2w), a date (2026-01-31), a date and time (2026-01-31 14:30, or "
    "2026-01-31T14:30:00Z), a weekday (tuesday), today, yesterday or now"
)
# `fromisoformat` takes more: it reads 14.30 as 14:00:00.3, and a date followed by +05:00 as five in the morning.
_INSTANT = re.compile(
    r"([0-9]{4}-?[0-9]{2}-?[0-9]{2}(?:[T ][0-9]{2}(?::?[0-9]{2}(?::?[0-9]{2}(?:[.,][0-9]+)?)?)?"
    r"(?: ?(?:Z|[+-][0-9]{2}(?::?[0-5][0-9])?))?)?)(?: ([A-Z]{3,5}))?"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def parse(text: str, now: datetime) -> datetime:
    """Days begin at local midnight, and a time without a zone is local. Raises ValueError, which lists the forms."""
    typed, word = " ".join(text.split()), _word(text)
    if re.match(r"(?i:last )?[0-9.]++ ?M(?![A-Za-z])", typed):
        raise ValueError(f"{typed[:40]!r} could be months or minutes: write days (30d) or minutes (30m)")
    try:
        if word == "now":
            return now
        if day := _day(word, now):
            found = datetime.combine(day, time())
        elif (ago_s := durations.seconds(word)) is not None:
            found = now - timedelta(seconds=float(ago_s))
        else:
            found = _instant(typed)
        if 1970 <= found.year < 9000:
            return local(found)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{typed[:40]!r} is not a time: {FORMS}")


def parse_end(text: str, now: datetime) -> datetime:
    """Of a period. A day counts whole, and today as far as it has got."""
    start, day = parse(text, now), _day(_word(text), now)
    if day is None:
        return start
    end = local(datetime.combine(day + timedelta(1), time()))
    return now if start <= now < end else end


def parse_future(text: str, now: datetime) -> datetime:
    """A duration counts from now. A time of day is the next such, and a time without a zone is local."""
    typed = " ".join(text.split())
    try:
        if typed.lower() == "now":
            return now
        if re.fullmatch("[0-9]{1,2}:[0-9]{2}", typed):
            today = datetime.combine(local(now).date(), time.fromisoformat(typed.zfill(5)))
            return local(today if local(today) > now else today + timedelta(1))
        if not re.match("[0-9]{4}-", typed):
            return now + timedelta(seconds=parse_duration(typed))
        if 1970 <= (found := _instant(typed)).year < 8000:
            return local(found)
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f"{typed[:40]!r} is not a time: write now, how long from now (30m, 1h30m, 7d), a time of day (14:30), "
        "or a date and time (2027-01-31 14:30, or 2027-01-31T14:30:00Z)"
    )


def parse_duration(text: str) -> float:
    """In seconds. Units are in lower case, since M could be months."""
    if (seconds := durations.seconds(text)) is not None and seconds < durations.LONGEST_S:
        return float(seconds)
    raise ValueError(f"{text[:40]!r} is not a duration, such as 30m, 1h30m or 7d")


def _instant(typed: str) -> datetime:
    """It may end in the local zone's abbreviation, as the times that commands print do. Raises ValueError."""
    if not (parts := _INSTANT.fullmatch(typed.upper().replace(" UTC", "Z"))):
        raise ValueError(typed)
    found = datetime.fromisoformat(parts[1])
    if not parts[2]:
        return found
    # When clocks go back, only the abbreviation tells the two readings of an hour apart.
    for reading in (local(found), local(found.replace(fold=1))):
        if f"{reading:%Z}".upper() == parts[2]:
            return reading
    raise ValueError(typed)


def _word(text: str) -> str:
    return " ".join(text.lower().split()).removeprefix("last ").removesuffix(" ago")


def _day(word: str, now: datetime) -> date | None:
    today = local(now).date()
    days_ago = {"today": 0, "yesterday": 1} | {
        name: (today.weekday() - day - 1) % 7 + 1 for day, name in enumerate(_WEEKDAYS)
    }
    try:
        return today - timedelta(days_ago[word]) if word in days_ago else date.fromisoformat(word.upper())
    except ValueError:
        return None
