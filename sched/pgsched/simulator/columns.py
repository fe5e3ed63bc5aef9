"""Finds the header of a CSV file, and gives its rows by what each column means."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple, TextIO, TypeVar

from pgsched.simulator import BadInput, cells

TOTAL = "total_"
"""Before a resource, it means the amount for all of a job's pods."""
_TITLE_LINES = 20
_MOST_LISTED = 40
_T = TypeVar("_T")


class Source(NamedTuple):
    """Where the user says that a column is. An empty header says that the file has none."""

    header: str
    unit: str = ""


@dataclass(frozen=True)
class Layout:
    """The columns that one kind of file may have."""

    option: str
    """The one that maps them."""
    names: Mapping[str, str]
    """Each column by the headers that need no mapping, in lower case and without spaces, hyphens and underscores."""
    essential: Collection[str]
    """To go on without one of these because its header is unusual would give a plausible and wrong result."""
    missing: Callable[[Collection[str]], list[str]]
    """Given the columns that a file has, those that it needs besides."""

    def column(self, header: str) -> str:
        """Empty if it is none."""
        if re.fullmatch(rf"({TOTAL})?([a-z0-9.-]+\.[a-z]+|deviceclass)/[\w.-]+", header.lower()):
            return header.lower()
        return self.names.get(re.sub(r"[\s_-]", "", header.lower()), "")

    def mapping(self, options: list[str]) -> dict[str, Source]:
        """From such as `submit=created,memory=mem_mib:Mi`. Only a comma before the next `NAME=` separates."""
        sources = {}
        for part in (part for option in options for part in re.split(r",(?=[^,=]*=)", option.strip(", "))):
            name, equals, header = map(str.strip, part.partition("="))
            if not (equals and (column := self.column(name))):
                known = ", ".join(dict.fromkeys(map(cells.short, self.names.values())))
                raise BadInput(f"{part[:40]!r} is not COLUMN=HEADER, where COLUMN is a resource or one of {known}")
            if column in sources:
                raise BadInput(f"{name} is given twice")
            with_unit = re.fullmatch(r"(.+):([A-Za-z]{1,3})", header)
            sources[column] = Source(*with_unit.groups()) if with_unit else Source(header)
            if unit := sources[column].unit:
                cells.check_unit(column.removeprefix(TOTAL), unit)
        return sources


class Row(NamedTuple):
    number: int
    texts: dict[str, str]
    """By column, without the empty cells."""


class Sheet:
    def __init__(self, file: TextIO, layout: Layout, mapping: Mapping[str, Source]) -> None:
        self._file, self._layout, self._mapping = file, layout, mapping
        self._row, self._delimiter, self._headers = self._find_header()
        self.places = self._places(self._headers)
        """The index of each column that is read."""
        self._check_headers()

    def notes(self, what: str) -> list[str]:
        unread = self._unread()
        return [f"These {what} were not read: {_listed(unread)}."] if unread else []

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(self._file, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        width, last = len(self._headers), max(self.places.values())
        try:
            for number, row in enumerate(reader, self._row + 1):
                texts = [text.strip() for text in row]
                if not any(texts):
                    continue
                if any(texts[width:]) or len(texts) <= last:
                    raise BadInput(f"row {number} has {len(texts)} cells, and the header has {width}")
                yield Row(number, {column: texts[at] for column, at in self.places.items() if texts[at]})
        except csv.Error as error:
            raise BadInput(f"row {self._row + reader.line_num}: {error}") from None

    def read(self, row: Row, column: str, parse: Callable[[cells.Cell], _T]) -> _T:
        text, source = row.texts.get(column, ""), self._mapping.get(column)
        try:
            if not text or len(text) > cells.LONGEST:
                raise ValueError(f"it is longer than {cells.LONGEST} characters" if text else "it is empty")
            return parse(cells.Cell(text, source.unit if source else "", self._delimiter == ","))
        except ValueError as error:
            raise BadInput(f"row {row.number}, {source.header if source else column}: {error}") from None

    def _find_header(self) -> tuple[int, str, list[str]]:
        """Its row's number, the delimiter, and its cells."""
        candidates = []
        for number, line in enumerate(islice(iter(lambda: self._file.readline(65536), ""), _TITLE_LINES), 1):
            for delimiter in ",;\t|":
                row = next(csv.reader([line.replace("\r", "")], delimiter=delimiter, skipinitialspace=True), [])
                headers = [header.strip() for header in row]
                places = self._places(headers)
                if not (self._absent(places) or self._layout.missing(places)):
                    return number, delimiter, headers
                words = sum(header[:1].isalpha() and "=" not in header for header in headers)
                candidates.append((len(places), words, -number, headers))
        _, words, number, headers = max(candidates, default=(0, 0, 0, []))
        places, option = self._places(headers), self._layout.option
        missing = self._layout.missing(places)
        lacks = " or ".join(self._absent(places) or missing)
        if not words:
            raise BadInput(f"the first {_TITLE_LINES} rows have no column {lacks}")
        problem = f"the header in row {-number} has no column {lacks}. It has {_listed(headers)}."
        if self._absent(places):
            raise BadInput(f"{problem} Use one of those in {option}")
        raise BadInput(f"{problem} Say which is which with {option} {','.join(f'{name}=HEADER' for name in missing)}")

    def _places(self, headers: list[str]) -> dict[str, int]:
        """A mapped header means only what it is mapped to."""
        folded = [header.lower() for header in headers]
        wanted = {column: source.header.lower() for column, source in self._mapping.items() if source.header}
        places = {column: folded.index(header) for column, header in wanted.items() if header in folded}
        for at, header in enumerate(folded):
            column = self._layout.column(header)
            if column and column not in self._mapping and header not in wanted.values():
                places.setdefault(column, at)
        return places

    def _absent(self, places: Collection[str]) -> list[str]:
        return [each.header for column, each in self._mapping.items() if each.header and column not in places]

    def _unread(self) -> list[str]:
        read = set(self.places.values())
        return [header for at, header in enumerate(self._headers) if header and at not in read]

    def _check_headers(self) -> None:
        layout, mapped = self._layout, {source.header.lower() for source in self._mapping.values()}
        settled = {column.removeprefix(TOTAL) for column in (*self.places, *self._mapping)}
        for header in self._unread():
            column = layout.column(header)
            if header.lower() in mapped or (column in self.places and column not in self._mapping):
                raise BadInput(f"row {self._row}: more than one column gives {column or header}")
            words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).lower())
            close = [word for word in words if word in layout.names]
            for name in close or get_close_matches("".join(words), layout.names, 1, 0.8):
                if (meant := layout.names[name].removeprefix(TOTAL)) not in layout.essential:
                    continue
                if meant in settled:
                    break
                meant, header = cells.short(meant), header[:40]
                raise BadInput(
                    f"row {self._row}: unknown column {header!r}: read it with {layout.option} '{meant}={header}', "
                    f"with any unit after a colon, or leave it out with {layout.option} {meant}="
                )


def _listed(headers: list[str]) -> str:
    shown = [header[:40] for header in headers if header]
    return ", ".join(shown[:_MOST_LISTED]) + (" and more" if len(shown) > _MOST_LISTED else "")
