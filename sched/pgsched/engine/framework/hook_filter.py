"""Leaves out the plugins that have nothing to say of the task that is being placed. For most pods, that is all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pgsched.engine.plugin import Plugin
from pgsched.model.tasks import Task

Calls = dict[str, list[Callable[..., Any]]]
"""The plugins' methods, by hook."""

_FOR_EACH_TASK = ("pre_predicate", "predicate", "batch_node_order", "promise")


class HookFilter:
    def __init__(self, calls: Calls, filtering: Sequence[Plugin]) -> None:
        self._all = self._narrowed = calls
        self._filtering = filtering
        """The plugins that have a `bears_on`."""
        self._without: dict[frozenset[Plugin], Calls] = {}
        self._allowed = False
        self._task: Task | None = None

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For as long as nothing changes but by placements, each of which comes after a `turn_to`."""
        self._allowed = True
        try:
            yield
        finally:
            self._allowed, self._task = False, None

    def turn_to(self, task: Task) -> None:
        if not self._allowed:
            return
        last, self._task = self._task, None
        if not (last and task.like(last)):
            skipped = frozenset([plugin for plugin in self._filtering if not plugin.bears_on(task)])
            if skipped not in self._without:
                self._without[skipped] = {
                    hook: [call for call in self._all[hook] if getattr(call, "__self__", None) not in skipped]
                    for hook in _FOR_EACH_TASK
                }
            self._narrowed = self._without[skipped]
        self._task = task

    def calls(self, task: Task) -> Calls:
        return self._narrowed if task is self._task else self._all
