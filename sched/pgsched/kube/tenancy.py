"""Which namespaces exist, and whom their RoleBindings name. Both raise KubeError if the API server cannot say."""

from collections import defaultdict
from datetime import datetime

import msgspec

from pgsched.kube.client import Client
from pgsched.kube.errors import explained
from pgsched.kube.library import GARBLED
from pgsched.model.api import Request, Response
from pgsched.model.lenient_json import decode_leniently

Bindings = dict[tuple[str, str], list[tuple[str, str]]]
"""For a ("User" or "Group", name): the namespace and the resourceVersion of each binding that names it."""

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_TIMEOUT_S = 5


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str
    creation_timestamp: datetime
    resource_version: str = ""
    namespace: str = ""


class _Subject(msgspec.Struct, gc=False):
    kind: str
    name: str
    namespace: str = ""


class _Item(msgspec.Struct, gc=False):
    metadata: _Metadata
    subjects: list[_Subject] | None = None


class _List(msgspec.Struct):
    items: list[_Item] | None


async def namespaces(client: Client) -> dict[str, datetime]:
    """When each was created, as of now."""
    answer = await client.request(Request("GET", "/api/v1/namespaces", accept=_METADATA_ONLY), _TIMEOUT_S)
    return {item.metadata.name: item.metadata.creation_timestamp for item in _items(client, answer, "list namespaces")}


async def role_bindings(client: Client) -> Bindings | None:
    """From the API server's cache. None without the right to list them."""
    path = "/apis/rbac.authorization.k8s.io/v1/rolebindings?resourceVersion=0"
    answer = await client.request(Request("GET", path), _TIMEOUT_S)
    if answer.status in (403, 404):
        return None
    found: Bindings = defaultdict(list)
    for item in _items(client, answer, "list RoleBindings"):
        namespace = item.metadata.namespace
        for subject in item.subjects or ():
            who = subject.kind, subject.name
            if subject.kind == "ServiceAccount":
                who = "User", f"system:serviceaccount:{subject.namespace or namespace}:{subject.name}"
            found[who].append((namespace, item.metadata.resource_version))
    return dict(found)


def _items(client: Client, answer: Response, action: str) -> list[_Item]:
    if answer.status != 200:
        raise explained(answer, client.server, action)
    try:
        return decode_leniently(msgspec.json.Decoder(_List).decode, answer.body).items or []
    except ValueError:
        raise explained(GARBLED, client.server, action) from None
