"""All that an engine can run. Actions, plugins, allocators and limits are found by their modules' names."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from pgsched.engine.framework.external_plugins import is_built_in, wrap
from pgsched.engine.framework.hooks import NOMINATING, Hooks, Loaded
from pgsched.engine.framework.limits import Limit
from pgsched.engine.plugin import Plugin
from pgsched.model.catalog import Catalog
from pgsched.model.cluster import Model
from pgsched.model.config import PluginConfig
from pgsched.model.decisions import AppRow
from pgsched.model.queue_specs import Assignment

ENTRY_POINT_GROUP = "pgsched.plugins"

QueueRule = Callable[[Model, AppRow], Assignment]

NOMINATIONS = frozenset({*NOMINATING.values(), "victim_tasks"})
_FIRST = "budgets"
"""It has a tier before all others, so that none can admit a group past it, or give a lesser reason for a wait."""


@dataclass
class Registry:
    actions: dict[str, ModuleType] = field(default_factory=dict)
    """Each defines `run(session)`, or `RULES` by which to evict."""
    plugins: dict[str, type[Plugin]] = field(default_factory=dict)
    limits: list[type[Limit]] = field(default_factory=list)
    observers: list[Callable[..., None]] = field(default_factory=list)
    """Each allocator module's `observe(session)`, which writes its extras as a cycle begins, also under `--shadow`."""
    queue_rules: dict[str, QueueRule] = field(default_factory=dict)
    """By the `placement` of a dialect's rules."""
    fallback_queue: str = ""
    """For apps that are found running and that no queue takes. Without one, they go to their namespace's."""

    def add_package(self, package: str) -> None:
        """A built-in plugin is named after its module, with dashes for underscores."""
        self.actions |= dict(_modules(f"{package}.actions"))
        self.limits += [module.LIMIT for _, module in _modules(f"{package}.limits") if hasattr(module, "LIMIT")]
        found = {name.replace("_", "-"): module.PLUGIN for name, module in _modules(f"{package}.plugins")}
        for name, folder in _modules(f"{package}.allocators"):
            if hasattr(folder, "__path__"):
                module = importlib.import_module(f"{folder.__name__}.allocator")
                found[getattr(module, "NAME", name)] = module.ALLOCATOR
                self.observers += [module.observe] if hasattr(module, "observe") else []
        self.plugins = dict(sorted((self.plugins | found).items()))

    def add_entry_points(self) -> None:
        """No built-in plugin can be replaced."""
        for entry in sorted(entry_points(group=ENTRY_POINT_GROUP)):
            try:
                kind = entry.load()
                if not issubclass(kind, Plugin):
                    raise TypeError(f"{entry.value} is not a Plugin")
            except Exception as error:
                kind = _broken(error)
            self.plugins.setdefault(entry.name, kind)

    @property
    def catalog(self) -> Catalog:
        always = frozenset(name for name, kind in self.plugins.items() if kind.ALWAYS)
        return Catalog(frozenset(self.actions), {name: kind.ARGUMENTS for name, kind in self.plugins.items()}, always)

    def load(
        self, listed: Sequence[Sequence[PluginConfig]], make: Callable[[type[Plugin], Mapping[str, Any]], Plugin]
    ) -> Hooks:
        """Build the plugins that a configuration lists and, in a last tier, the others that always run."""

        def build(name: str, arguments: dict[str, Any], off: frozenset[str]) -> Loaded:
            try:
                kind = self.plugins.get(name, Plugin)
                plugin, off = make(kind, arguments), off & NOMINATIONS if kind.ALWAYS else off
                if not is_built_in(kind):
                    wrap(plugin)
                    if is_built_in(kind.bears_on):  # A built-in plugin cannot speak for the hooks of its subclass.
                        off |= {"bears_on"}
                return Loaded(name, plugin, off)
            except Exception as error:
                return Loaded(name, make(_broken(error), arguments))

        listed = [[PluginConfig(_FIRST)], *([each for each in tier if each.name != _FIRST] for tier in listed)]
        tiers = [[build(each.name, each.arguments, frozenset(each.off)) for each in tier] for tier in listed]
        names = {each.name for tier in listed for each in tier}
        always = (name for name, kind in self.plugins.items() if kind.ALWAYS and name not in names)
        return Hooks([*tiers, [build(name, {}, NOMINATIONS) for name in always]])


class Broken(Plugin):
    """Stands for a plugin that could not be imported or built. Ignoring it could place a pod wrongly."""

    error: Exception

    def job_valid(self, app: object) -> None:
        raise self.error.with_traceback(None)


def _broken(error: Exception) -> type[Plugin]:
    return type("Broken", (Broken,), {"error": error})


def _modules(package: str) -> Iterator[tuple[str, ModuleType]]:
    if find_spec(package):
        for name in sorted(each.name for each in pkgutil.iter_modules(importlib.import_module(package).__path__)):
            yield name, importlib.import_module(f"{package}.{name}")
