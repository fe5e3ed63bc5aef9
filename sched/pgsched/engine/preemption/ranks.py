"""Victims decide which nodes a gang gets. Its equal members then trade these, so that neighbouring ranks are near."""

from collections.abc import Sequence

from pgsched.engine.framework.allocations import allocation_for
from pgsched.engine.framework.journal import Savepoint
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.candidates import Levels
from pgsched.engine.placement.peers import peers_of
from pgsched.engine.placement.topology import spans_of, topology_requests
from pgsched.model.decisions import Allocation
from pgsched.model.tasks import Task


def order_by_rank(session: Session, placed: Sequence[Task]) -> None:
    """For tasks that a statement has placed, and has yet to commit."""
    for peers in peers_of(session, [task for task in placed if _may_trade(task)], ()):
        if spans := list(spans_of(session.model, topology_requests(peers.next)).values()):
            _trade(session, peers.tasks, spans[-1].hierarchy)


def _may_trade(task: Task) -> bool:
    """Devices and volumes are promised to one pod."""
    member = task.member
    return member.rank is not None and member.may_preempt and bool(task.allocation and not task.allocation.promise)


def _trade(session: Session, tasks: Sequence[Task], hierarchy: tuple[str, ...]) -> None:
    """Nothing changes if a filter tells the tasks apart after all."""
    row_of, positions = session.model.nodes.row_of, Levels(session).positions(hierarchy)
    ranked = sorted(tasks, key=lambda task: task.member.rank or 0)
    given = [task.allocation for task in ranked if task.allocation]
    ordered = sorted(given, key=lambda each: positions.item(row_of[each.node]))
    moves = [(task, new) for task, old, new in zip(ranked, given, ordered, strict=True) if old.node != new.node]
    with Savepoint(session) as savepoint:
        for task, _ in moves:
            session.drop(Allocation, task.uid)
        for task, allocation in moves:
            row = row_of[allocation.node]
            session.budget.spent += 1
            if not session.fit.fits(task, row) or session.hooks.promise(task, row):
                return
            session.put(allocation_for(session, task, allocation.node, allocation.choice))
        savepoint.commit()
