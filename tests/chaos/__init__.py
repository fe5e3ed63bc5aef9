"""A seeded fault campaign on real processes. docs/chaos.md describes it."""


class Violation(Exception):
    """pgsched has broken a promise. The message says which, and for what pod, gang or node."""
