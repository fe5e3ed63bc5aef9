"""Finds an app's queue by the placement rules."""

from pgsched.integrations.yunikorn.name_filters import selects
from pgsched.integrations.yunikorn.records import RECOVERY
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.groups import DEFAULT_QUEUE
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import (
    ANONYMOUS,
    MAX_DEPTH,
    QUEUE_NAME,
    ROOT,
    Assignment,
    PlacementRule,
    QueueSpec,
    below,
    lineage,
)
from pgsched.model.waits import Code, Wait

_WITHOUT_RULES = (PlacementRule("provided"),)
_LAST_RESORT = below(ROOT, DEFAULT_QUEUE)


def by_rules(model: Model, row: AppRow) -> Assignment:
    return _Rules(model, row).decide()


class _PassedOver(Exception):
    """A rule does not place the app. Its text says why, where that is worth telling."""


class _Broken(Exception):
    """A rule's result is unusable, which ends the search, as it does in YuniKorn."""


class _Rules:
    """One app's way through the placement rules."""

    def __init__(self, model: Model, row: AppRow) -> None:
        self.model, self.row = model, row
        self.user = row.user or ANONYMOUS

    def decide(self) -> Assignment:
        rules = self.model.config.placement_rules or _WITHOUT_RULES
        if self._spec(_LAST_RESORT):
            rules = (*rules, PlacementRule("fixed", _LAST_RESORT))
        reasons: list[str] = []
        passed_over = "no earlier placement rule lets the app choose its queue"
        for rule in rules:
            try:
                return Assignment(self._usable(self._path(rule)), "" if rule.kind == "provided" else passed_over)
            except _PassedOver as passed:
                reasons += passed.args
                if rule.kind == "provided" and passed.args:
                    [passed_over] = passed.args
            except _Broken as broken:
                reasons += broken.args
                break
        detail = "; ".join(dict.fromkeys(reasons)) or "no placement rule applies, and there is no queue root.default"
        return Assignment(Wait(Code.QUEUE_REFUSED, self.row.asked_queue[:200], detail), detail)

    def _spec(self, path: str) -> QueueSpec | None:
        row = self.model.all(QueueRow).get(path)
        return row.spec if row and row.spec.is_ruled else None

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
            or (rule.users and selects(rule.users, self.user))
            or (rule.groups and any(selects(rule.groups, group) for group in self.row.user_groups))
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
