"""The shape of an answer to "why?"."""

from typing import Literal

import msgspec

Kind = Literal["pod", "app"]


class Section(msgspec.Struct):
    title: str
    lines: list[str]


class Explanation(msgspec.Struct):
    kind: Kind | Literal["owner"]
    namespace: str
    name: str
    uid: str
    app: str
    status: str
    """Such as waiting or running, or how it ended: succeeded, completed, failed, evicted, cancelled, deleted."""
    summary: str
    sections: list[Section] = []

    def add(self, title: str, *lines: str) -> None:
        """Empty lines, and a section of nothing else, are left out. A title that is there already gets more lines."""
        section = next((each for each in self.sections if each.title == title), None)
        if section is None and any(lines):
            self.sections.append(section := Section(title, []))
        if section:
            section.lines += [line for line in dict.fromkeys(lines) if line and line not in section.lines]
