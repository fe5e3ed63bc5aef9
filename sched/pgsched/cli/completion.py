"""Names for the shell to complete, from the database."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import typer

from pgsched.cli.database import snapshot

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

_TIMEOUT_S = 1


def _completer(find: Callable[["Connection", str, str], Iterable[str]]) -> Callable[[typer.Context, str], list[str]]:
    """`find` is given the namespace and what has been typed. A database that does not answer completes nothing."""

    def complete(context: typer.Context, incomplete: str) -> list[str]:
        with (
            contextlib.suppress(SystemExit),
            snapshot(context.params.get("database_url"), _TIMEOUT_S) as (connection, _),
        ):
            found = find(connection, context.params.get("namespace") or "", incomplete)
            return sorted(each for each in found if each.startswith(incomplete) and each.isprintable())
        return []

    return complete


def _namespaces(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import names as read

    return read.namespaces(connection)


def _names(connection: "Connection", namespace: str, typed: str) -> list[str]:
    from pgsched.store.reads import names as read

    if namespace:
        return list(read.around(connection, namespace, typed))
    namespace, slash, name = typed.partition("/")
    spaces = [namespace] if slash else [each for each in _namespaces(connection) if each.startswith(typed)]
    if len(spaces) != 1:
        return [f"{each}/" for each in spaces]
    return [f"{spaces[0]}/{each}" for each in read.around(connection, spaces[0], name)]


def _queues(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import cluster

    return [spec.path for spec in cluster.queue_specs(connection)]


def _nodes(connection: "Connection", *_: str) -> list[str]:
    from pgsched.store.reads import cluster

    return [node.node for node in cluster.nodes(connection)]


namespaces, names = _completer(_namespaces), _completer(_names)
queues, nodes = _completer(_queues), _completer(_nodes)
