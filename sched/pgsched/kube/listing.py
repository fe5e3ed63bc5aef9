"""Paged lists."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import urlencode

import msgspec
import structlog
from kubernetes.client import CustomObjectsApi

from pgsched.kube.client import Client
from pgsched.kube.errors import KubeError, explained
from pgsched.model.api import Decoded, Request, Response, Watched
from pgsched.model.lenient_json import decode_leniently
from pgsched.model.records import Record

log = structlog.get_logger()

PAGE_SIZE = 1000
_TIMEOUT_S = 65


class Absent(KubeError):
    """The server has no such collection."""


class Denied(Absent):
    """RBAC forbids a collection that scheduling can do without."""


class Expired(KubeError):
    """The server no longer has the version or the snapshot that was asked for."""


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: Metadata
    items: list[msgspec.Raw] | None
    """Required, or any other object would pass for an empty list, and empty the mirror."""


class _Object(msgspec.Struct):
    metadata: Metadata


_decode_page = msgspec.json.Decoder(Page).decode
_decode_object = msgspec.json.Decoder(_Object).decode


def metadata(raw: msgspec.Raw) -> Metadata:
    """Raises KubeError."""
    try:
        return decode_leniently(_decode_object, raw).metadata
    except ValueError as error:
        raise KubeError(f"the server sent something that is no Kubernetes object: {error}", transient=True) from None


def address(watched: Watched, **query: object) -> str:
    query["fieldSelector"] = watched.field_selector
    return f"{watched.path}?{urlencode({name: value for name, value in query.items() if value})}"


def decoded(watched: Watched, raw: msgspec.Raw) -> Decoded | None:
    """None, and a line in the log, for an object that cannot be read. It must not stop the others."""
    try:
        return watched.decode(bytes(raw))
    except Exception as error:
        meta = metadata(raw)
        log.warning(
            "skipping an object that cannot be read",
            collection=watched.name,
            namespace=meta.namespace,
            name=meta.name,
            error=f"{type(error).__name__}: {error}"[:300],
        )
        return None


async def failure(client: Client, watched: Watched, verb: str, response: Response) -> KubeError:
    if response.status == 410:
        return Expired(f"cannot {verb} {watched.name}: {response.message}", transient=True)
    if watched.optional and (response.status == 404 or (response.status == 403 and await _lacks(client, watched))):
        return Absent(f"the cluster has no {watched.name}", transient=True)
    if watched.may_deny and response.status == 403:
        return Denied(str(explained(response, client.server, f"{verb} {watched.name}")), transient=True)
    return explained(response, client.server, f"{verb} {watched.name}")


async def _lacks(client: Client, watched: Watched) -> bool:
    """Without RBAC for it, an absent collection is forbidden like any other. Discovery tells the two apart."""
    # The core group, which has no name in its path, has no optional collection.
    _, _, group, version, *_, collection = watched.path.split("/")
    answer = await client.call(lambda api: CustomObjectsApi(api).get_api_resources, group, version)
    if isinstance(answer, Response):
        return answer.status == 404
    return all(resource.name != collection for resource in answer.resources)


async def page(client: Client, watched: Watched, size: int, token: str = "") -> Page:
    response = await client.request(Request("GET", address(watched, limit=size, **{"continue": token})), _TIMEOUT_S)
    if not response.ok:
        raise await failure(client, watched, "list", response)
    try:
        return decode_leniently(_decode_page, response.body)
    except ValueError as error:
        raise KubeError(f"cannot list {watched.name}: the answer is not a list: {error}", transient=True) from None


async def pages(client: Client, watched: Watched) -> AsyncGenerator[Page, None]:
    """The pages of one snapshot. The server prepares each while the caller reads the one before."""
    current = await page(client, watched, PAGE_SIZE)
    while token := current.metadata.next_page:
        following = asyncio.create_task(page(client, watched, PAGE_SIZE, token))
        try:
            await asyncio.sleep(0)
            yield current
            current = await following
        finally:
            following.cancel()
    yield current


async def list_records(client: Client, watched: Watched) -> dict[str, Record]:
    """What the collection holds now, by key. Raises KubeError."""
    records: dict[str, Record] = {}
    try:
        async with aclosing(pages(client, watched)) as snapshot:
            async for each in snapshot:
                found = filter(None, (decoded(watched, raw) for raw in each.items or ()))
                records.update((key, record) for key, record in found if record is not None)
    except Absent:
        return await list_records(client, watched.fallback) if watched.fallback else {}
    return records
