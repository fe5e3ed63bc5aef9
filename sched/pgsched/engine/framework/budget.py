"""The work of a cycle, counted in steps so that it is repeatable. A step is about one placement: 50 microseconds."""

TURNS = 500
"""Of one action in one cycle, so that binding starts while a backlog is still being decided."""
ACTION_STEPS = 6000
"""An action that has spent more starts no further turn in that cycle."""
SEARCH_STEPS = 4000
"""A search for one gang's nodes or victims pauses after this many, and goes on in the next cycle."""
BACKTRACKING_STEPS = 4000
"""The search for a gang's nodes gives up when it has spent this many on dead ends."""
REFINING_STEPS = 3000
"""Of one cycle's search for cheaper victims than those that it first finds."""


class Budget:
    __slots__ = ("spent",)

    def __init__(self) -> None:
        self.spent = 0.0
        """It only grows."""
