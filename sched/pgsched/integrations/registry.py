"""What an integration can provide, and those that there are: each folder's `integration.py` defines `INTEGRATION`.

A folder's `plugins/`, `actions/`, `limits/` and `allocators/` join the engine's, and the effects that it registers
with `kubernetes.answers.call` are sent like any others.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import ClassVar

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.model.api import Request, Watched
from pgsched.model.catalog import Catalog
from pgsched.model.cluster import Model
from pgsched.model.config import Config, Rules
from pgsched.model.decisions import AppRow
from pgsched.model.effects import Bind
from pgsched.model.kinds import KINDS
from pgsched.model.nodes import Node
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.pods import Member, Pod
from pgsched.model.queue_specs import Assignment
from pgsched.model.records import Record


class Integration:
    """Override what your API needs."""

    precedence: ClassVar[int] = 100
    """The lowest is asked first."""
    marks: ClassVar[tuple[str, ...]] = ()
    """The labels and annotations that name an app, a queue or a user. No tenant sets them on a pod that we make."""
    api_versions: ClassVar[Mapping[str, str]] = {}
    """Of the kinds that get events."""
    records: ClassVar[tuple[type[Record], ...]] = ()
    """The kinds of row that it defines."""

    def watched(self, installation: Installation) -> list[Watched]:
        return []

    def gang_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        """For a pod of ours that is in no gang so far: the id of its app, and its part in it."""

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        """The same, with `Member.owner`, for a pod that bears no mark of a gang. `kubernetes/owners.py` says more."""

    def narrowed(self, pod: wire.Pod) -> wire.Pod:
        """For a pod of ours with gates or a node selector: without the requests that this API meets by those."""
        return pod

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        """With what a pod of ours says in this API's words, whatever its dialect."""
        return member

    def group_of(self, meta: wire.ObjectMeta) -> str:
        """The group that any scheduler's pod names, if that decides who writes the group's status."""
        return ""

    def is_rival(self, pod: wire.Pod, own_namespace: str) -> bool:
        """Whether it runs another scheduler that writes the status of this API's objects."""
        return False

    def lift_gate(self, pod: wire.Pod) -> Request | None:
        """For a gated pod that is to count as ungated: the request that lifts its gate once its limits allow it."""

    def extended(self, pod: wire.Pod, record: Pod) -> Pod:
        """For any scheduler's pod that asks for more than CPU and memory."""
        return record

    def bind_annotations(self, effect: Bind) -> dict[str, str]:
        """Those that must reach the pod together with its node, for a binding that has a handover."""
        return {}

    def node(self, meta: wire.ObjectMeta, record: Node) -> Node:
        return record

    def namespace(self, meta: wire.ObjectMeta, record: Namespace) -> Namespace:
        return record

    def priority_class(self, meta: wire.ObjectMeta, record: PriorityClass) -> PriorityClass:
        return record


class Dialect(Integration):
    """Another scheduler, whose name, pods and configuration pgsched can take over."""

    name: ClassVar[str]
    usual_namespace: ClassVar[str]
    config_maps: ClassVar[tuple[str, ...]]
    """Their keys are merged, and the later one wins."""
    rules: ClassVar[Rules] = Rules()
    """For its apps, before any configuration."""
    configures_all: ClassVar[bool] = False
    """Its policy also holds for the dialects that have none of their own."""
    queue_rules: ClassVar[Mapping[str, Callable[[Model, AppRow], Assignment]]] = {}
    fallback_queue: ClassVar[str] = ""

    def recognises(self, meta: wire.ObjectMeta) -> bool:
        """Whether a pod that names no dialect's scheduler is written in this one."""
        raise NotImplementedError

    def member(self, pod: wire.Pod, base: Member) -> tuple[str, Member]:
        """The id of the pod's app, if it has one in this dialect, and its part in it."""
        raise NotImplementedError

    def is_generated(self, group: str, meta: wire.ObjectMeta) -> bool:
        """Whether a controller made this group for a pod that named none. An owner's gang then goes first."""
        return False

    def configure(
        self, base: Config, data: Mapping[str, str] | None, is_named: bool, catalog: Catalog
    ) -> tuple[Config, tuple[str, ...]]:
        """With the keys of its ConfigMaps, or None without any. `is_named` if pgsched has its name. Adds warnings."""
        raise NotImplementedError

    def reloads(self, data: Mapping[str, str]) -> bool:
        """Whether a change applies before the next leader starts."""
        return True

    def config_namespaces(self, installation: Installation) -> tuple[str, ...]:
        """Where its ConfigMaps are looked for, best first."""
        usual = (self.usual_namespace,) if self.name in installation.scheduler_names else ()
        return tuple(dict.fromkeys((installation.namespace, *usual)))


def packages() -> list[str]:
    return [f"{__package__}.{each.name}" for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg]


@cache
def installed() -> tuple[Integration, ...]:
    found = [importlib.import_module(f"{package}.integration").INTEGRATION() for package in packages()]
    KINDS.update({kind.__name__: kind for each in found for kind in each.records})
    return tuple(sorted(found, key=lambda each: each.precedence))


@cache
def overriding(method: Callable[..., object]) -> tuple[Integration, ...]:
    """Those that override this method of `Integration`. Asking all of them would slow the decoding of every pod."""
    return tuple(each for each in installed() if getattr(type(each), method.__name__) is not method)


@cache
def dialects() -> dict[str, Dialect]:
    return {each.name: each for each in installed() if isinstance(each, Dialect)}


def watched(installation: Installation) -> list[Watched]:
    """Every collection that pgsched mirrors."""
    return [collection for each in installed() for collection in each.watched(installation)]


def gate_lifter(pod: wire.Pod) -> Request | None:
    return next(filter(None, (each.lift_gate(pod) for each in installed())), None)
