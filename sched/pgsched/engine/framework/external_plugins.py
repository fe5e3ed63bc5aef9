"""Stands between the engine and the plugins of other packages.

They get copies of the arrays that the engine keeps from one pod to the next. Their answers are checked as they are
given, so that a malformed one fails in the plugin's name, and not later in the engine.
"""

import operator
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

import numpy as np

from pgsched.engine.plugin import HOOKS, Plugin, Ruling, SortKey, Vote
from pgsched.model.decisions import Promise
from pgsched.model.nodes import NodeView
from pgsched.model.waits import Wait

_Check = Callable[[Any, int], Any]
"""Takes an answer that is not None, and the number of rows that it is about."""


def is_built_in(code: type | Callable[..., object]) -> bool:
    return code.__module__.startswith("pgsched.")


def wrap(plugin: Plugin) -> None:
    for hook in HOOKS:
        check = _comparable() if hook in _ORDERS else _CHECKS.get(hook)
        setattr(plugin, hook, MethodType(_checked(getattr(plugin, hook), check, hook in _ORDERS), plugin))


def _checked(call: Callable[..., Any], check: _Check | None, is_order: bool) -> Callable[..., Any]:
    def hook(self: Plugin, *given: Any, **named: object) -> Any:
        answer = call(*[each.copy() if isinstance(each, np.ndarray | NodeView) else each for each in given], **named)
        if check is None or (answer is None and not is_order and check not in (_rulings, _vote, _tasks)):
            return answer
        view = given[-1] if given and isinstance(given[-1], NodeView) else self.model.nodes
        return check(answer, view.size)

    return hook


def _comparable() -> _Check:
    earlier: list[SortKey] = []

    def check(key: SortKey, size: int) -> SortKey:
        sorted([(each,) for each in (*earlier, key)])
        earlier[:] = *earlier[:1], key
        return key

    return check


def _one_of(*kinds: type) -> _Check:
    def check(answer: object, size: int) -> object:
        if not isinstance(answer, kinds):
            raise TypeError(f"expected a {kinds[0].__name__}, found {type(answer).__name__}")
        return answer

    return check


def _ruling(ruling: Ruling, size: int) -> Ruling:
    topics = tuple(dict.fromkeys(ruling.topics))
    excluded = np.broadcast_to(np.asarray(ruling.excluded, np.bool_), size)
    return ruling._replace(cause=str(ruling.cause), excluded=excluded, subject=str(ruling.subject), topics=topics)


def _rulings(rulings: Iterable[Ruling], size: int) -> list[Ruling]:
    return [_ruling(each, size) for each in rulings]


def _domains(ways: Iterable[Any], size: int) -> list[Any]:
    return [way if way is None or hasattr(way, "rulings") else _ruling(way, size) for way in ways]


def _scores(scores: Any, size: int) -> object:
    return np.broadcast_to(np.asarray(scores, np.float64), size).copy()


def _row(row: Any, size: int) -> int:
    return range(size)[operator.index(row)]


def _vote(vote: Any, size: int) -> Vote | Wait:
    return vote if isinstance(vote, Wait) else Vote(vote or 0)


def _tasks(tasks: Iterable[object], size: int) -> list[object]:
    return list(dict.fromkeys(tasks))


_ORDERS = ("queue_order", "job_order", "task_order", "cluster_order", "victim_order")
_CHECKS: dict[str, _Check] = {
    **dict.fromkeys(("job_acceptable", "job_valid", "allocatable", "pre_predicate", "bind_ready"), _one_of(Wait)),
    **dict.fromkeys(("job_enqueueable", "job_pipelined", "gives_way"), _vote),
    **dict.fromkeys(("fixed_predicate", "predicate"), _rulings),
    **dict.fromkeys(("node_order", "batch_node_order", "node_map", "node_reduce"), _scores),
    # Not `_tasks` itself, which would also be given the None by which these abstain.
    **dict.fromkeys(("preemptable", "reclaimable"), lambda tasks, size: _tasks(tasks, size)),
    "victim_tasks": _tasks,
    "gang_domains": _domains,
    "best_node": _row,
    "promise": _one_of(Promise),
}
