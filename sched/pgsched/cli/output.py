"""Tables for people and records for programs. Whatever tenants wrote stays text in all of them."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from pgsched.cli.messages import note, printable
from pgsched.explain.words import rough

Record = Mapping[str, Any]


class Format(StrEnum):
    TEXT = "text"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"

    @property
    def is_for_people(self) -> bool:
        return self in (Format.TEXT, Format.WIDE)


Output = Annotated[
    Format, typer.Option("--output", "-o", envvar="PGSCHED_OUTPUT", case_sensitive=False, help="How to print it.")
]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """As kubectl prints one."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not cells:
        note(empty)
        return
    cells.insert(0, [printable(title) for title in header])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    typer.echo("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def gauge(resource: str, used: int, whole: int) -> str:
    if not (used or whole):
        return "-"
    return f"{_bar(used / whole if whole else 1)} {rough(resource, used)}/{rough(resource, whole)}"


def _bar(share: float, width: int = 10) -> str:
    """Anything above zero shows, and only the whole fills it."""
    filled = width if share >= 1 else min(width - 1, max(share > 0, round(share * width)))
    return "█" * filled + "░" * (width - filled)


def document(value: object, output: Format) -> None:
    """As JSON or YAML. Both escape all but ASCII, which leaves nothing that could steer a terminal."""
    import msgspec

    plain = msgspec.to_builtins(value)
    if output is Format.JSON:
        typer.echo(json.dumps(plain, indent=2))
    else:
        import yaml

        typer.echo(yaml.dump(plain, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False), nl=False)


def records(columns: Sequence[str], rows: Iterable[Sequence[object]], output: Format) -> None:
    """In CSV, a column of amounts becomes one for each resource."""
    listed = [dict(zip(columns, row, strict=True)) for row in rows]
    if output is not Format.CSV:
        document(listed, output)
        return
    import msgspec

    flat = [_flattened(record) for record in msgspec.to_builtins(listed)]
    names = {name for record in flat for name in record} or set(columns)
    ordered = (name for column in columns for name in sorted(names) if f"{name}.".startswith(f"{column}."))
    header = list(dict.fromkeys(ordered))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows([_cell(record.get(name)) for name in header] for record in flat)


def _flattened(record: Record) -> Record:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def _cell(value: object) -> object:
    """A spreadsheet would run a text that looks like a formula, unless an apostrophe leads it."""
    if isinstance(value, list):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
