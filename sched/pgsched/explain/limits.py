"""Where a limit comes from. A queue's may have several origins, and it is the tightest of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from pgsched.integrations.yunikorn import names
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import QueueRow
from pgsched.model.groups import QueueObject
from pgsched.model.objects import Namespace, Quota
from pgsched.model.queue_specs import EVERYONE, Limit, QueueSettings, QueueSpec, lineage, parent_of
from pgsched.model.records import Record
from pgsched.model.viewers import Viewer
from pgsched.model.waits import Code, Wait

APPS = ""
"""In place of a resource's name: the limit on running apps."""

Getter = Callable[[type[Any], str], Any]
"""A record by its kind and key, or None."""


class Origin(NamedTuple):
    words: str
    amount: int
    raised: Callable[[int], Record]
    """The record that sets it, with another amount."""


def origins(get: Getter, viewer: Viewer, namespace: str, wait: Wait, resource: str) -> list[Origin]:
    """All that set the limit which a wait of an app in this namespace names."""
    if wait.code is Code.NAMESPACE_QUOTA:
        quota: Quota | None = get(Quota, f"{namespace}/{wait.subject}")
        return list(_of_quota(quota, wait.subject, resource)) if quota else []
    row: QueueRow | None = get(QueueRow, wait.subject)
    config: Config = get(Config, ACTIVE) or Config(ACTIVE)
    if row is None:
        return []
    if wait.code is Code.USER_LIMIT and not wait.holder.startswith("namespace "):
        return list(_of_holder(config, wait.subject, wait.holder, resource))
    own = list(_in_settings(config, wait.subject, resource))
    found = own + list(_of_queue_object(get(QueueObject, row.spec.object_name), resource))
    if row.spec.listed:
        return found + list(_in_config(config, wait.subject, resource, template=False))
    inherited = list(_of_namespace(viewer, get(Namespace, row.spec.namespace), resource))
    if row.spec.dynamic and not inherited:
        templated = {spec.path for spec in config.queues if spec.template}
        above = next((path for path in lineage(parent_of(wait.subject)) if path in templated), "")
        inherited = list(_in_config(config, above, resource, template=True))
    # What a namespace sets does not limit a Queue's own groups, so beside a Queue it is a limit of its own.
    if wait.code is Code.USER_LIMIT:
        return inherited
    return found if row.spec.object_name else own + inherited


def _amount(limits: QueueSpec | QueueSettings | Limit | Namespace, resource: str) -> int | None:
    return limits.max_apps or None if resource == APPS else limits.maximum.get(resource)


def _with(limits: Any, resource: str, amount: int) -> Any:
    if resource == APPS:
        return replace(limits, max_apps=amount)
    return replace(limits, maximum=limits.maximum | {resource: amount})


def _of_quota(quota: Quota, name: str, resource: str) -> Iterator[Origin]:
    if (amount := quota.hard.get(resource)) is not None:
        yield Origin(f"the ResourceQuota {name}", amount, lambda to: replace(quota, hard=quota.hard | {resource: to}))


def _of_queue_object(queue: QueueObject | None, resource: str) -> Iterator[Origin]:
    if queue and (amount := _amount(queue.spec, resource)) is not None:
        words = f"the capability of the Queue {queue.key}"
        yield Origin(words, amount, lambda to: replace(queue, spec=_with(queue.spec, resource, to)))


def _of_namespace(viewer: Viewer, namespace: Namespace | None, resource: str) -> Iterator[Origin]:
    if namespace and (amount := _amount(namespace, resource)) is not None:
        whose = f"the namespace {namespace.key}" if viewer.sees(namespace.key) else "another tenant's namespace"
        words = f"the annotation {names.MAX_APPS if resource == APPS else names.QUOTA} of {whose}"
        yield Origin(words, amount, lambda to: _with(namespace, resource, to))


def _in_settings(config: Config, path: str, resource: str) -> Iterator[Origin]:
    queue = next((each for each in config.queue_settings if each.path == path), None)
    if queue and (amount := _amount(queue, resource)) is not None:

        def raised(to: int) -> Config:
            queues = (_with(each, resource, to) if each is queue else each for each in config.queue_settings)
            return replace(config, queue_settings=tuple(queues))

        yield Origin(f"the {'maxApps' if resource == APPS else 'max'} of {path} in pgsched.yaml", amount, raised)


def _in_config(config: Config, path: str, resource: str, template: bool) -> Iterator[Origin]:
    spec = next((each for each in config.queues if each.path == path), None)
    limits = spec.template if spec and template else spec
    if spec and limits and (amount := _amount(limits, resource)) is not None:

        def raised(to: int) -> Config:
            changed = _with(limits, resource, to)
            return _with_queue(config, replace(spec, template=changed) if template else changed)

        setting = "childtemplate" if template else "maxapplications" if resource == APPS else "maximum"
        yield Origin(f"the {setting} of {path} in queues.yaml", amount, raised)


def _of_holder(config: Config, path: str, holder: str, resource: str) -> Iterator[Origin]:
    kind, _, name = holder.partition(" ")
    spec = next((each for each in config.queues if each.path == path), QueueSpec(path))
    naming = (each for each in spec.limits if {name, EVERYONE} & {*(each.users if kind == "user" else each.groups)})
    if (limit := next(naming, None)) and (amount := _amount(limit, resource)) is not None:

        def raised(to: int) -> Config:
            limits = tuple(_with(each, resource, to) if each is limit else each for each in spec.limits)
            return _with_queue(config, replace(spec, limits=limits))

        whose = holder if name in (*limit.users, *limit.groups) else f"every {kind}"
        yield Origin(f"the limit for {whose} under {path} in queues.yaml", amount, raised)


def _with_queue(config: Config, spec: QueueSpec) -> Config:
    return replace(config, queues=tuple(spec if each.path == spec.path else each for each in config.queues))
