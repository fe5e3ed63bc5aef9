"""The engine keeps its arrays from one pod to the next. Plugins from other packages get copies, to use as they like."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from pgsched.engine.plugin import Plugin
from pgsched.model.nodes import NodeView

_GIVEN_ARRAYS = ("node_order", "batch_node_order", "node_map", "node_reduce", "best_node")


def is_ours(code: type | Callable[..., object]) -> bool:
    return code.__module__.startswith("pgsched.")


def hand_copies(plugin: Plugin) -> None:
    for hook in _GIVEN_ARRAYS:
        setattr(plugin, hook, MethodType(_with_copies(getattr(plugin, hook)), plugin))


def _with_copies(call: Callable[..., Any]) -> Callable[..., Any]:
    def hook(self: Plugin, *given: object, **named: object) -> Any:
        return call(*[each.copy() if isinstance(each, np.ndarray | NodeView) else each for each in given], **named)

    return hook
