"""Decides when a started gang's lost members keep their room, and for how long. A plugin keeps other pods out."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.replacements import shortfall
from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.cluster import ANY_ROOM, QUOTA, ROOM
from pgsched.model.drains import Drain
from pgsched.model.nodes import Node
from pgsched.model.replacements import LostMember, Replacement
from pgsched.model.states import AppState, TaskState
from pgsched.model.tasks import FAILED, PLACED, Task

ARRIVAL_S = 30
"""How long a replacement has to come. It covers a Job's first backoff."""
_FIRST_BACKOFF_S, _MOST_DOUBLINGS = 10, 4
"""A Job's. Longer backoffs than 160 s are not waited for."""
MOST_BREAKS = 5
"""A gang that breaks more often than this is in a crash loop."""
_ONE_BREAK_S = 60
"""Members that go within this time of the first, as in a drain, count as one break."""
REST_S = 15 * 60
"""After this long without a break, a crash loop is over. A Job backs off for ten minutes at most."""


def lost_members(session: Session, changed: Iterable[Task]) -> list[LostMember]:
    """Those that are leaving their nodes, neither by succeeding nor by pgsched's doing. Ask before their rows end."""
    lost = []
    for task in changed:
        allocation, gone_at = task.allocation, task.pod.gone_by if task.is_live else session.now
        if gone_at is None or gone_at + ARRIVAL_S <= session.now or not (allocation and task.row):
            continue
        if allocation.evicted_at is not None or task.row.state is TaskState.KILLING:
            continue
        pod = getattr(task, "pod", None)
        if pod and pod.node and pod.member and not pod.member.synthetic and (pod.gone_by or pod.phase != "Succeeded"):
            backs_off = bool(pod.controller) and not pod.member.remade
            lost.append(LostMember(task.uid, pod.node, pod.requests, gone_at, pod.member.role, backs_off))
    return lost


def follow(session: Session, app: App, lost: Sequence[LostMember]) -> None:
    """For an app whose tasks' rows are up to date."""
    old = session.model.all(Replacement).get(app.key)
    if not (old or lost):
        return
    if not (app.floor and app.counts[PLACED] and app.row.state is AppState.RUNNING):
        forget(session, app)
        return
    row = old or Replacement(app.key, session.now, breaks=0)
    members = _needed(session, app, {each.uid: each for each in (*row.members, *lost)}.values())
    if not (members or row.members):
        return
    row = _timed(session, app, row, members, lost)
    if row.until is not None and row.until <= session.now:
        row = replace(row, until=None, members=members if _closed_nodes(session, app, members) else ())
    elif row.until is None and not _closed_nodes(session, app, row.members):
        row = _reopened(session, app, row)
    if row != old:
        _offer_room(session, app, old)
        session.put(row)
    if row.until is not None:
        session.wake_at(row.until, app)
    elif row.members:
        session.revisit_on(Drain, app)
        for each in row.members:
            session.revisit_on((Node, each.node), app)


def forget(session: Session, app: App) -> None:
    if row := session.model.all(Replacement).get(app.key):
        _offer_room(session, app, row)
        session.drop(Replacement, app.key)


def _needed(session: Session, app: App, lost: Iterable[LostMember]) -> tuple[LostMember, ...]:
    """As few as would make the gang whole, or none if all of them would not. Those whose room is taken come last."""
    ranked = sorted(lost, key=lambda each: (not _has_room(session, each), each.uid))
    lacking, chosen = Counter(_repairable(app, ranked)), dict[str, LostMember]()
    lacking.update({name: count for name, count in shortfall(app).items() if name not in app.sets.subgroups})
    for name in list(lacking):
        for each in ranked:
            if lacking[name] <= 0:
                break
            if each.uid not in chosen and name in (sets := {"", each.role, *app.sets_of(each.role)}):
                chosen[each.uid] = each
                lacking.subtract(sets)
    return () if +lacking else tuple(chosen[uid] for uid in sorted(chosen))


def _repairable(app: App, lost: Iterable[LostMember]) -> dict[str, int]:
    """How many members each broken subgroup lacks, if it has lost that many. Without them the rest of it is useless."""
    coming = Counter(app.sets.subgroup_of.get(each.role) for each in lost)
    return {name: lacking for name, lacking in app.broken_subgroups().items() if lacking <= coming[name]}


def _has_room(session: Session, member: LostMember) -> bool:
    nodes, task = session.model.nodes, session.model.tasks.get(member.uid)
    row = nodes.row_of.get(member.node)
    return bool(task and task.node_usage) or (row is not None and nodes.has_room(row, member.requests))


def _timed(
    session: Session, app: App, row: Replacement, members: tuple[LostMember, ...], lost: Sequence[LostMember]
) -> Replacement:
    """The wait runs from when the last member has gone, since some controllers make no replacement before."""
    new = {each.uid for each in members} - {each.uid for each in row.members}
    since_s = session.now - row.broken_at
    if new and (not row.members or since_s > _ONE_BREAK_S):
        row = replace(row, broken_at=session.now, breaks=row.breaks + 1 if since_s < REST_S else 1)
    if not members or row.breaks > MOST_BREAKS:
        return replace(row, members=(), until=None)
    row = replace(row, members=members, failures=max(row.failures + len(new), app.counts[FAILED]))
    if not (new or (lost and row.until is not None)):
        return row
    doublings = min(row.failures - 1, _MOST_DOUBLINGS) if any(each.backs_off for each in members) else 0
    wait_s = ARRIVAL_S + _FIRST_BACKOFF_S * (2**doublings - 1)
    return replace(row, until=max(each.gone_at for each in members) + wait_s)


def _closed_nodes(session: Session, app: App, members: Sequence[LostMember]) -> bool:
    """Whether a replacement waits, and may not use its predecessor's node: that is cordoned, say, or has gone."""
    row_of, waiting = session.model.nodes.row_of, {task.member.role: task for task in app.pending.values()}
    maintenance = session.component(Maintenance)

    def is_open(row: int, task: Task) -> bool:
        return session.fit.allowed(task.shape)[row] and not maintenance.closed_within(maintenance.length_s(task))[row]

    return any(
        each.node not in row_of or not is_open(row_of[each.node], waiting[each.role])
        for each in members
        if each.role in waiting
    )


def _reopened(session: Session, app: App, row: Replacement) -> Replacement:
    """Replacements that still wait have first call on the repaired nodes."""
    if row.members and app.pending:
        return replace(row, until=session.now + ARRIVAL_S)
    return replace(row, members=())


def _offer_room(session: Session, app: App, row: Replacement | None) -> None:
    """To those that were kept out, it is as if the members left now."""
    if row is None or row.until is None:
        return
    model = session.model
    model.signal(ANY_ROOM)
    for each in row.members:
        if each.node in model.nodes.row_of:
            model.signal((ROOM, model.nodes.row_of[each.node]))
    for queue in app.queue.lineage if app.queue else ():
        model.signal((QUOTA, queue.path))
