"""Asks the leader to hold, release, put first, move or kill an app, and finds out what came of it."""

from typing import Annotated, Any

import msgspec

from pgsched.api import arguments, targets
from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.explain.explanation import Kind
from pgsched.model.decisions import AppRow
from pgsched.model.owners import CRON_JOB
from pgsched.model.requests import Request
from pgsched.store import commands, leadership
from pgsched.store.reads import controls, leaders

_LONGEST_REASON = 500


class Submitted(msgspec.Struct):
    requests: dict[str, int]
    """The id of each, by its target's namespace and id."""
    note: str
    """What the name was taken to mean."""
    has_leader: bool


class _Control(Call[Submitted], frozen=True):
    namespace: str
    name: str
    kind: Kind | None = None
    reason: str = ""


class Hold(_Control, frozen=True):
    needs = Permission.CONTROL

    def answer(self, context: Context) -> Submitted:
        return _for_one_app(context, "hold", self)


class Release(_Control, frozen=True):
    needs = Permission.CONTROL

    def answer(self, context: Context) -> Submitted:
        return _for_one_app(context, "release", self)


class Top(_Control, frozen=True):
    needs = Permission.ADMINISTER

    def answer(self, context: Context) -> Submitted:
        return _for_one_app(context, "top", self)


class Move(_Control, frozen=True, kw_only=True):
    needs = Permission.ADMINISTER

    queue: str

    def answer(self, context: Context) -> Submitted:
        return _for_one_app(context, "move", self, queue=arguments.queue_path(context.connection, self.queue))


class Kill(_Control, frozen=True):
    needs = Permission.CONTROL

    def answer(self, context: Context) -> Submitted:
        namespace, request = self.namespace, new_request(context, "kill", self.reason, self.namespace)
        named = targets.find(context, namespace, self.name, self.kind)
        if named.is_pod and sum(controls.members(context.connection, namespace, named.id).values()) > 1:
            raise Refused(
                f"{self.name} is one of several pods of app {named.id}. "
                f"To end them all, use `pgsched kill {namespace}/{named.id} --app`. "
                f"For this pod alone, use `kubectl delete pod -n {namespace} {self.name}`"
            )
        request = msgspec.structs.replace(request, named=named.id, may_stop=context.may_stop)
        requests = [_about(context, request, row) for row in named.apps]
        if owner := named.owner:
            if owner.kind == CRON_JOB:
                raise Refused(targets.without_pods(named, namespace))
            requests.append(msgspec.structs.replace(request, target=named.id, uid=owner.uid, members=(owner.uid,)))
        return submit(context, requests, _note(named, named.apps, namespace))


class Outcome(Call[controls.Outcome], frozen=True):
    needs = Permission.READ

    id: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

    def answer(self, context: Context) -> controls.Outcome:
        found = controls.outcome(context.connection, self.id)
        if found is None or not context.viewer.sees(found.namespace):
            raise Refused(f"there is no record of request {self.id}")
        return found


def new_request(context: Context, command: str, reason: str, namespace: str = "", **arguments: Any) -> Request:
    """It has no target yet. Raises Refused."""
    if leadership.led_by_shadow(context.connection):
        raise Refused(f"pgsched only watches this cluster (--shadow), so it {command.removeprefix('cancel-')}s nothing")
    if len(reason) > _LONGEST_REASON:
        raise Refused(f"--reason may have at most {_LONGEST_REASON} characters")
    who, reason = context.viewer.name, " ".join(reason.split())
    return Request("", command, "", namespace, "", arguments, who, context.is_administrator, reason)


def _for_one_app(context: Context, command: str, call: _Control, **more: str) -> Submitted:
    request = new_request(context, command, call.reason, call.namespace, **more)
    named = targets.find(context, call.namespace, call.name, call.kind)
    if command == "release" and (held := [row for row in named.apps if row.controls and row.controls.wait]):
        rows = held
    else:
        rows = [targets.one_app(named, call.namespace)]
    return submit(context, [_about(context, request, row) for row in rows], _note(named, rows, call.namespace))


def _about(context: Context, request: Request, app: AppRow) -> Request:
    members = *controls.members(context.connection, app.namespace, app.id), *app.jobs.values()
    # The app of a group has the group's UID.
    uids = tuple(dict.fromkeys((*members, app.uid)))
    return msgspec.structs.replace(request, target=app.id, uid=app.uid, members=uids)


def _note(named: targets.Named, rows: list[AppRow], namespace: str) -> str:
    """Nothing for a pod or an owner that is an app by itself."""
    ids = [row.id for row in rows]
    if not (named.what and ids) or ids == [named.what.replace(" ", ":").lower()]:
        return ""
    meant = f"{named.what} stands for {'the app' if len(ids) == 1 else 'the apps'} {', '.join(ids)}."
    return f"{meant} {targets.schedule_note(named, namespace)}".strip()


def submit(context: Context, requests: list[Request], note: str) -> Submitted:
    ids = {
        f"{each.namespace}/{each.target}".lstrip("/"): commands.submit(context.connection, each) for each in requests
    }
    leader = leaders.last(context.connection)
    return Submitted(ids, note, bool(leader and leader.active))
