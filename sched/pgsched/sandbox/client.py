"""A small synchronous Kubernetes client on plain dictionaries."""

import builtins
import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3

from pgsched.model.lenient_json import decode_leniently
from pgsched.sandbox import SandboxError
from pgsched.sandbox.objects import Json

T = TypeVar("T")
R = TypeVar("R")

LANES = 32
STRATEGIC_MERGE = "application/strategic-merge-patch+json"
_JSON = "application/json"
_DISCOVERY = f"{_JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(SandboxError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool
    verbs: list[str]


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def concurrently(action: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(LANES) as pool:
        return list(pool.map(action, items))


class Client:
    """Objects are named by kind ("Pod"), name and namespace. Cluster-wide kinds ignore the namespace."""

    def __init__(self, url: str, token: str, certificate: Path) -> None:
        self._url, self._token = url, token
        self._http = urllib3.PoolManager(ca_certs=str(certificate), maxsize=LANES, retries=False, timeout=60)
        self._resources: dict[str, Resource] = {}

    def close(self) -> None:
        self._http.clear()

    def request(
        self, method: str, path: str, body: object = None, *, content_type: str = _JSON, accept: str = _JSON
    ) -> Any:
        return decode_leniently(msgspec.json.decode, self._send(method, path, body, content_type, accept).data)

    def is_ready(self) -> bool:
        with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
            self._send("GET", "/readyz").drain_conn()
            return bool(self.request("GET", "/api/v1/namespaces/default"))
        return False

    def discover(self) -> dict[str, Resource]:
        """Ask afresh which kinds are served. Of two kinds with one name, the core group's wins."""
        found: dict[str, Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                for version in group["versions"]:  # The preferred one is first.
                    path = "/".join(filter(None, [root, group["metadata"].get("name"), version["version"]]))
                    for each in version.get("resources", []):
                        resource = Resource(path, each["resource"], each["scope"] == "Namespaced", each["verbs"])
                        found.setdefault(each["responseKind"]["kind"], resource)
        self._resources = found
        return found

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        resource = self._resources.get(kind) or self.discover().get(kind)
        if resource is None:
            raise ApiError(404, f"the API server has no kind {kind}")
        scope = f"namespaces/{namespace}" if resource.namespaced and namespace else ""
        return "/".join(filter(None, [resource.root, scope, resource.plural, name]))

    def create(self, *objects: Json) -> builtins.list[Json]:
        """Create the objects and return them as stored. Kinds go in order of first mention, each concurrently."""

        def post(obj: Json) -> Any:
            return self.request("POST", self.path(obj["kind"], "", obj["metadata"].get("namespace", "default")), obj)

        stored: dict[int, Json] = {}
        for kind in dict.fromkeys(obj["kind"] for obj in objects):
            batch = {index: obj for index, obj in enumerate(objects) if obj["kind"] == kind}
            stored.update(zip(batch, concurrently(post, batch.values()), strict=True))
        return [stored[index] for index in range(len(objects))]

    def get(self, kind: str, name: str, namespace: str = "default") -> Json | None:
        with ignoring(404):
            return dict(self.request("GET", self.path(kind, name, namespace)))
        return None

    def list(
        self,
        kind: str,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> builtins.list[Json]:
        """List one namespace, or all of them. `labels` and `fields` are selectors."""
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        accept = _as_metadata("PartialObjectMetadataList") if metadata_only else _JSON
        return self.request("GET", f"{self.path(kind, '', namespace)}?{query}", accept=accept)["items"] or []

    def patch(self, kind: str, name: str, changes: Json, namespace: str = "default", *, status: bool = False) -> Json:
        """Apply a JSON merge patch to the object, or to its status subresource."""
        path = self.path(kind, name, namespace) + ("/status" if status else "")
        return dict(self.request("PATCH", path, changes, content_type="application/merge-patch+json"))

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace_s: int | None = 0) -> None:
        """Delete at once. With `grace_s=None` a bound pod terminates until the kubelet removes it."""
        # As kubectl does. The API's own default orphans a Job's pods, and keeps the Job until a controller has.
        options = {"gracePeriodSeconds": grace_s, "propagationPolicy": "Background"}
        self.request("DELETE", self.path(kind, name, namespace), options)

    def placements(self, prefix: str = "", namespace: str | None = None) -> dict[str, str]:
        """The node of each bound pod whose name starts with `prefix`."""
        bound = self.list("Pod", namespace, fields="spec.nodeName!=")
        nodes = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in bound}
        return {name: node for name, node in nodes.items() if name.startswith(prefix)}

    def open_watch(self, kind: str, fields: str, *, metadata_only: bool) -> urllib3.BaseHTTPResponse:
        """Start a stream of events, one a line, that begins with what exists now."""
        query = urlencode({"watch": 1, "resourceVersion": 0, "fieldSelector": fields})
        accept = _as_metadata("PartialObjectMetadata") if metadata_only else _JSON
        return self._send("GET", f"{self.path(kind, '', None)}?{query}", accept=accept, timeout=None)

    def _send(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        **options: Any,
    ) -> urllib3.BaseHTTPResponse:
        reply = self._http.request(
            method,
            self._url + path,
            body=None if body is None else msgspec.json.encode(body),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": content_type, "Accept": accept},
            preload_content=False,
            retries=urllib3.Retry(5, connect=0, read=0, other=0, allowed_methods=None, raise_on_status=False),
            **options,
        )
        if reply.status >= 300:
            raise ApiError(reply.status, f"{method} {path}: {reply.status} {reply.data.decode(errors='replace')}")
        return reply


def _as_metadata(kind: str) -> str:
    return f"{_JSON};as={kind};g=meta.k8s.io;v=v1"
