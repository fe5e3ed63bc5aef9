"""Names for the shell to complete, from wherever the command would get its answer."""

import contextlib
from collections.abc import Callable
from typing import Literal

import typer

from pgsched.cli.source import Source

_TIMEOUT_S = 1


def _completer(what: Literal["namespaces", "names", "queues", "nodes"]) -> Callable[[typer.Context, str], list[str]]:
    """A database or a server that does not answer completes nothing."""

    def complete(context: typer.Context, incomplete: str) -> list[str]:
        from pgsched.api.completion import Complete

        call = Complete(what, incomplete, context.params.get("namespace") or "")
        with contextlib.suppress(SystemExit):
            return [each for each in Source(context).ask(call, _TIMEOUT_S) if each.isprintable()]
        return []

    return complete


namespaces, names = _completer("namespaces"), _completer("names")
queues, nodes = _completer("queues"), _completer("nodes")
