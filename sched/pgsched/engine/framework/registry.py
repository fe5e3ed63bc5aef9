"""Finds actions and plugins: the modules of two packages, and other packages' entry points."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from pgsched.engine.framework.external_plugins import hand_copies, is_ours
from pgsched.engine.framework.hooks import NOMINATING, Hooks, Loaded
from pgsched.engine.plugin import Plugin
from pgsched.model.catalog import Catalog

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

ENTRY_POINT_GROUP = "pgsched.plugins"
_NOMINATIONS = frozenset({*NOMINATING.values(), "victim_tasks"})


class Broken(Plugin):
    """Stands for a plugin that could not be imported or built. Ignoring it could place a pod wrongly."""

    error: Exception

    def job_valid(self, app: object) -> None:
        raise self.error.with_traceback(None)


def _broken(error: Exception) -> type[Plugin]:
    return type("Broken", (Broken,), {"error": error})


def _defined(package: str, attribute: str) -> dict[str, Any]:
    names = (module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__))
    modules = {name: importlib.import_module(f"{package}.{name}") for name in sorted(names)}
    return {name: getattr(module, attribute) for name, module in modules.items() if hasattr(module, attribute)}


@cache
def actions() -> dict[str, Callable[[Session], None]]:
    return _defined("pgsched.engine.actions", "run") | _defined("pgsched.integrations.yunikorn.actions", "run")


@cache
def plugins() -> dict[str, type[Plugin]]:
    """A built-in plugin is named after its module, with dashes for underscores. None can be replaced."""
    found = {name.replace("_", "-"): kind for name, kind in _defined("pgsched.engine.plugins", "PLUGIN").items()}
    for package in ("volcano", "yunikorn"):
        more = _defined(f"pgsched.integrations.{package}.plugins", "PLUGIN")
        found |= {name.replace("_", "-"): kind for name, kind in more.items()}
    for name, folder in (("volumes", "volumes"), ("numa-aware", "numa")):
        found[name] = importlib.import_module(f"pgsched.engine.allocators.{folder}.allocator").PLUGIN
    found = dict(sorted(found.items()))
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP)):
        try:
            kind = entry.load()
            if not issubclass(kind, Plugin):
                raise TypeError(f"{entry.value} is not a Plugin")
        except Exception as error:
            kind = _broken(error)
        found.setdefault(entry.name, kind)
    return found


def catalog() -> Catalog:
    return Catalog(frozenset(actions()), {name: kind.ARGUMENTS for name, kind in plugins().items()})


def load(session: Session) -> Hooks:
    """Build the plugins that the configuration lists and, in a last tier, the others that always run."""

    def build(name: str, arguments: dict[str, Any], off: frozenset[str]) -> Loaded:
        try:
            kind = plugins().get(name, Plugin)
            plugin, off = kind(session, arguments), off & _NOMINATIONS if kind.ALWAYS else off
            if not is_ours(kind):
                hand_copies(plugin)
                if is_ours(kind.bears_on):  # A built-in plugin cannot speak for the hooks of its subclass.
                    off |= {"bears_on"}
            return Loaded(name, plugin, off)
        except Exception as error:
            return Loaded(name, _broken(error)(session, arguments))

    listed = session.model.config.tiers
    tiers = [[build(each.name, each.arguments, frozenset(each.off)) for each in tier] for tier in listed]
    names = {each.name for tier in listed for each in tier}
    rest = [build(name, {}, _NOMINATIONS) for name, kind in plugins().items() if kind.ALWAYS and name not in names]
    return Hooks([*tiers, rest])
