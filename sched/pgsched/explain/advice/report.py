"""Tries each way to start an app, and words those that work."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial

from pgsched.explain.advice import departures, devices, nodes, pods, preemption, queues
from pgsched.explain.advice.changes import Change
from pgsched.explain.advice.search import Remedy, Search, Strategy
from pgsched.explain.advice.trial import Draft, Outcome, OutOfSteps, Trials
from pgsched.explain.explanation import Section
from pgsched.explain.prerequisites import lacks_pods_for_a_quota
from pgsched.explain.words import count, span
from pgsched.model.records import Record
from pgsched.model.viewers import Viewer
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM, Cause, Code, Wait

HELP, NO_PREEMPTION = "What would help", "Why it does not preempt"
_PATIENCE_S = 300
"""The engine's own timers are followed for this long, such as a delay before preemption."""
_PART_FOR_ONE_WAY = 0.5
"""Of the steps that are left, so that a costly search leaves some to the others."""
TRIED = LACK_OF_ROOM | CONFIGURED_MAXIMUMS | {Code.BUDGET_SPENT, Code.QUEUE_MISSING, Code.QUEUE_CLOSED}


def advise(
    viewer: Viewer, records: Iterable[Record], app_key: str, pod_uid: str, now: float, steps: float
) -> list[Section]:
    """`steps` bounds the work, in the engine's own measure."""
    trials = Trials(viewer, records, app_key, pod_uid, now, steps)
    search = Search(trials)
    if (present := search.outcome({})).starts:
        return [
            Section(HELP, [f"Nothing: it can start as things stand{_evicting(trials, present)}.", *_caveat(trials)])
        ]
    if not (present.wait and present.wait.code in TRIED) or lacks_pods_for_a_quota(present.wait):
        return []
    helpful, causes, untried = dict[str, None](), list[str](), list[OutOfSteps]()

    @contextmanager
    def within_its_part() -> Iterator[None]:
        trials.allot(_PART_FOR_ONE_WAY)
        try:
            yield
        except OutOfSteps as error:
            untried.append(error)

    with within_its_part():
        if (later := trials.run(Draft(trials.model), _PATIENCE_S)).starts:
            helpful[f"Wait: it starts within {span(later.after_s)}{_evicting(trials, later)}."] = None
            causes += preemption.spared_for_now(trials, later.victims)
        else:
            causes += filter(None, preemption.why_not(trials, search))
    if present.wait.code is Code.BUDGET_SPENT and not helpful:
        helpful[f"Wait until the budget renews, on {present.wait.detail}."] = None
    for strategy in _strategies(trials, present, helpful):
        with within_its_part():
            if remedy := search.follow(strategy):
                helpful[_sentence(trials, remedy)] = None
    lines = [line if not at else f"Or {line[0].lower()}{line[1:]}" for at, line in enumerate(helpful)]
    if untried:
        lines.append(
            f"{'Other changes' if lines else 'Changes'} were not tried, for want of time: `why --steps` allows more."
        )
    elif not lines:
        lines.append("None of the usual changes would start it: more nodes, a higher limit, or less asked.")
    return [each for each in (Section(NO_PREEMPTION, causes), Section(HELP, [*lines, *_caveat(trials)])) if each.lines]


def _strategies(trials: Trials, present: Outcome, found: Sized) -> Iterator[Strategy]:
    """Each meets a lack of room in its own way. Some meet a limit in that way too, and the others raise it."""

    def or_queue(for_room: Strategy) -> Strategy:
        def strategy(wait: Wait) -> Change | None:
            if wait.code in LACK_OF_ROOM:
                return for_room(wait)
            remedies = queues.raise_limit, queues.raise_budget, queues.provide_queue
            return next(filter(None, (remedy(trials, wait) for remedy in remedies)), None)

        return strategy

    def for_both(change: Strategy) -> Strategy:
        return lambda wait: change(wait) if wait.code in LACK_OF_ROOM | CONFIGURED_MAXIMUMS else None

    assert present.wait
    yield or_queue(partial(nodes.more_nodes, trials, choice=0))
    yield for_both(partial(departures.pods_ending, trials))
    for cause in present.wait.causes:
        yield or_queue(partial(_loosening, trials, cause))
    yield or_queue(partial(nodes.cancel_drains, trials))
    yield for_both(partial(pods.smaller_gang, trials))
    yield for_both(partial(pods.smaller_pods, trials))
    yield for_both(partial(devices.fewer_devices, trials))
    yield or_queue(partial(nodes.more_nodes, trials, choice=1))
    if not found:
        yield or_queue(lambda wait: _loosening(trials, None, wait) or nodes.more_nodes(trials, wait, choice=0))


def _loosening(trials: Trials, first: Cause | None, wait: Wait) -> Change | None:
    """One cause for as long as it shows. A node counts under its first, so others may show behind it."""

    def change(cause: Cause) -> Change | None:
        if cause.code in ("cordoned", "not_selected"):
            return nodes.uncordon(trials) if cause.code == "cordoned" else nodes.select(trials)
        return pods.loosen(trials, cause)

    if first and any((each.code, each.subject) == (first.code, first.subject) for each in wait.causes):
        return change(first)
    return next(filter(None, map(change, wait.causes)), None)


def _sentence(trials: Trials, remedy: Remedy) -> str:
    text, outcome = ", and ".join(remedy.clauses), remedy.outcome
    shared = f" That also starts {count(outcome.rivals_placed, 'pod')} of other apps." * bool(outcome.rivals_placed)
    evicting = f" It then evicts {preemption.victims_of(trials, outcome)}." * bool(outcome.victims)
    return f"{text[0].upper()}{text[1:]}.{shared}{evicting}"


def _evicting(trials: Trials, outcome: Outcome) -> str:
    return f", by evicting {preemption.victims_of(trials, outcome)}" * bool(outcome.victims)


def _caveat(trials: Trials) -> Iterator[str]:
    if trials.expected:
        yield f"It has no pods yet, so its minResources were split among {count(len(trials.expected), 'pod')}."
    if trials.left_out:
        yield f"This leaves out the {trials.left_out:,} other pods that wait. Those ahead would take new room first."
