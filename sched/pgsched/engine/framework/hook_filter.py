"""Leaves out the plugins that have nothing to say of the task that is being placed. For most pods, that is all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pgsched.engine.plugin import Plugin
from pgsched.model.tasks import Task

Calls = dict[str, list[Callable[..., Any]]]
"""The plugins' methods, by hook."""

_FOR_EACH_TASK = ("pre_predicate", "predicate", "batch_node_order", "promise")
_BESIDE_SCORES = ("predicate", "batch_node_order", "node_map", "best_node")


class HookFilter:
    def __init__(self, calls: Calls, filtering: Sequence[Plugin]) -> None:
        self._all = self._narrowed = calls
        self._filtering = filtering
        """The plugins that have a `bears_on`."""
        self._without: dict[frozenset[Plugin], tuple[Calls, bool]] = {}
        self._scores_decide = False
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
        if task is self._task or not self._allowed:
            return
        last, self._task = self._task, None
        if not (last and task.like(last)):
            skipped = frozenset([plugin for plugin in self._filtering if not plugin.bears_on(task)])
            if skipped not in self._without:
                self._without[skipped] = self._narrow(skipped)
            self._narrowed, self._scores_decide = self._without[skipped]
        self._task = task

    def calls(self, task: Task) -> Calls:
        return self._narrowed if task is self._task else self._all

    def leaves_to_scores(self, task: Task) -> bool:
        """Whether its node follows from its shape alone."""
        return self._scores_decide and task is self._task

    def _narrow(self, skipped: frozenset[Plugin]) -> tuple[Calls, bool]:
        calls = self._all | {
            hook: [call for call in self._all[hook] if getattr(call, "__self__", None) not in skipped]
            for hook in _FOR_EACH_TASK
        }
        return calls, not any(calls[hook] for hook in _BESIDE_SCORES)
