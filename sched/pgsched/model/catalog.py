"""What the engine can run, for the dialects to check a configuration against."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Catalog:
    actions: frozenset[str]
    plugins: Mapping[str, Mapping[str, type]]
    """Each plugin's arguments and their types: bool, int, float, str or list. A name may hold `*` wildcards."""
    always: frozenset[str] = frozenset()
    """The plugins that run even if unlisted."""
