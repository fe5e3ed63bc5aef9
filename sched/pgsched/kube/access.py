"""Asks the API server who holds a token, and what they may do. Both raise KubeError if it cannot say."""

from typing import Any

import msgspec

from pgsched.kube.client import Client
from pgsched.kube.errors import explained
from pgsched.model.api import Request


class Identity(msgspec.Struct, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = {}


class _Verdict(msgspec.Struct):
    authenticated: bool = False
    allowed: bool = False
    user: Identity | None = None


class _Review(msgspec.Struct):
    status: _Verdict


async def authenticate(client: Client, token: str) -> Identity | None:
    if not token:
        return None
    verdict = await _review(client, "authentication", "TokenReview", {"token": token})
    return verdict.user if verdict.authenticated else None


async def allowed(
    client: Client, identity: Identity, verb: str, resource: str, namespace: str = "", group: str = ""
) -> bool:
    """Without a namespace, it means in all of them."""
    spec = {
        "user": identity.username,
        "uid": identity.uid,
        "groups": identity.groups,
        "extra": identity.extra,
        "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace, "group": group},
    }
    return (await _review(client, "authorization", "SubjectAccessReview", spec)).allowed


async def _review(client: Client, group: str, kind: str, spec: dict[str, Any]) -> _Verdict:
    path = f"/apis/{group}.k8s.io/v1/{kind.lower()}s"
    response = await client.request(Request("POST", path, msgspec.json.encode({"spec": spec})), timeout_s=5)
    if not response.ok:
        raise explained(response, client.server, f"create a {kind}")
    return msgspec.json.decode(response.body, type=_Review).status
