"""Gives advice within what a command or a page can afford."""

import threading
from typing import NamedTuple

from pgsched.explain.explanation import Explanation, Section
from pgsched.explain.words import span
from pgsched.store.connection import Connection
from pgsched.store.reads.viewing import viewer_of

SERVER_PODS = 3000
"""The most that advice may load into the scheduler's own interpreter."""
_MOST_KEPT = 64


class _Kept(NamedTuple):
    revision: int
    at: float
    sections: list[Section]


class Adviser:
    def __init__(self, steps: int, most_pods: int | None = None, keep_s: float = 0) -> None:
        """A cluster of more pods gets no advice. Advice is repeated for `keep_s`, or longer while nothing changes."""
        self._steps, self._most_pods, self._keep_s = steps, most_pods, keep_s
        self._kept: dict[object, _Kept] = {}
        self._lock = threading.Lock()

    def advise(self, connection: Connection, told: Explanation, now: float) -> None:
        """For a pod or an app that waits. What its claims find takes the engine too, and is told in any cluster."""
        # Loading the engine takes longer than all else that `why` does.
        from pgsched.explain.advice import stored
        from pgsched.explain.devices import waiting
        from pgsched.store.reads import dump

        # It is worded for one viewer.
        key, revision = (told.kind, told.uid, viewer_of(connection).namespaces), dump.revision(connection)
        with self._lock:
            kept = self._kept.pop(key, None)
            if not kept or now - kept.at >= self._keep_s * (10 if kept.revision == revision else 1):
                advice = stored.sections(connection, told, now, self._steps, self._most_pods)
                kept = _Kept(revision, now, [*waiting.sections(connection, told), *advice])
            self._kept = dict([*self._kept.items(), (key, kept)][-_MOST_KEPT:])
        for section in kept.sections:
            told.add(section.title, *section.lines)
        if kept.sections and kept.revision != revision:
            told.add("Note", f"The advice was tried {span(now - kept.at)} ago.")


def for_pages() -> Adviser:
    """They share an interpreter with the scheduler, and refresh themselves."""
    return Adviser(steps=10_000, most_pods=SERVER_PODS, keep_s=30)
