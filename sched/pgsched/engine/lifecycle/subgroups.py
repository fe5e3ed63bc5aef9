"""Keeps the rows that say which pod sets follow from an app's pods, and which of them each pod is in."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle.derived_sets import Conflict, DerivedSets
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.multimap import Multimap
from pgsched.model.owners import Gang, Owner
from pgsched.model.pods import Member, Pod
from pgsched.model.replacements import LostMember, Replacement
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import DISCOUNTED, FAILED, FOREIGN, Task
from pgsched.model.workload import NO_GANG, Slices


class _Roles(Index):
    kinds = (DerivedRole,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.by_app = Multimap[str, str, str]()

    def record_changed(self, old: DerivedRole | None, new: DerivedRole | None) -> None:
        if old:
            self.by_app.remove(old.app, old.key)
        if new:
            self.by_app.add(new.app, new.key, new.role)


def follow(session: Session, app: App, changed: Iterable[Task], lost: Collection[LostMember]) -> None:
    model, group = session.model, app.group
    policies = group.subgroup_policies if group else ()
    if not (app.derived or policies or _is_asked(model, app, changed)):
        return
    declared = app.owner_gang or (group.gang if group else NO_GANG)
    old_roles, kept = dict(model.index(_Roles).by_app[app.key]), model.all(Replacement).get(app.key)
    try:
        sets = DerivedSets(declared, policies, _as_declared(model, app), old_roles, bool(app.owner_gang))
    except Conflict as error:
        gang, roles = replace(app.derived or declared, invalid=str(error)), old_roles
    else:
        sets.keep(app.sets, [each.role for each in (*lost, *(kept.members if kept else ()))])
        gang, roles = sets.tree(), sets.roles
    if app.tasks and (policies or roles or gang.invalid):
        if gang != app.derived:
            session.put(DerivedGang(app.key, gang))
    elif app.derived:
        session.drop(DerivedGang, app.key)
    for uid in sorted(old_roles.keys() - roles.keys()):
        session.drop(DerivedRole, uid)
    for uid, role in roles.items():
        if role != old_roles.get(uid):
            session.put(DerivedRole(uid, app.key, role))


def _is_asked(model: Model, app: App, changed: Iterable[Task]) -> bool:
    for task in changed:
        if task.member.slices or task.member.set_group:
            return True
    return bool(app.owner_gang and (gang := _owners_gang(model, app)) and gang.whole_replicas)


def _owners_gang(model: Model, app: App) -> Gang | None:
    wanted = app.row.gang_owner if app.owner_gang else None
    owner = wanted and model.all(Owner).get(wanted.key(app.row.namespace))
    return owner.gang if owner else None


def _as_declared(model: Model, app: App) -> dict[Task, Member]:
    """The members that count or may come to, the oldest first, each without what was derived for it."""
    pods, gang, found = model.all(Pod), _owners_gang(model, app), {}
    for task in sorted(app.tasks.values(), key=lambda task: (task.pod.created_at, task.pod.name)):
        if task.status not in (FAILED, FOREIGN, DISCOUNTED) and (member := model.with_extras(pods[task.uid]).member):
            if gang and member.role in gang.whole_replicas and not member.slices:
                member = replace(member, slices=Slices(0, None))
            found[task] = _with_slice_size(model, task, member)
    return found


def _with_slice_size(model: Model, task: Task, member: Member) -> Member:
    if not (member.slices and not member.slices.size and member.owner):
        return member
    owner = model.all(Owner).get(member.owner.key(task.pod.namespace))
    size = owner.gang.replica_sizes.get(member.role, 0) if owner and owner.gang else 0
    return replace(member, slices=replace(member.slices, size=size))
