"""Appends a plan's entries to history, with one statement for each kind of entry."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import msgspec

from pgsched.model.config import Config
from pgsched.model.decisions import Stamp
from pgsched.model.history import (
    AppEnd,
    AppWaitEnd,
    Arrival,
    Command,
    Entry,
    NodeChange,
    Preemption,
    Release,
    Reprieve,
    Resize,
    Transitions,
    WaitEnd,
)
from pgsched.model.owners import Ends
from pgsched.model.plan import Plan
from pgsched.model.queue_specs import ANONYMOUS
from pgsched.model.vitals import Timing
from pgsched.store.connection import Connection
from pgsched.store.records import in_batches, to_json, without_nul

# For each table, the columns that an entry fills, in order. Those that are not text have their type after a colon.
_POD = "pod_uid namespace pod app"
_COLUMNS = {
    "placement": f"""{_POD} queue user_name node requests:jsonb decided_at:time bound_at:time cycle_id:bigint
        epoch:bigint config_version chosen_by score:float8 feasible:integer reason resized_at:time
        estimated:boolean at:own""",
    "size": f"{_POD} queue user_name node requests:jsonb since:time at:own",
    "device": f"{_POD} queue user_name node since:time estimated:boolean at:own",
    "task": f"{_POD} states events cycle_id:bigint",
    "app_step": "app_uid namespace app states events cycle_id:bigint",
    "wait": f"{_POD} queue wait:jsonb since:time",
    "app_wait": "app_uid namespace app queue wait:jsonb since:time",
    "arrival": f"{_POD} created_at:time rest:json",
    "preemption": """rule node victim_uid victim_namespace victim_pod victim_app victim_queue victim_priority:bigint
        requests:jsonb whole_gang:boolean preemptor_uid preemptor_namespace preemptor_pod preemptor_app
        preemptor_queue preemptor_priority:bigint cycle_id:bigint config_version""",
    "reprieve": "victim_uid evicted_at:time answer",
    "app": """app_uid namespace app queue user_name dialect state priority:bigint created_at:time admitted_at:time
        started_at:time failure pod_group:jsonb outcome finished_at:time owners:jsonb asked_queue passed_over""",
    "command": "id:bigint namespace body:jsonb outcome detail cycle_id:bigint",
    "node": "node body:jsonb cycle_id:bigint",
    "config": "version body:jsonb cycle_id:bigint",
    "repair": "kind name difference cycle_id:bigint",
    "cycle": """cycle_id:bigint epoch:bigint config_version rows_read:integer rows_written:integer placed:integer
        evicted:integer effects:integer read_ms:real decide_ms:real write_ms:real""",
}
_EXPANSIONS = {"device": ("devices_of", "driver pool device uuid claim request share admin_access")}
"""An entry has one more value for these tables. A function makes rows of it, which fill these columns."""

Row = tuple[str, tuple[object, ...]]
"""A table, and values for its columns."""


def entries(plan: Plan) -> list[Entry | Config]:
    return [*plan.history, *(put for put in plan.changes.puts if type(put) is Config)]


def moments(plan: Plan) -> set[float]:
    """The times at which its entries are filed."""
    return {plan.now, *(each.ended_at or plan.now for each in plan.history if isinstance(each, (Release, Resize)))}


def append(connection: Connection, now: float, stamp: Stamp, config_version: str, new: list[Entry | Config]) -> None:
    rows = [_ROWS[type(entry)](entry, stamp.cycle_id, config_version) for entry in new]
    _insert(connection, now, [*rows, *_devices(new)])


def append_cycle(
    connection: Connection, plan: Plan, stamp: Stamp, config_version: str, rows_read: int, timing: Timing
) -> None:
    counts = rows_read, len(plan.changes.puts) + len(plan.changes.drops), plan.placed, plan.evicted, len(plan.effects)
    spent_ms = (round(1000 * seconds, 2) for seconds in (timing.read_s, timing.decide_s, timing.write_s))
    _insert(connection, plan.now, [("cycle", (stamp.cycle_id, stamp.epoch, config_version, *counts, *spent_ms))])


def append_repairs(connection: Connection, now: float, stamp: Stamp, found: Iterable[tuple[str, str, str]]) -> None:
    _insert(connection, now, [("repair", (*difference, stamp.cycle_id)) for difference in found])


def _insert(connection: Connection, now: float, rows: Iterable[Row]) -> None:
    by_table = defaultdict(list)
    for table, values in rows:
        by_table[table].append(values)
    for table, its_rows in by_table.items():
        for _, encoded in in_batches(its_rows):
            connection.execute(_statement(table), [now, without_nul(encoded).decode()])


@cache
def _statement(table: str) -> str:
    columns = [column.partition(":")[::2] for column in _COLUMNS[table].split()]
    forms = {
        "time": "to_timestamp((e ->> {})::float8)",
        "own": "to_timestamp(coalesce((e ->> {})::float8, %s))",
        "jsonb": "nullif(e -> {}, 'null')",
    }
    values = {"at": "to_timestamp(%s)"} | {
        name: forms.get(kind, f"(e ->> {{}})::{kind or 'text'}").format(i) for i, (name, kind) in enumerate(columns)
    }
    source = "jsonb_array_elements(%s::jsonb) AS e"
    if table in _EXPANSIONS:
        function, names = _EXPANSIONS[table]
        source += f", sched.{function}(e -> -1)"
        values |= {name: name for name in names.split()}
    return f"INSERT INTO sched.{table}_history ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {source}"


def _release(entry: Release, *_: object) -> Row:
    held, choice = entry.allocation, entry.allocation.choice
    return "placement", (
        held.key, held.namespace, held.pod, held.app, held.queue, held.user, held.node, held.requests, held.decided_at,
        held.bound_at, held.cycle_id, held.epoch, held.config_version, choice.by, choice.score, choice.feasible,
        entry.reason, held.resized_at, entry.estimated, entry.ended_at,
    )  # fmt: skip


def _devices(new: list[Entry | Config]) -> Iterator[Row]:
    """A pod that never bound held none."""
    for entry in (each for each in new if type(each) is Release):
        held, promise = entry.allocation, entry.allocation.promise
        if promise and (promise.claims or promise.cards) and held.bound_at is not None:
            names = held.key, held.namespace, held.pod, held.app, held.queue, held.user or ANONYMOUS, held.node
            yield "device", (*names, held.bound_at, entry.estimated, entry.ended_at, promise)


def _resize(entry: Resize, *_: object) -> Row:
    held = entry.allocation
    names = held.key, held.namespace, held.pod, held.app, held.queue, held.user, held.node
    return "size", (*names, held.requests, held.sized_at, entry.ended_at)


def _transitions(entry: Transitions, cycle_id: int, _: str) -> Row:
    steps = " ".join(entry.states), " ".join(entry.events), cycle_id
    if entry.of == "app":
        return "app_step", (entry.uid, entry.namespace, entry.app, *steps)
    return "task", (entry.uid, entry.namespace, entry.name, entry.app, *steps)


def _as_it_is(table: str, entry: msgspec.Struct, *_: object) -> Row:
    """For an entry whose fields are in the order of its table's columns."""
    return table, msgspec.structs.astuple(entry)


