"""The `queues` of pgsched.yaml."""

import re
from collections.abc import Collection, Iterator
from typing import TypeVar

from pgsched.integrations.settings import values
from pgsched.integrations.yaml_text import Item, only, quote, unknown
from pgsched.model.config import precedence
from pgsched.model.queue_specs import MAX_DEPTH, QUEUE_NAME, ROOT, Budget, QueueSettings, below, lineage, tighter
from pgsched.model.resources import Resources, written

KEYS = ("namespaces", "weight", "priority", "guaranteed", "max", "maxApps", "minRunTime", "budget", "queues")
BUDGET_KEYS = ("per", "resources", "whenSpent")

_NAMESPACES = re.compile(r"[a-z0-9*?-]{1,63}")
_INT32_MAX = 2**31 - 1

Choice = TypeVar("Choice", bound=str)


def read_queues(listed: Item, elsewhere: Collection[str], warnings: list[str]) -> tuple[QueueSettings, ...]:
    """Parents first. `elsewhere` has the paths that another configuration declares."""
    listing: dict[str, str] = {}

    def subtree(listed: Item, parent: str, ceiling: Resources, has_namespaces: bool) -> Iterator[QueueSettings]:
        lines: dict[str, int] = {}
        for name, item in listed.mapping().items():
            path = _path(parent, name, item)
            if path in lines:
                raise item.error(f"names ignore case, so this queue is already on line {lines[path]}")
            lines[path] = item.line
            queue = _queue(path, only(item, KEYS), warnings)
            most, is_used = tighter(ceiling, queue.maximum), has_namespaces or bool(queue.namespaces)
            _require_within(item["guaranteed"], queue.guaranteed, most)
            if not (is_used or item["queues"].mapping() or path in elsewhere):
                warnings.append(item.say("it lists no namespaces, so only a Volcano Queue of its name brings it pods"))
            for pattern in queue.namespaces:
                other = listing.setdefault(pattern, path)
                if other != path and other not in lineage(path):
                    home = min(other, path, key=precedence)
                    warnings.append(item.say(f"{other} lists {pattern} too: pods that name no queue go to {home}"))
            yield queue
            yield from subtree(item["queues"], path, most, is_used)

    return tuple(subtree(listed, ROOT, {}, False))


def _path(parent: str, name: str, item: Item) -> str:
    if name.lower() == ROOT:
        raise item.error("the tree begins below the root: list its children here")
    if name in KEYS and name != "priority":
        raise item.error(f"{name} is a setting, and a queue's name belongs here: check the indentation")
    if not QUEUE_NAME.fullmatch(name):
        hint = ": put a child under `queues` of its parent" if "." in name else ""
        raise item.error(f"a queue's name has up to 64 letters, digits, - and _, and {quote(name)} does not{hint}")
    if parent.count(".") >= MAX_DEPTH:
        raise item.error(f"queues are nested more than {MAX_DEPTH} deep")
    return below(parent, name.lower())


def _queue(path: str, item: Item, warnings: list[str]) -> QueueSettings:
    return QueueSettings(
        path,
        namespaces=_namespaces(item["namespaces"]),
        weight=_whole(item["weight"], least=1),
        priority=_whole(item["priority"], least=-_INT32_MAX),
        guaranteed=values.amounts(item["guaranteed"], values.quantity, warnings),
        maximum=values.amounts(item["max"], values.quantity, warnings),
        max_apps=_whole(item["maxApps"], least=1) or 0,
        min_run_time_s=values.seconds(item["minRunTime"]) if item["minRunTime"] else 0,
        budget=_budget(item["budget"], warnings) if item["budget"] else None,
    )


def _namespaces(listed: Item) -> tuple[str, ...]:
    patterns: dict[str, None] = {}
    for item in listed.sequence():
        pattern = item.text().strip()
        if not _NAMESPACES.fullmatch(pattern):
            raise item.error(f"{quote(pattern)} is neither a namespace's name nor a pattern such as lab-*")
        if pattern in patterns:
            raise item.error(f"{quote(pattern)} is listed twice")
        patterns[pattern] = None
    return tuple(patterns)


def _whole(item: Item, least: int) -> int | None:
    if item and not least <= item.integer() <= _INT32_MAX:
        raise item.error(f"expected a whole number from {least} to {_INT32_MAX}, found {quote(item.text())}")
    return item.integer() if item else None


def _budget(item: Item, warnings: list[str]) -> Budget:
    only(item, BUDGET_KEYS)
    if not item["per"]:
        raise item.error("it needs `per`: day, week or month")
    if not (resources := values.amounts(item["resources"], values.amount_seconds, warnings)):
        raise item.error("it needs `resources`, such as {nvidia.com/gpu: 10000h}")
    return Budget(
        _one_of(item["per"], "period", ("day", "week", "month")),
        resources,
        _one_of(item["whenSpent"], "choice", ("wait", "idle")),
    )


def _one_of(item: Item, what: str, choices: tuple[Choice, ...]) -> Choice:
    """The first is the default."""
    text = item.text(choices[0]).strip()
    for choice in choices:
        if choice == text.lower():
            return choice
    raise item.error(f"{unknown(what, text, choices)}: write {', '.join(choices[:-1])} or {choices[-1]}")


def _require_within(item: Item, guaranteed: Resources, most: Resources) -> None:
    for name, amount in guaranteed.items():
        if amount > most.get(name, amount):
            raise item[name].error(
                f"{written(name, amount)} is more than the max of the queue or above it, {written(name, most[name])}"
            )
