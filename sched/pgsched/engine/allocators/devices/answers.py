"""The results of the searches for some claims, one for each distinct state of each kind of node."""

from collections.abc import Sequence
from typing import NamedTuple

from pgsched.engine.allocators.devices.causes import TAKEN, TOO_FEW, Refusal
from pgsched.engine.allocators.devices.layout import Usage
from pgsched.engine.allocators.devices.pool_view import UNUSED
from pgsched.engine.allocators.devices.problem import Hardware, Option, Problem, Specs
from pgsched.engine.allocators.devices.search import Found, Search
from pgsched.engine.allocators.devices.stock import Pick
from pgsched.model.device_requests import Quantities
from pgsched.model.resources import total_of

MOST_STEPS = 100_000
"""For one search, beyond what it takes if it never goes back."""
_SPARE_STEPS = 3 * MOST_STEPS
"""For all searches together, so that a hard claim does not cost `MOST_STEPS` on every node. Easy ones refill it."""
_LEAST_STEPS, _MOST_FREE_STEPS = 500, 10_000
_KEPT = 2048


class Taking(NamedTuple):
    """What one request takes."""

    device_class: str
    count: int  # type: ignore[assignment]
    """0 for admin access."""
    consumed: Quantities
    """What its shares consume, or what it asked of whole devices, by the devices' names for it."""


Takings = tuple[tuple[Taking, ...], ...]
"""For each request of each claim."""


class Answer(NamedTuple):
    picks: tuple[Pick, ...]
    """In the order of the requests."""
    takings: Takings
    score: float


class Answers:
    def __init__(self, specs: Specs) -> None:
        self._specs = specs
        self._problems: dict[Hardware, Problem] = {}
        self._answers: dict[tuple[Problem, tuple[Usage, ...]], Answer | Refusal] = {}
        self._spare_steps = _SPARE_STEPS

    def problem(self, hardware: Hardware) -> Problem:
        if hardware not in self._problems:
            if len(self._problems) >= _KEPT:
                self._problems.clear()
            self._problems[hardware] = Problem(self._specs, hardware)
        return self._problems[hardware]

    def refusal_when_unused(self, problem: Problem) -> Refusal | None:
        answer = self.get(problem, (UNUSED,) * len(problem.hardware.layouts))
        if isinstance(answer, Answer):
            return None
        # Only the pod's own requests can have taken them.
        return answer._replace(cause=TOO_FEW) if answer.cause == TAKEN else answer

    def get(self, problem: Problem, usages: tuple[Usage, ...]) -> Answer | Refusal:
        answer = self._answers.get((problem, usages))
        if answer is None:
            if len(self._answers) >= _KEPT:
                self._answers.clear()
            answer = self._answers[problem, usages] = self.search(problem, usages, problem.requests)
        return answer

    def search(
        self, problem: Problem, usages: Sequence[Usage], requests: Sequence[Sequence[Option]]
    ) -> Answer | Refusal:
        straight = sum((option.count + 2) * (len(option.candidates) + 1) for each in requests for option in each)
        lent = min(self._spare_steps, MOST_STEPS)
        search = Search(problem, usages, min(_LEAST_STEPS + straight, _MOST_FREE_STEPS) + lent)
        found = search.run(requests)
        self._spare_steps = min(self._spare_steps - lent + max(search.steps_left, 0), _SPARE_STEPS)
        return self._answer(problem, found) if isinstance(found, Found) else found

    def _answer(self, problem: Problem, found: Found) -> Answer:
        picks: list[Pick] = []
        takings: list[list[Taking]] = [[] for _ in self._specs]
        chosen: dict[Option, list[int]] = {}
        for option, device in found.picks:
            chosen.setdefault(option, []).append(device)
        for option in (option for options in problem.requests for option in options if option in chosen):
            picks += [(option, device) for device in sorted(chosen[option])]
            taken = [] if option.alternative.admin_access else chosen[option]
            consumed = total_of(dict(option.candidates[device]) for device in taken)
            taking = Taking(option.alternative.device_class, len(taken), tuple(sorted(consumed.items())))
            takings[option.claim].append(taking)
        return Answer(tuple(picks), tuple(map(tuple, takings)), found.score)
