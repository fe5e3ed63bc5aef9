"""Reads the cells of a workload table. What could be meant in two ways is refused. All raise ValueError."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from pgsched.integrations.kubernetes.quantity import amount, duration_s
from pgsched.model.quantities import NUMBER
from pgsched.model.resources import CPU, MEMORY

GPU = "nvidia.com/gpu"
RESOURCES = {"cpu": CPU, "cpus": CPU, "memory": MEMORY, "mem": MEMORY, "gpu": GPU, "gpus": GPU}
LONGEST = 200
MOST_S = 10 * 365 * 86400

_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9])")
_PLAINLY_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:(\s)[0-9]{3}(?![0-9])|([.,])[0-9]{3}(?:\2[0-9]{3})*(?!\2)[.,][0-9])")
_CLOCK = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DAYS = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)d(.*)")
_SIZE = re.compile(r"([0-9.]+)([kmgtp])(i?)b?")
_DATE = re.compile(r"[0-9]+[-/.][0-9]+[-/.]|[0-9]{10}(\.|$)|.*[a-z]{3}.*[0-9]{4}", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"[45][0-9]{4}[.,][0-9]{4,}")
_UNITS_S = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_UNITS = {
    **dict.fromkeys(("submit", "duration", "start", "end", "declared"), tuple(_UNITS_S)),
    CPU: ("m",),
    MEMORY: tuple(f"{size}{suffix}" for suffix in ("i", "", "iB", "B") for size in "KMGT"),
}


class Cell(NamedTuple):
    text: str
    unit: str = ""
    """That of its column, for a number that has none of its own."""
    commas_separate: bool = True

    @property
    def number(self) -> str:
        text = _decimal(self.text, self.commas_separate)
        return text + self.unit.lower() if re.fullmatch(NUMBER, text) else text


def short(column: str) -> str:
    """As users write it."""
    return column.replace(GPU, "gpu")


def check_unit(column: str, unit: str) -> None:
    units = _UNITS.get(column, ())
    if unit.lower() not in map(str.lower, units):
        raise ValueError(f"{unit!r} is no unit of {short(column)}, which takes {', '.join(units) or 'none'}")


def word(cell: Cell) -> str:
    return cell.text.lower()


def _decimal(text: str, commas_separate: bool) -> str:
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
    if found > MOST_S:
        raise ValueError(f"{text!r} is more than ten years")
    return found


def duration(cell: Cell) -> float:
    found = _in_unit(cell)
    return seconds(cell.number if found is None else f"{found:.9f}")


def moment(cell: Cell) -> tuple[float, bool]:
    """Seconds, and whether they count from 1970 rather than from the start. Ten digits of them do."""
    if (found := _in_unit(cell)) is not None:
        return (found, True) if 1e9 <= found < 1e10 else (duration(cell), False)
    if re.fullmatch(r"[0-9]{13}|[0-9]{16}", cell.text):
        raise ValueError(f"{cell.text!r} has no unit: if it counts from 1970, map it as HEADER:ms or HEADER:us")
    return (_date(cell.text), True) if _DATE.match(cell.text) else (duration(cell), False)


def _in_unit(cell: Cell) -> float | None:
    """Seconds, if it is a bare number in a column that has a unit."""
    text = _decimal(cell.text, cell.commas_separate) if cell.unit else ""
    return float(text) * _UNITS_S[cell.unit.lower()] if re.fullmatch(NUMBER, text) else None


def is_serial_date(text: str) -> bool:
    """Whether it looks like a date that a spreadsheet saved as days since 1900."""
    return bool(_SERIAL_DATE.fullmatch(text))


def _date(text: str) -> float:
    """Without a zone it is UTC, so that a file means the same everywhere."""
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        return float(text)
    try:
        found = datetime.fromisoformat(text.upper().replace(" UTC", "Z").replace("/", "-"))
    except ValueError:
        raise ValueError(f"{text!r} is not a date and time such as 2026-01-31 14:30:00, year first") from None
    if not 1971 <= found.year < 2286:
        raise ValueError(f"{text!r} is not in the years from 1971 to 2285")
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
        raise ValueError(f"{text!r} has no unit: write such as {text}Gi or {text}Mi, or map it as HEADER:Mi")
    return found
