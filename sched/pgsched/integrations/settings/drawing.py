"""What pgsched.yaml sets, as lines of text."""

from collections.abc import Iterator
from decimal import Decimal

from pgsched.model.config import Config
from pgsched.model.queue_specs import Budget, QueueSettings
from pgsched.model.resources import CPU, Resources, is_bytes, written

_HOUR_S, _GIB = 3600, 2**30


def draw(config: Config) -> Iterator[str]:
    if config.topology:
        yield f"topology: {', '.join(config.topology)}"
    yield f"time zone: {config.time_zone}"
    for queue in config.queue_settings:
        yield f"{queue.path}  {'; '.join(_facts(queue))}".rstrip()


def _facts(queue: QueueSettings) -> Iterator[str]:
    facts = {
        "namespaces": ", ".join(queue.namespaces),
        "weight": queue.weight,
        "priority": queue.priority,
        "guaranteed": _amounts(queue.guaranteed),
        "max": _amounts(queue.maximum),
        "maxApps": queue.max_apps,
        "minRunTime": queue.min_run_time_s and f"{_plain(queue.min_run_time_s)}s",
        "budget": queue.budget and _budget(queue.budget),
    }
    return (f"{key} {value}" for key, value in facts.items() if value)


def _amounts(amounts: Resources) -> str:
    return ", ".join(f"{name} {written(name, amount)}" for name, amount in sorted(amounts.items()))


def _budget(budget: Budget) -> str:
    parts = []
    for name, amount in sorted(budget.resources.items()):
        size, unit = (_GIB, "1Gi * ") if is_bytes(name) else (1000 if name == CPU else 1, "")
        seconds = amount / size
        parts.append(
            f"{name} {unit}" + (f"{_plain(seconds / _HOUR_S)}h" if seconds >= _HOUR_S else f"{_plain(seconds)}s")
        )
    return f"{', '.join(parts)} a {budget.per}, then {budget.when_spent}"


def _plain(number: float) -> str:
    """Without an exponent, which no duration may have."""
    return f"{Decimal(f'{number:.12g}'):f}"
