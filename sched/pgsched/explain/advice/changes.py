"""The form of a piece of advice."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.explain.advice.trial import Draft, Trials
from pgsched.model.config import ACTIVE, Config
from pgsched.model.constraints import Constraints
from pgsched.model.pods import Pod


class Change(NamedTuple):
    """Something that a person could do, by an amount from 1 to `most`. More of it is meant to help more."""

    key: Hashable
    apply: Callable[[Draft, int], None]
    words: Callable[[int], str]
    """A clause in the imperative, without a capital or a full stop."""
    most: int = 1
    first: int = 1
    """The amount that is likeliest to be the least that works."""


def switch(words: str, apply: Callable[[Draft], None]) -> Change:
    """One that is made or not."""
    return Change(words, lambda draft, _: apply(draft), lambda _: words)


def change_members(trials: Trials, draft: Draft, **fields: object) -> None:
    for pod in trials.pods:
        draft.change_member(pod.key, **fields)


def change_constraints(trials: Trials, draft: Draft, edit: Callable[[Constraints], Constraints]) -> None:
    for pod in trials.pods:
        draft.change(Pod, pod.key, constraints=edit(draft.get(Pod, pod.key).constraints))


def change_settings(draft: Draft, path: str | None, **fields: object) -> None:
    """What pgsched.yaml says about one queue, or about all."""
    queues = draft.get(Config, ACTIVE).queue_settings
    changed = (replace(each, **fields) if path in (None, each.path) else each for each in queues)
    draft.change(Config, ACTIVE, queue_settings=tuple(changed))
