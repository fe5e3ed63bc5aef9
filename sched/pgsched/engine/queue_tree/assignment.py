"""Decides which queue takes an app."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pgsched.engine.queue_tree.origins import declared, ensure, is_ruled
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.groups import DEFAULT_QUEUE, Group
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import (
    ANONYMOUS,
    MAX_DEPTH,
    QUEUE_NAME,
    RECOVERY,
    ROOT,
    PlacementRule,
    QueueSpec,
    below,
    lineage,
)
from pgsched.model.waits import Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_WITHOUT_RULES = (PlacementRule("provided"),)
_LAST_RESORT = below(ROOT, DEFAULT_QUEUE)


def place(session: Session, row: AppRow, recovering: bool) -> str | Wait:
    """The path of the app's queue, which exists once this returns, or why there is none.

    An app that is `recovering` already has pods on nodes, so it always gets a queue.
    """
    model = session.model
    rules = model.rules(row.dialect)
    found: str | Wait
    if rules.on_hold:
        found = Wait(Code.CONFIG_MISSING, detail=rules.on_hold)
    elif rules.placement == "object":
        found = _by_object(model, row, begun=recovering)
    elif rules.placement == "rules":
        found = _Rules(model, row).decide()
    else:
        found = below(ROOT, row.namespace)
        if (namesake := declared(model).specs.get(found)) and namesake.is_parent:
            found = below(found, row.namespace)  # Apps in the parent itself would always go before its children's.
    if isinstance(found, str):
        namespace = "" if rules.placement == "object" else row.namespace
        ensure(session, found, dynamic=rules.placement == "rules", namespace=namespace)
    elif recovering:
        ensure(session, found := RECOVERY)
    return found


def barred(model: Model, app: App) -> Wait | None:
    """Why an app may not start after all: its id is ambiguous, or its Queue object is now closed, gone or broken."""
    row = app.row
    if app.group and not row.needs_group:
        return namesake_wait(app)
    if model.rules(row.dialect).placement != "object" or (row.started_at is not None and row.queue != RECOVERY):
        return None
    found = _by_object(model, row, begun=row.admitted_at is not None)
    return found if isinstance(found, Wait) else None


def namesake_wait(app: App) -> Wait:
    return Wait(Code.INVALID, detail=f"{app.row.id} names both a PodGroup and a YuniKorn app here: rename one of them")


def _by_object(model: Model, row: AppRow, begun: bool) -> str | Wait:
    group, namespace = model.all(Group).get(row.key), model.all(Namespace).get(row.namespace)
    if row.needs_group and not group:
        return Wait(Code.GROUP_MISSING, row.id)
    name = (group.queue if group else row.asked_queue) or (namespace and namespace.default_queue) or DEFAULT_QUEUE
    found = declared(model).objects.get(name) or Wait(Code.QUEUE_MISSING, name)
    if isinstance(found, str) and not begun and found in model.queues:
        for queue in model.queues[found].lineage:
            if queue.spec.closed:
                return Wait(Code.QUEUE_CLOSED, queue.spec.object_name)
    return found


class _PassedOver(Exception):
    """A rule does not place the app. Its text says why, where that is worth telling."""


class _Broken(Exception):
    """A rule's result is unusable, which ends the search, as it does in YuniKorn."""


class _Rules:
    """One app's way through the placement rules."""

    def __init__(self, model: Model, row: AppRow) -> None:
        self.model, self.row = model, row
        self.user = row.user or ANONYMOUS

    def decide(self) -> str | Wait:
        rules = self.model.config.placement_rules or _WITHOUT_RULES
        if self._spec(_LAST_RESORT):
            rules = (*rules, PlacementRule("fixed", _LAST_RESORT))
        reasons: list[str] = []
        for rule in rules:
            try:
                return self._usable(self._path(rule))
            except _PassedOver as passed:
                reasons += passed.args
            except _Broken as broken:
                reasons += broken.args
                break
        detail = "; ".join(dict.fromkeys(reasons)) or "no placement rule applies, and there is no queue root.default"
        return Wait(Code.QUEUE_REFUSED, self.row.asked_queue[:200], detail)

    def _spec(self, path: str) -> QueueSpec | None:
        row = self.model.all(QueueRow).get(path)
        return row.spec if row and is_ruled(row.spec) else None

    def _path(self, rule: PlacementRule) -> str:
        name = self._name(rule).lower()
        if not name or not self._passes_filter(rule):
            raise _PassedOver
        if rule.kind == "fixed" and name == ROOT:
            return ROOT
        if rule.kind != "user" and name.startswith(f"{ROOT}."):
            path = name
        else:
            parent = self._path(rule.parent) if rule.parent else ROOT
            if (spec := self._spec(parent)) and not spec.is_parent:
                raise _Broken(f"a parent rule gives {parent}, which is a leaf")
            path = f"{parent}.{name}" if rule.kind == "fixed" else below(parent, name)
        if path.count(".") > MAX_DEPTH or not all(map(QUEUE_NAME.fullmatch, path.split("."))):
            raise _Broken(f"{path[:200]!r} is not a valid queue name")
        if not (rule.create or self._spec(path)):
            raise _PassedOver(f"queue {path} does not exist")
        return path

    def _name(self, rule: PlacementRule) -> str:
        if rule.kind != "tag":
            return {"provided": self.row.asked_queue, "user": self.user, "fixed": rule.value}[rule.kind]
        if rule.value == "namespace":
            return self.row.namespace
        namespace = self.model.all(Namespace).get(self.row.namespace)
        return namespace.tags.get(rule.value, "") if namespace else ""

    def _passes_filter(self, rule: PlacementRule) -> bool:
        matches = (
            not (rule.users or rule.groups)
            or (rule.users and re.search(rule.users, self.user))
            or (rule.groups and any(re.search(rule.groups, group) for group in self.row.user_groups))
        )
        return bool(matches) != rule.deny

    def _usable(self, path: str) -> str:
        if RECOVERY in lineage(path):
            raise _PassedOver(f"queue {RECOVERY} takes no new apps")
        specs = [spec for step in lineage(path) if (spec := self._spec(step))]
        for spec in specs:
            if spec.draining:
                raise _PassedOver(f"queue {spec.path} is no longer configured, and takes no new apps")
            if spec.path == path and spec.is_parent:
                raise _PassedOver(f"queue {path} is a parent, and apps run only in leaves")
            if spec.path != path and not spec.is_parent:
                raise _PassedOver(f"queue {path} would be below a leaf, {spec.path}")
        if not any(spec.acl.admits(self.user, self.row.user_groups) for spec in specs):
            raise _PassedOver(f"user {self.user[:200]} may not submit to queue {path}")
        return path