def _arrival(entry: Arrival, *_: object) -> Row:
    """What has a column is left out of the rest, and the view puts it back."""
    pod, rest = entry.pod, msgspec.to_builtins(entry.pod)
    for field in ("key", "namespace", "name", "app", "created_at", "version"):
        rest.pop(field, None)
    return "arrival", (pod.key, pod.namespace, pod.name, pod.app.partition("/")[2], pod.created_at, to_json(rest))


def _preemption(entry: Preemption, cycle_id: int, config_version: str) -> Row:
    return "preemption", (*msgspec.structs.astuple(entry), cycle_id, config_version)


def _app_end(entry: AppEnd, *_: object) -> Row:
    app, ends = entry.app, entry.app.ends or Ends()
    return "app", (
        app.uid, app.namespace, app.id, app.queue, app.user, app.dialect, app.state, app.priority, app.created_at,
        app.admitted_at, app.started_at, app.failure or ends.failure or None, entry.group, entry.outcome, ends.at,
        app.owners or None, app.asked_queue[:200] or None, app.passed_over or None,
    )  # fmt: skip


def _command(entry: Command, cycle_id: int, _: str) -> Row:
    request, result = entry.request, entry.result
    return "command", (request.key, request.namespace, request, result.outcome, result.detail, cycle_id)


def _node_change(entry: NodeChange, cycle_id: int, _: str) -> Row:
    return "node", (entry.name, entry.node, cycle_id)


def _config(config: Config, cycle_id: int, _: str) -> Row:
    return "config", (config.version, config, cycle_id)


_ROWS: dict[type, Callable[[Any, int, str], Row]] = {
    Release: _release,
    Resize: _resize,
    Transitions: _transitions,
    WaitEnd: partial(_as_it_is, "wait"),
    AppWaitEnd: partial(_as_it_is, "app_wait"),
    Arrival: _arrival,
    Preemption: _preemption,
    Reprieve: partial(_as_it_is, "reprieve"),
    AppEnd: _app_end,
    Command: _command,
    NodeChange: _node_change,
    Config: _config,
}
