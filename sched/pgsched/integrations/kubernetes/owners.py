"""What the integrations of Jobs, JobSets and other owners of pods share.

To make a kind of owner a gang:

1. Return `collection("JobSet", api, decode)` from `Integration.watched`. `decode` builds its row with
   `owner("JobSet", meta, gang=sized(Gang(tree), meta.annotations))`, whichever scheduler its templates name, since a
   webhook may redirect the pods. `model.owners.Gang` has the rules for the tree and its stages. Set `completes`,
   `outcome` and `suspended` if the kind has them. It returns `row.key, None if is_leaving(meta, row) else row`.
2. In `Integration.owner_of`, return the id of the pod's app, and its `Member` with `owner`, `role` and `rank`, all from
   the pod's labels. The id is the owner's, `member.owner.ref.id`, unless one owner has many gangs of the same tree.
3. Give pgsched the rights to list and watch the kind.

The rest follows: pods wait until their owner is known, a PodGroup or a task group wins, a pod can opt out, the owner's
queue label counts, and the gang follows the owner's changes. Jobs, Deployments and StatefulSets are asked last, so a
JobSet claims the pods of its Jobs.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from pgsched.integrations.kubernetes import hints, wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.members import owner_ref
from pgsched.model.api import Decoded, Watched
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow
from pgsched.model.owners import Gang, Owner, OwnerRef, OwnersDenied
from pgsched.model.pods import Pod
from pgsched.model.workload import PodSet


def collection(kind: str, api: str, decode: Callable[[bytes], Decoded]) -> Watched:
    """`api` is a path, such as `/apis/batch/v1`."""
    plural, mark = f"{kind.lower()}s", f"/{kind.lower()}:"
    return Watched(
        plural, path(plural, api=api), Owner, decode, lambda key: mark in key,
        optional=True, may_deny=True, if_denied=OwnersDenied(kind, plural), is_needed=partial(_is_named, kind),
    )  # fmt: skip


def _is_named(kind: str, model: Model) -> bool:
    """If it is not, no owner of this kind can change which pod goes first. A later pod waits for its own."""
    return any(ref.kind == kind for ref in _named(model))


def _named(model: Model) -> Iterator[OwnerRef]:
    for pod in model.all(Pod).values():
        yield from pod.owners
        if pod.member and pod.member.owner:
            yield pod.member.owner.ref
    for app in model.all(AppRow).values():
        yield from app.owners
        if app.gang_owner:
            yield app.gang_owner.ref
    yield from (each.controller for each in model.all(Owner).values() if each.controller)


def owner(kind: str, meta: wire.ObjectMeta, **fields: Any) -> Owner:
    return Owner(
        f"{meta.namespace}/{OwnerRef(kind, meta.name).id}",
        meta.uid,
        meta.namespace,
        kind,
        meta.name,
        meta.created_at,
        controller=owner_ref(meta.controller.kind, meta.controller.name) if meta.controller else None,
        queue=meta.labels.get(hints.QUEUE, ""),
        **fields,
    )


def is_leaving(meta: wire.ObjectMeta, record: Owner) -> bool:
    """One that is being deleted counts as gone, unless its verdict is still to be taken."""
    return meta.deletion_timestamp is not None and not record.outcome


def sized(gang: Gang, *annotations: Mapping[str, str], key: str = hints.GANG) -> Gang | None:
    """As the first of these that has the annotation asks: None if it opts out. Without any, the gang is as given."""
    text = next((each[key] for each in annotations if key in each), None)
    if text is None:
        return gang
    try:
        size = hints.gang_size(key, text)
    except ValueError as error:
        return Gang(PodSet(invalid=str(error)))
    if isinstance(size, bool):
        return gang if size else None
    return replace(gang, minimum=size)
