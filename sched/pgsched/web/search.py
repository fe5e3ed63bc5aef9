"""What the search box finds, and the page that each find leads to."""

from typing import NamedTuple

from pgsched.explain import lookup
from pgsched.store.connection import Connection
from pgsched.store.reads import search
from pgsched.store.reads.search import Match
from pgsched.web.render import path

_SHOWN = 20
_KINDS = (
    ("Queues", "queues", search.queues),
    ("Nodes", "nodes", search.nodes),
    ("Owners", "why", search.owners),
    ("Apps", "apps", search.apps),
    ("Pods", "pods", search.pods),
)


class Group(NamedTuple):
    title: str
    links: list[tuple[Match, str]]
    has_more: bool


def groups(connection: Connection, text: str) -> list[Group]:
    """Those that have a match."""
    found = [_group(title, section, read(connection, text, _SHOWN + 1)) for title, section, read in _KINDS]
    # A whole name can be looked up in all of history, by its index.
    wanted, _, name = text.rpartition("/")
    shown = {match.namespace for group in found for match, _ in group.links if f":{match.name}".endswith(f":{name}")}
    older = [
        Match(namespace, name, live=False)
        for namespace in lookup.namespaces_with(connection, name)
        if wanted in ("", namespace) and namespace not in shown
    ]
    return [group for group in (*found, _group("Earlier in history", "why", older)) if group.links]


def _group(title: str, section: str, matches: list[Match]) -> Group:
    return Group(title, [(match, _address(section, match)) for match in matches[:_SHOWN]], len(matches) > _SHOWN)


def _address(section: str, match: Match) -> str:
    if section == "queues":
        return path(section, q=match.name)
    return path(section, *filter(None, (match.namespace, match.name)))
