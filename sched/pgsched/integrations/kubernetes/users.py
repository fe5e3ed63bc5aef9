"""The user that the chart's admission policy records on a pod."""

from collections.abc import Collection

from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.model.pods import Member

USER, GROUPS = "pgsched.io/user", "pgsched.io/groups"


def with_recorded_user(meta: wire.ObjectMeta, member: Member, trusted_outside: Collection[str]) -> Member:
    """Without the policy, and in the namespaces that it leaves out, anyone could have written the annotations."""
    if not (trusted_outside and meta.namespace not in trusted_outside and (user := meta.annotations.get(USER))):
        return member
    return replace(member, user=user, user_groups=tuple(filter(None, meta.annotations.get(GROUPS, "").split("\n"))))
