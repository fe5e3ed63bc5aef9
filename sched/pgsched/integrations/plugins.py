"""All that the engine can run: its own, the integrations' and other packages'."""

from functools import cache

from pgsched.engine.framework.registry import Registry
from pgsched.integrations.registry import dialects, packages
from pgsched.model.catalog import Catalog


@cache
def registry() -> Registry:
    found = Registry()
    for package in ("pgsched.engine", *packages()):
        found.add_package(package)
    for dialect in dialects().values():
        found.queue_rules |= dialect.queue_rules
        found.fallback_queue = found.fallback_queue or dialect.fallback_queue
    found.add_entry_points()
    return found


def catalog() -> Catalog:
    return registry().catalog
