"""Reads the cells of a workload table. What could be meant in two ways is refused. All raise ValueError."""

import re
from datetime import UTC, datetime

from pgsched.integrations.kubernetes.quantity import amount, duration_s
from pgsched.model.resources import CPU, MEMORY

_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9])")
_PLAINLY_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:(\s)[0-9]{3}(?![0-9])|([.,])[0-9]{3}(?:\2[0-9]{3})*(?!\2)[.,][0-9])")
_CLOCK = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DAYS = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)d(.*)")
_SIZE = re.compile(r"([0-9.]+)([kmgtp])(i?)b?")
_DATE = re.compile(r"[0-9]+[-/.][0-9]+[-/.]|[0-9]{10}(\.|$)|.*[a-z]{3}.*[0-9]{4}", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"[45][0-9]{4}[.,][0-9]{4,}")
_MOST_S = 10 * 365 * 86400


def decimal(text: str, commas_separate: bool) -> str:
    """In lower case, with a decimal point and no spaces before a unit."""
    if plain := _PLAINLY_GROUPED.match(text):
        text = text.replace(plain[1] or plain[2], "")
    # Where commas do not separate the cells, the spreadsheet may be one that groups thousands with points.
    elif (grouped := _GROUPED.match(text)) and (grouped[1] == "," or not commas_separate):
        whole, _, part = grouped[0].partition(grouped[1])
        raise ValueError(f"{text!r} could be a fraction or thousands: write {whole}.{part}0 or {whole}{part}")
    return re.sub(r"\s+(?=[a-z])|(?<=[a-z])\s+", "", text.lower().replace(",", "."))


def whole(text: str, least: int, most: int) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,12}(\.0*)?", text) or not least <= (number := int(float(text))) <= most:
        raise ValueError(f"{text!r} is not a whole number from {least:,} to {most:,}")
    return number


def seconds(text: str) -> float:
    try:
        if clock := _CLOCK.fullmatch(text):
            found = sum(
                float(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
            )
        elif days := _DAYS.fullmatch(text):
            found = float(days[1]) * 86400 + duration_s(days[2] or "0")
        else:
            found = float(text) if re.fullmatch(r"[0-9.]+e\+?[0-9]{1,2}", text) else duration_s(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a duration: write seconds, or such as 1h30m, 2d or 1:30:00") from None
    if found > _MOST_S:
        raise ValueError(f"{text!r} is more than ten years")
    return found


def is_date(text: str) -> bool:
    """Whether it is meant as one. A number this large is seconds since 1970."""
    return bool(_DATE.match(text))


def is_serial_date(text: str) -> bool:
    """Whether it looks like a date that a spreadsheet saved as days since 1900."""
    return bool(_SERIAL_DATE.fullmatch(text))


def date(text: str) -> float:
    """Without a zone it is UTC, so that a file means the same everywhere."""
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        return float(text)
    try:
        found = datetime.fromisoformat(text.upper().replace(" UTC", "Z").replace("/", "-"))
    except ValueError:
        raise ValueError(f"{text!r} is not a date and time such as 2026-01-31 14:30:00, year first") from None
    return found.replace(tzinfo=found.tzinfo or UTC).timestamp()


def quantity(resource: str, text: str) -> int:
    """A quantity of Kubernetes in any letter case. For memory, GB and GiB are G and Gi."""
    if text.startswith("-"):
        raise ValueError(f"{text!r} is negative")
    if resource == CPU:
        if not re.fullmatch(r"[0-9.]+m?", text):
            raise ValueError(f"{text!r} is not a number of cores, such as 2, 0.5 or 500m")
        return amount(CPU, text)
    if resource != MEMORY:
        return whole(text, 0, 10**9)
    if size := _SIZE.fullmatch(text):
        return amount(MEMORY, size[1] + ("k" if size[2] + size[3] == "k" else size[2].upper() + size[3]))
    if 0 < (found := amount(MEMORY, text)) < 2**20:
        raise ValueError(f"{text!r} has no unit: write such as {text}Gi or {text}Mi")
    return found
