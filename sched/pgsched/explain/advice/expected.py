"""The pods that a group is likely to get once it is admitted."""

from pgsched.engine.framework.session import Session
from pgsched.engine.reservation.needs import even_part, need_of
from pgsched.model.apps import App
from pgsched.model.pods import Member, Pod
from pgsched.model.resources import PODS

_MOST_PODS = 5000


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
    return [
        Pod(
            name, group.namespace, name, session.now, each if i < size else {PODS: 1}, app=app.key,
            member=Member(group.dialect, needs_group=True, role=roles[i] if i < len(roles) else ""),
        )
        for i, name in enumerate(names)
    ]  # fmt: skip
