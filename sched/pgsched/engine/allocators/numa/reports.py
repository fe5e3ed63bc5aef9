"""Follows the reports: notes what they have shown, tells of an unreadable one, and deletes one without its node."""

from __future__ import annotations

from pgsched.engine.allocators.numa.free_cpus import FreeCpus, taken_cpus
from pgsched.engine.framework.session import Session
from pgsched.model.cluster import Index, Model
from pgsched.model.effects import Notice, effect_key
from pgsched.model.nodes import Node
from pgsched.model.numa import DeleteNumaReport, NumaNote, NumaReport
from pgsched.model.records import Record, Ref


class Changed(Index):
    kinds = (NumaNote, NumaReport, Node)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.names: set[str] = set()

    def record_changed(self, old: Record | None, new: Record | None) -> None:
        for record in filter(None, (old, new)):
            if record.key in self.model.all(NumaReport) or record.key in self.model.all(NumaNote):
                self.names.add(record.key)


def keep_up(session: Session) -> None:
    model = session.model
    reports, notes = model.all(NumaReport), model.all(NumaNote)
    if reports or notes:
        changed = model.index(Changed)
        for name in sorted(changed.names):
            _follow(session, name)
        changed.names.clear()


def _follow(session: Session, name: str) -> None:
    model = session.model
    report, node, old = model.all(NumaReport).get(name), model.all(Node).get(name), model.all(NumaNote).get(name)
    if report is None:
        session.drop(NumaNote, name)
        return
    if old is None or old.report_uid != report.uid:
        old = NumaNote(name, report.uid)
    shown = model.index(FreeCpus).shown(report, session.now) if report.policy else {}
    matched = {task.uid: tuple(sorted(cpus)) or old.matched.get(task.uid, ()) for task, cpus in shown.items()}
    pods_had = tuple(sorted(taken_cpus(report) & set(old.pods_had).union(*shown.values())))
    had_node = old.had_node or node is not None
    new = NumaNote(name, report.uid, had_node, had_node and node is None, report.unreadable, matched, pods_had)
    if new.deleting and not old.deleting:
        session.emit(DeleteNumaReport(report.ref))
    elif old.deleting and not new.deleting:
        session.withdraw(effect_key(DeleteNumaReport, report.ref))
    if report.unreadable and (new.announced, new.had_node) != (old.announced, old.had_node):
        note = f"The Numatopology {name} is unreadable, so the node takes no pod that asks for a NUMA policy: "
        for target in (report.ref, *([Ref("Node", "", name, node.uid)] if node else [])):
            session.emit(Notice(target, "InvalidNumatopology", note + report.unreadable, warning=True))
    if new != model.all(NumaNote).get(name):
        session.put(new)
