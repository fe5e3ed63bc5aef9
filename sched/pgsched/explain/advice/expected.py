"""The pods that a group is likely to get once it is admitted."""

from collections.abc import Iterable, Iterator

from pgsched.engine.framework.session import Session
from pgsched.engine.reservation.needs import even_part, need_of
from pgsched.model.apps import App
from pgsched.model.constraints import Labels
from pgsched.model.pods import Member, Pod
from pgsched.model.resources import PODS
from pgsched.model.workload import SubgroupPolicy

_MOST_PODS = 5000
_PRESENT = "In", "Exists"


def expected_pods(session: Session, app: App) -> list[Pod]:
    """Its minimum resources, split as a reservation would split them, or else evenly among its minimum."""
    group = app.group
    if not (group and group.min_resources and app.row.admitted_at is None):
        return []
    if need := need_of(session, app):
        size, each = need.parts[0].size, need.parts[0].shape.requests
    else:
        size = max(app.minimum, 1)
        each = even_part(group.min_resources, size)
    roles = [role for role, least in app.minimums.items() for _ in range(min(least, _MOST_PODS))]
    names = [f"{group.name}+{i}" for i in range(max(size, app.minimum))] if max(size, app.minimum) <= _MOST_PODS else []
    labels = _in_subgroups(group.subgroup_policies, len(names))
    return [
        Pod(
            name, group.namespace, name, session.now, each if i < size else {PODS: 1}, app=app.key,
            labels=next(labels, {}),
            member=Member(group.dialect, needs_group=True, role=roles[i] if i < len(roles) else ""),
        )
        for i, name in enumerate(names)
    ]  # fmt: skip


def _in_subgroups(policies: Iterable[SubgroupPolicy], most: int) -> Iterator[Labels]:
    """The labels of as many pods as make the subgroups that the gang needs."""
    for policy in policies:
        selected = {each.key: min(each.values, default="") for each in policy.selector if each.operator in _PRESENT}
        for index in range(min(policy.min_subgroups * policy.size, most)):
            yield dict.fromkeys(policy.keys, str(index // policy.size)) | selected
