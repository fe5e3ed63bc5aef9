"""Collects what the informers saw, and works out which rows that changes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pgsched.model.api import Batch, Watched, note_deleted
from pgsched.model.cluster import Model
from pgsched.model.decisions import TaskRow
from pgsched.model.extras import ExtraAllocatable
from pgsched.model.history import Entry, NodeChange
from pgsched.model.nodes import Node
from pgsched.model.owners import JOB, LateVerdict, Owner, OwnersDenied
from pgsched.model.pods import LateNews, Pod
from pgsched.model.records import Changes, Record, RecordId


@dataclass
class Facts:
    """Any number of batches, to be stored in one transaction. The last word on each row counts."""

    rows: dict[RecordId, Record | None] = field(default_factory=dict)
    listed: dict[Watched, set[str]] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    caught_up: set[str] = field(default_factory=set)
    deleted: dict[str, Record] = field(default_factory=dict)
    """By key: the pods and owners that have gone, as the watch last showed them."""
    terminating: dict[str, Pod] = field(default_factory=dict)
    """By UID: the pods that are being deleted, as the watch first showed them."""
    unwatched_since: float | None = None
    """Set if they may have happened at any time since then, rather than just now."""
    follows_decision: bool = False
    """The first lists are stored, so a pod without a row is a new one, even if it has ended already."""

    def __bool__(self) -> bool:
        return bool(self.versions)

    def add(self, batch: Batch) -> None:
        watched = batch.watched
        for record in batch.changes.puts:
            self.rows[watched.kind, record.key] = record
        self.rows.update(dict.fromkeys(batch.changes.drops))
        if watched.kind in (Pod, Owner):
            for key, last in batch.deleted.items():
                note_deleted(self.deleted, key, last)
        for uid, pod in batch.terminating.items():
            self.terminating.setdefault(uid, pod)
        if batch.listed is not None:
            self.listed[watched] = batch.listed
            self.rows.update(dict.fromkeys(_strays(watched, batch.listed, self._keys(watched.kind))))
            if watched.if_denied:
                self.rows[type(watched.if_denied), watched.if_denied.key] = batch.stand_in
        self.versions[watched.name] = batch.version
        if batch.caught_up:
            self.caught_up.add(watched.name)

    def _keys(self, kind: type[Record]) -> list[str]:
        return [key for of, key in self.rows if of is kind]

    def changes(self, model: Model) -> Changes:
        """Only what differs from the model, so that a relist of an unchanged cluster writes nothing."""
        rows: dict[RecordId, Record | None] = {}
        for watched, keys in self.listed.items():
            rows.update(dict.fromkeys(_strays(watched, keys, model.all(watched.kind))))
        rows.update(self.rows)
        changes = Changes()
        for (kind, key), record in rows.items():
            if kind is Pod and (news := self._late_news(model, key, record)):
                changes.puts.append(news)
            elif kind is Owner and (verdict := self._late_verdict(model, key, record)):
                changes.puts.append(verdict)
            if record != model.all(kind).get(key):
                if record is None:
                    changes.drops.append((kind, key))
                else:
                    changes.puts.append(record)
        return changes

    def _late_verdict(self, model: Model, key: str, record: Record | None) -> LateVerdict | None:
        if (unread := model.all(LateVerdict).get(key)) and unread.last.outcome != "unknown":
            return None
        last = self.deleted.get(key) or model.all(Owner).get(key)
        if not isinstance(last, Owner) or (isinstance(record, Owner) and record.uid == last.uid):
            return None
        if last.outcome:
            return LateVerdict(key, last)
        # One that a list no longer has may have made any number of pods since, and have ended in any way.
        went_unseen = key not in self.deleted and any(each.owns(key) for each in self._owners_listed())
        gives_verdict = last.kind == JOB or last.completes
        return LateVerdict(key, replace(last, outcome="unknown")) if went_unseen and gives_verdict else None

    def _owners_listed(self) -> Iterator[Watched]:
        """Not a kind that may no longer be listed: it reads as empty, though its objects are still there."""
        for each in self.listed:
            if each.kind is Owner and not (each.if_denied and self.rows.get((OwnersDenied, each.if_denied.key))):
                yield each

    def _late_news(self, model: Model, uid: str, record: Record | None) -> LateNews | None:
        """Only where the record would be wrong without it: of most pods, the row says all."""
        since = self.unwatched_since
        if isinstance(record, Pod) and since is None and not (record.ended or uid in self.terminating):
            return None
        old, last = model.all(Pod).get(uid), record or self.deleted.get(uid)
        has_task = uid in model.all(TaskRow)
        if old and old.ended:
            return None
        if not isinstance(last, Pod):
            return LateNews(uid, since) if has_task and old and since is not None else None
        if record and not last.ended:
            is_news = since is not None and has_task and old is not None and old.requests != last.requests
            return LateNews(uid, since) if is_news else None
        if not (last.member and last.node):
            return None
        if last.ended and (first := old if old and old.gone_by else self.terminating.get(uid)):
            last = replace(last, deleted_at=first.deleted_at, gone_by=first.gone_by)
        if has_task:
            is_plain_end = record is not None and uid not in self.terminating
            is_news = since is not None or (not is_plain_end and (last.ended or last.evicted or not (old and old.node)))
        elif since is None:
            is_news = self.follows_decision and old is None
        else:
            is_news = (last.started_at or 0) + 1 > since
        return LateNews(uid, since, last) if is_news else None


def _strays(watched: Watched, listed: set[str], keys: Iterable[str]) -> list[RecordId]:
    return [(watched.kind, key) for key in keys if key not in listed and watched.owns(key)]


def unwatched(model: Model, collections: Sequence[Watched]) -> Changes:
    """Drops the mirrored rows that no relist would: a leader with other options left them."""
    changes = Changes()
    for kind in dict.fromkeys(each.kind for each in collections):
        owners = [each.owns for each in collections if each.kind is kind]
        changes.drops += [(kind, key) for key in model.all(kind) if not any(owns(key) for owns in owners)]
    return changes


def node_history(model: Model, changes: Changes) -> list[Entry]:
    """For changes that the model does not have yet. Images come and go all day, and are left out."""
    nodes, extras, entries = model.all(Node), model.all(ExtraAllocatable), list[Entry]()
    for put in changes.puts:
        if isinstance(put, Node):
            old, new = nodes.get(put.key), replace(put, images={})
            if old is None or replace(old, images={}) != new:
                entries.append(NodeChange(put.key, extras[put.key].added_to(new) if put.key in extras else new))
    return entries + [NodeChange(key, None) for kind, key in changes.drops if kind is Node]


def extras_history(model: Model, changes: Changes) -> list[Entry]:
    """For a plan's changes, which the model has. History keeps a node with its `ExtraAllocatable` added."""
    names = [put.key for put in changes.puts if type(put) is ExtraAllocatable]
    names += (key for kind, key in changes.drops if kind is ExtraAllocatable)
    nodes = (model.nodes.facts[model.nodes.row_of[name]] for name in names if name in model.all(Node))
    return [NodeChange(node.key, replace(node, images={})) for node in nodes if node]


def is_urgent(batch: Batch) -> bool:
    """That a pod is bound or running seldom lets another be placed, so such news can share a later transaction."""
    changes = batch.changes
    return (
        batch.caught_up
        or batch.listed is not None
        or bool(changes.drops)
        or any(not (isinstance(put, Pod) and put.node and not put.ended) for put in changes.puts)
    )
