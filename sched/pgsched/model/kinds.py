"""Every kind of record, by the name under which it is stored."""

import importlib
import pkgutil

import pgsched.model
from pgsched.model.records import Record

for _module in pkgutil.iter_modules(pgsched.model.__path__):
    importlib.import_module(f"pgsched.model.{_module.name}")

KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in Record.__subclasses__()}
"""An integration's own are added when it is loaded."""
