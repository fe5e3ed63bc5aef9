"""What a pod says in YuniKorn's labels and annotations."""

from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.installation import YUNIKORN
from pgsched.integrations.kubernetes import hints, wire
from pgsched.integrations.kubernetes.quantity import truth
from pgsched.integrations.kubernetes.users import GROUPS, USER
from pgsched.integrations.yaml_text import quote
from pgsched.integrations.yunikorn import names
from pgsched.integrations.yunikorn.task_groups import MOST_PLACEHOLDERS, read_groups, read_options
from pgsched.model.caching import bounded_cache
from pgsched.model.pods import Member
from pgsched.model.queue_specs import ANONYMOUS
from pgsched.model.workload import PodSet

_UNIQUE = "-uniqueautogen"
_COPIED = (USER, GROUPS, names.TASK_GROUPS, names.GANG_OPTIONS, hints.REQUIRED_TOPOLOGY, hints.PREFERRED_TOPOLOGY)


class _UserInfo(wire.Wire):
    user: str | None = None
    groups: tuple[str, ...] | None = None


def recognises(meta: wire.ObjectMeta) -> bool:
    return bool(_app_ids(meta) or _queues(meta) or _in_gang(meta))


def member(pod: wire.Pod, base: Member) -> tuple[str, Member]:
    """The id of the pod's app, if YuniKorn's rules give it one, and its part in it."""
    meta = pod.metadata
    ids, queues = _app_ids(meta), _queues(meta)
    warnings = [
        f"the pod names more than one {what}: {quote(found[0])} is used, and {quote(found[1])} is not"
        for what, found in (("app id", ids), ("queue", queues))
        if len(found) > 1
    ]
    found = replace(
        base,
        queue=queues[0] if queues else "",
        role=meta.annotations.get(names.TASK_GROUP_NAME, ""),
        synthetic=_is_placeholder(meta),
        warnings=(*base.warnings, *warnings),
    )
    app_id = ids[0] if ids else ""
    if app_id.endswith(_UNIQUE):
        app_id = f"{app_id.removesuffix(_UNIQUE)}-{meta.uid}"
    elif not app_id and (pod.spec.scheduler_name == YUNIKORN or _in_gang(meta)):
        app_id = f"yunikorn-{meta.namespace}-autogen"[:63]
    found = _with_gang(pod, found)
    if len(app_id) > limits.NAME_LENGTH:
        return "", replace(found, gang=None, invalid=f"{names.APP_ID} is longer than {limits.NAME_LENGTH} characters")
    return app_id, found


def identified(meta: wire.ObjectMeta, member: Member) -> Member:
    """With the user and groups that ACLs and limits go by."""
    if text := meta.annotations.get(names.USER_INFO):
        try:
            user, groups = _user_info(text)
        except ValueError as error:
            warning = f"{names.USER_INFO} is malformed, so the user is {ANONYMOUS}: {error}"
            return replace(member, user=ANONYMOUS, warnings=(*member.warnings, warning))
        return replace(member, user=user, user_groups=groups)
    return replace(member, user=meta.labels.get(names.USERNAME) or ANONYMOUS)


def protected(meta: wire.ObjectMeta, member: Member) -> Member:
    """With the pod's wish to be evicted last, if it states one."""
    text = meta.annotations.get(names.ALLOW_PREEMPTION)
    if not text:
        return member
    if (allowed := truth(text)) is None:
        warning = f"{names.ALLOW_PREEMPTION}: {quote(text)} is neither true nor false, and is ignored"
        return replace(member, warnings=(*member.warnings, warning))
    return replace(member, last_choice=not allowed)


@bounded_cache
def _user_info(text: str) -> tuple[str, tuple[str, ...]]:
    info = wire.decode(text, _UserInfo)
    return info.user or ANONYMOUS, info.groups or ()


def _app_ids(meta: wire.ObjectMeta) -> list[str]:
    labels = meta.labels
    return _distinct(
        labels.get(names.APP_ID),
        meta.annotations.get(names.APP_ID),
        labels.get("applicationId") or labels.get("spark-app-selector"),
    )


def _queues(meta: wire.ObjectMeta) -> list[str]:
    return _distinct(meta.labels.get(names.QUEUE), meta.annotations.get(names.QUEUE), meta.labels.get("queue"))


def _distinct(*texts: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, filter(None, texts))))) if any(texts) else []


def _in_gang(meta: wire.ObjectMeta) -> bool:
    return bool(meta.annotations.get(names.TASK_GROUP_NAME) or meta.annotations.get(names.TASK_GROUPS))


def _is_placeholder(meta: wire.ObjectMeta) -> bool:
    annotations = meta.annotations
    if not annotations.get(names.TASK_GROUP_NAME):
        return False
    text = annotations.get(names.PLACEHOLDER) or annotations.get(names.OLD_PLACEHOLDER)
    return bool(truth(text or meta.labels.get("placeholder", "")))


def _with_gang(pod: wire.Pod, member: Member) -> Member:
    annotations, spec = pod.metadata.annotations, pod.spec
    text = annotations.get(names.TASK_GROUPS, "")
    if not text.strip():
        return member
    try:
        groups, warnings = read_groups(text)
    except ValueError as error:
        return replace(member, gang=PodSet(invalid=str(error)))
    if not groups:
        return member
    timeout_s, hard, ignored = read_options(annotations.get(names.GANG_OPTIONS, ""))
    if member.role and all(group.name != member.role for group in groups):
        warnings += (
            f"{names.TASK_GROUP_NAME}: no group is named {quote(member.role)}, so no placeholder is for this pod",
        )
    template = {
        "annotations": {key: annotations[key] for key in _COPIED if key in annotations},
        "spec": {
            "schedulerName": spec.scheduler_name,
            "priorityClassName": spec.priority_class_name,
            "imagePullSecrets": [{"name": secret.name} for secret in spec.image_pull_secrets],
        },
    }
    gang = PodSet(children=groups, template=template, timeout_s=timeout_s, hard=hard)
    # Each placeholder carries the whole declaration. The engine refuses a gang that has too many.
    copies = min(sum(group.size for group in groups), MOST_PLACEHOLDERS)
    what = f"the size in bytes of {names.TASK_GROUPS} times the number of placeholders"
    if reason := limits.excess((what, copies * len(wire.encode(template)), limits.PLACEHOLDER_BYTES)):
        return replace(member, gang=gang, set_aside=reason)
    return replace(member, gang=gang, warnings=() if member.synthetic else (*member.warnings, *warnings, *ignored))
