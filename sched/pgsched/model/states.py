"""The state machines of apps and tasks, as tables."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache, partial
from itertools import accumulate
from typing import TypeVar


class AppState(StrEnum):
    NEW = "New"
    SUBMITTED = "Submitted"
    RECOVERING = "Recovering"
    ACCEPTED = "Accepted"
    RESERVING = "Reserving"
    RESUMING = "Resuming"
    RUNNING = "Running"
    REJECTED = "Rejected"
    FAILING = "Failing"
    KILLING = "Killing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    KILLED = "Killed"


class AppEvent(StrEnum):
    SUBMIT = "SubmitApplication"
    RECOVER = "RecoverApplication"
    ACCEPT = "AcceptApplication"
    REJECT = "RejectApplication"
    RESERVE = "TryReserve"
    UPDATE_RESERVATION = "UpdateReservation"
    RESUME = "ResumingApplication"
    TASK_COMPLETED = "AppTaskCompleted"
    RUN = "RunApplication"
    RELEASE = "ReleaseAppAllocation"
    COMPLETE = "CompleteApplication"
    FAIL = "FailApplication"
    KILL = "KillApplication"
    KILLED = "KilledApplication"


class TaskState(StrEnum):
    NEW = "New"
    PENDING = "Pending"
    SCHEDULING = "Scheduling"
    ALLOCATED = "Allocated"
    BOUND = "Bound"
    EVICTING = "Evicting"
    REJECTED = "Rejected"
    KILLING = "Killing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    KILLED = "Killed"


class TaskEvent(StrEnum):
    INIT = "InitTask"
    SUBMIT = "SubmitTask"
    HOLD = "HoldTask"
    ALLOCATE = "TaskAllocated"
    DEALLOCATE = "TaskDeallocated"
    BIND = "TaskBound"
    RECOVER = "RecoverTask"
    EVICT = "EvictTask"
    REPRIEVE = "ReprieveTask"
    COMPLETE = "CompleteTask"
    REJECT = "TaskRejected"
    FAIL = "TaskFail"
    KILL = "KillTask"
    KILLED = "TaskKilled"


State = TypeVar("State", AppState, TaskState)
Event = TypeVar("Event", AppEvent, TaskEvent)


def _table(*rules: tuple[Event, tuple[State, ...], State | None]) -> dict[tuple[State, Event], State]:
    """Each rule is an event, the states that allow it, and the state that follows (None: the same)."""
    return {(source, event): target or source for event, sources, target in rules for source in sources}


_A, _T = AppState, TaskState
_UNDECIDED = (_A.SUBMITTED, _A.RECOVERING)
_ACTIVE = (_A.ACCEPTED, _A.RESERVING, _A.RESUMING, _A.RUNNING)
_UNPLACED = (_T.NEW, _T.PENDING, _T.SCHEDULING)

APP_TRANSITIONS = _table(
    (AppEvent.SUBMIT, (_A.NEW,), _A.SUBMITTED),
    (AppEvent.RECOVER, (_A.NEW,), _A.RECOVERING),
    (AppEvent.ACCEPT, _UNDECIDED, _A.ACCEPTED),
    (AppEvent.REJECT, _UNDECIDED, _A.REJECTED),
    (AppEvent.RESERVE, (_A.ACCEPTED,), _A.RESERVING),
    (AppEvent.UPDATE_RESERVATION, (_A.RESERVING,), None),
    (AppEvent.RESUME, (_A.RESERVING,), _A.RESUMING),
    (AppEvent.TASK_COMPLETED, (_A.RESUMING,), None),
    (AppEvent.RUN, _ACTIVE, _A.RUNNING),
    (AppEvent.RELEASE, (_A.RUNNING, _A.FAILING, _A.RESUMING), None),
    (AppEvent.COMPLETE, (*_UNDECIDED, *_ACTIVE), _A.COMPLETED),
    (AppEvent.FAIL, (_A.SUBMITTED, _A.ACCEPTED, _A.RESERVING, _A.RUNNING), _A.FAILING),
    (AppEvent.FAIL, (_A.FAILING, _A.REJECTED), _A.FAILED),
    (AppEvent.KILL, (*_UNDECIDED, *_ACTIVE), _A.KILLING),
    (AppEvent.KILLED, (_A.KILLING,), _A.KILLED),
)

TASK_TRANSITIONS = _table(
    (TaskEvent.INIT, (_T.NEW,), _T.PENDING),
    (TaskEvent.SUBMIT, (_T.PENDING,), _T.SCHEDULING),
    (TaskEvent.HOLD, (_T.SCHEDULING,), _T.PENDING),
    (TaskEvent.ALLOCATE, (_T.SCHEDULING,), _T.ALLOCATED),
    (TaskEvent.DEALLOCATE, (_T.ALLOCATED, _T.BOUND, _T.EVICTING), _T.SCHEDULING),
    (TaskEvent.BIND, (_T.ALLOCATED,), _T.BOUND),
    (TaskEvent.RECOVER, _UNPLACED, _T.BOUND),
    (TaskEvent.EVICT, (_T.BOUND,), _T.EVICTING),
    (TaskEvent.REPRIEVE, (_T.EVICTING,), _T.BOUND),
    (TaskEvent.COMPLETE, (*_UNPLACED, _T.ALLOCATED, _T.BOUND, _T.EVICTING), _T.COMPLETED),
    (TaskEvent.REJECT, _UNPLACED, _T.REJECTED),
    (TaskEvent.FAIL, (*_UNPLACED, _T.REJECTED, _T.ALLOCATED), _T.FAILED),
    (TaskEvent.KILL, (*_UNPLACED, _T.ALLOCATED, _T.BOUND, _T.EVICTING), _T.KILLING),
    (TaskEvent.KILLED, (_T.KILLING,), _T.KILLED),
)

APP_UNDECIDED = frozenset(_UNDECIDED)
APP_ACTIVE = frozenset(_ACTIVE)
APP_ENDING = frozenset({_A.REJECTED, _A.FAILING, _A.FAILED, _A.KILLING, _A.KILLED})
TASK_UNPLACED = frozenset(_UNPLACED)
TASK_ENDED = frozenset({_T.REJECTED, _T.COMPLETED, _T.FAILED, _T.KILLED})


class IllegalTransition(Exception):
    pass


def after(table: Mapping[tuple[State, Event], State], state: State, event: Event) -> State:
    try:
        return table[state, event]
    except KeyError:
        raise IllegalTransition(f"event {event} inappropriate in current state {state}") from None


@cache
def app_path(start: AppState, events: tuple[AppEvent, ...]) -> tuple[AppState, ...]:
    """The state before the first event, then the state after each."""
    return tuple(accumulate(events, partial(after, APP_TRANSITIONS), initial=start))


@cache
def task_path(start: TaskState, events: tuple[TaskEvent, ...]) -> tuple[TaskState, ...]:
    return tuple(accumulate(events, partial(after, TASK_TRANSITIONS), initial=start))
