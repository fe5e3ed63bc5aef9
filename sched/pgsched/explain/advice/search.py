"""Finds the least of some changes with which an app starts."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import NamedTuple

from pgsched.explain.advice.changes import Change
from pgsched.explain.advice.trial import Draft, Outcome, OutOfSteps, Trials
from pgsched.model.waits import Wait

_MOST_ROUNDS = 16

Amounts = Mapping[Hashable, tuple[Change, int]]
"""By each change's key."""
Strategy = Callable[[Wait], Change | None]
"""What to do about the obstacle at hand."""


class Remedy(NamedTuple):
    clauses: list[str]
    outcome: Outcome


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._outcomes: dict[frozenset[tuple[Hashable, int]], Outcome] = {}

    def outcome(self, amounts: Amounts) -> Outcome:
        key = frozenset((key, amount) for key, (_, amount) in amounts.items() if amount)
        if key not in self._outcomes:
            draft = Draft(self._trials.model)
            for change, amount in amounts.values():
                if amount:
                    change.apply(draft, amount)
            self._outcomes[key] = self._trials.run(draft)
        return self._outcomes[key]

    def follow(self, strategy: Strategy) -> Remedy | None:
        """Meet each obstacle as it shows. One that stays gets twice as much of its change."""
        amounts: dict[Hashable, tuple[Change, int]] = {}
        too_little: dict[Hashable, int] = {}
        for _ in range(_MOST_ROUNDS):
            if (outcome := self.outcome(amounts)).starts:
                return self.least(amounts, too_little)
            if not (outcome.wait and (change := strategy(outcome.wait))):
                return None
            change, amount = amounts.get(change.key, (change, 0))
            if amount >= change.most:
                return None
            too_little[change.key] = amount
            amounts[change.key] = change, min(2 * amount or change.first, change.most)
        return None

    def least(self, amounts: Amounts, too_little: Mapping[Hashable, int]) -> Remedy:
        """For amounts that start the app. Only amounts that were seen to start it are returned."""
        amounts = dict(amounts)
        with suppress(OutOfSteps):
            for key, (change, enough) in list(amounts.items()):
                # Alone, a change is needed. With others, a later one may have made it needless.
                short = too_little.get(key, 0) or (0 if len(amounts) == 1 else -1)
                while enough - short > 1:
                    middle = enough - 1 if enough == change.first else (short + enough) // 2
                    if self.outcome(amounts | {key: (change, middle)}).starts:
                        amounts[key] = change, (enough := middle)
                    else:
                        short = middle
        return Remedy([change.words(amount) for change, amount in amounts.values() if amount], self.outcome(amounts))
