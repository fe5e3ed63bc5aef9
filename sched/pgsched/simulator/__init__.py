"""Runs the engine on a virtual clock, with no cluster."""


class BadInput(Exception):
    """Its text names the place and the cause."""
